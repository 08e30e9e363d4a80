# SPDX-License-Identifier: MIT
"""Marks, from the command and from the header."""

import pytest
from flight import tracefs_is_slow
from traces import cpu_spans

LABEL = "a label of thirty-two bytes: é<"


def marks_in_running_time(kutap, path):
    """The marks, having checked that each lies where its own thread runs user code."""
    spans = cpu_spans(kutap, path)
    marks = kutap.json_lines("events", path, "--type", "mark")
    for mark in marks:
        assert any(span["start_ns"] <= mark["time_ns"] <= span["start_ns"] + span["dur_ns"]
                   for span in spans[mark["cpu"]]
                   if (span["tid"], span["kind"]) == (mark["tid"], "user")), mark
    return marks


@tracefs_is_slow
def test_labels_numbers_and_intervals_of_an_unprivileged_user(guest, share, kutap, source):
    (share / "script").write_text(f"""
        kutap mark '{LABEL}'; kutap mark '{LABEL}and more'; kutap mark depth -9223372036854775808
        kutap mark --id 18446744073709551615 job; kutap mark --id 18446744073709551615 /job""")
    guest.run(f"kutap record --source {source} -- setpriv --reuid=1001 sh -e script")
    marks = marks_in_running_time(kutap, share / "trace.kutap")
    assert [(mark["name"], mark.get("value"), mark.get("id")) for mark in marks] == [
        (LABEL, None, None), (LABEL, None, None), ("depth", -2**63, None),
        ("job", None, str(2**64 - 1)), ("/job", None, str(2**64 - 1))]


def test_marks_in_namespaces_and_across_steps_of_the_wall_clock(guest, share, kutap, source):
    (share / "script").write_text("""
        kutap mark before
        unshare --pid --mount --fork --mount-proc --time --monotonic 86400 --boottime 86400 \\
            setpriv --reuid=1001 kutap mark inside
        date -s '+1 hour'; kutap mark ahead; date -s '-1 hour'; kutap mark back""")
    guest.run(f"kutap record --source {source} -- sh -e script")
    marks = marks_in_running_time(kutap, share / "trace.kutap")
    assert [mark["name"] for mark in marks] == ["before", "inside", "ahead", "back"]
    # Inside it is process 1, but the trace has the host's ids.
    assert marks[1]["tid"] > 1 and marks[1]["comm"] == "kutap"
    assert marks[3]["time_ns"] < 600e9


@tracefs_is_slow
@pytest.mark.parallel
def test_each_rpc_gets_its_own_spans_across_threads(guest, share, kutap, source):
    guest.run(f"kutap record --source {source} -- {guest.options.build}/examples/marked_server")
    path = share / "trace.kutap"
    events = kutap.json_lines("events", path, "--comm", "marked_server")
    spans = [span for span in kutap.json_lines("spans", path, "--comm", "marked_server")
             if span["cpu"] is not None]
    for number in map(str, range(1, 21)):
        steps = [event for event in events if event["type"] in ("rpc", "queue")
                 and event["id"] == number]
        assert [step.get("step", step.get("direction")) for step in steps] == [
            "begin", "in", "out", "switch", "response", "end"]
        begin, put, _, switch, _, end = steps
        let_go = next(event for event in events if event["type"] == "rpc" and
                      event["tid"] == begin["tid"] and event["time_ns"] >= put["time_ns"])
        assert begin["tid"] != end["tid"]
        windows = {begin["tid"]: (begin["time_ns"], let_go["time_ns"]),
                   end["tid"]: (switch["time_ns"], end["time_ns"])}
        own = [span for span in spans if span.get("rpc_id") == number]
        assert own == [span for span in spans if span["tid"] in windows
                       and windows[span["tid"]][0] <= span["start_ns"] < windows[span["tid"]][1]]
        assert {span["tid"] for span in own if span["name"] == "clock_nanosleep"} == set(windows)
        assert all(span["start_ns"] + span["dur_ns"] <= windows[span["tid"]][1] for span in own)
    messages = [(event["name"], int(event["hash"], 16), event["bytes"])
                for event in events if event["type"] == "message"]
    assert sorted(messages) == [(name, n, 8) for name in ("query", "reply") for n in range(1, 21)]
    steps = [event["step"] for event in events if event["type"] == "lock"]
    assert steps.count("contended") == steps.count("acquired") > 0
