# SPDX-License-Identifier: MIT
"""kutap explain when kutap itself takes the CPU from a server."""

import random

import pytest
from test_explain_requests import MS, event_loop, explain  # noqa: F401

RECORDERS = "kutap", "kutap-symbols"


def preempted_loop(running_ms, **holders_ms):
    """One request runs that long and waits behind each holder in turn. Another lies unread."""
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    machine.arrive(101 * MS, "cache", "b")
    time = (101 + running_ms) * MS
    for i, (name, held_ms) in enumerate(holders_ms.items()):
        machine.lines.append(f"thread {name} {900 + i}")
        machine.at(time, "cache", f"switch {name} runnable")
        time += held_ms * MS
    machine.at(time, "cache", "switch cache sleeping")
    machine.write(time + MS, "cache", "a")
    machine.read(time + 2 * MS, "cache", "b")
    machine.write(time + 3 * MS, "cache", "b")
    machine.sleep(time + 4 * MS, 0, "cache", by=None)
    return machine


def preempted_thread(mktrace, **holders_ms):
    lines, time = ["thread api 100", "0 0 run api"], 10
    for i, (name, held_ms) in enumerate(holders_ms.items()):
        lines += [f"thread {name} {900 + i}",
                  f"{time}ms 0 switch {name} {'sleeping' if i else 'runnable'}"]
        time += held_ms
    return mktrace("\n".join([*lines, f"{time}ms 0 switch api sleeping", f"end {time + 10}ms\n"]))


@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_wait_behind_kutap_does_not_hide_a_stall(explain, recorder):  # noqa: F811
    stall, = explain(preempted_loop(484, **{recorder: 488}))["stalls"]
    assert stall["verdict"] == "For 485 ms cache/100 was running, on a request from 10.0.0.9:50001."
    assert stall["note"] == "Another 488 ms went on waiting for a CPU behind kutap itself."


def test_another_holder_of_the_cpu_is_blamed_for_its_own_time(explain):  # noqa: F811
    stall, *_ = explain(preempted_loop(1, kutap=900, indexer=300))["stalls"]
    assert stall["culprit"]["comm"] == "indexer"
    assert stall["verdict"] == "For 300 ms cache/100 was waiting for CPU 0 behind indexer/901."


@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_request_that_only_kutap_delayed_gets_a_note(explain, recorder):  # noqa: F811
    result = explain(preempted_loop(1, **{recorder: 488}))
    assert result["stalls"] == []
    assert result["summary"].startswith("Nothing stalled, except behind kutap itself. ")
    assert result["notes"][0].startswith(
        "2 requests to cache :6000 took up to 492 ms, mostly waiting for a CPU behind kutap itself")


def test_a_short_wait_behind_kutap_is_not_mentioned(explain):  # noqa: F811
    result = explain(preempted_loop(1, kutap=20))
    assert result["summary"].startswith("Nothing stalled. ") and result["notes"] == []


def test_the_report_gives_no_all_clear_either(kutap, mktrace, tmp_path):
    trace = mktrace("\n".join([*preempted_loop(1, kutap=488).lines, "end 3s\n"]))
    kutap("report", trace, "-o", tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text()
    assert "Except behind kutap itself, no request stalled" in text and "Healthy" not in text


@pytest.mark.parametrize("seed", range(8))
def test_time_behind_kutap_never_changes_the_culprit(explain, seed):  # noqa: F811
    rng = random.Random(seed)
    running_ms, indexer_ms = rng.sample([rng.randint(1, 100), rng.randint(150, 700)], 2)

    def culprit(**recorder_ms):
        machine = preempted_loop(running_ms, indexer=indexer_ms, **recorder_ms)
        return explain(machine, light=False)["stalls"][0]["culprit"]["comm"]

    assert culprit(kutap=rng.randint(1, 2000)) == culprit()


def test_a_wait_behind_kutap_does_not_hide_a_delayed_thread(kutap, mktrace):
    stall, = kutap.json("explain", preempted_thread(mktrace, kutap=500, indexer=300))["stalls"]
    assert stall["verdict"] == "For 300 ms it was waiting for CPU 0 behind indexer/901."
    assert stall["note"] == "Another 500 ms went on waiting for a CPU behind kutap itself."


@pytest.mark.parametrize("others_ms", [{}, {"indexer": 20}])
def test_a_thread_that_mostly_kutap_delayed_is_no_finding(kutap, mktrace, others_ms):
    result = kutap.json("explain", preempted_thread(mktrace, kutap=500, **others_ms))
    assert (result["stalls"], result["summary"]) == (
        [], "No thread was held up for 10.0 ms at a stretch, except behind kutap itself.")
