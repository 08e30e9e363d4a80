# SPDX-License-Identifier: MIT
"""What guest tests ask of the traces that they record."""

from collections import defaultdict

# Shell functions for scripts that keep a recorder running in the background.
BACKGROUND = """
# start FILE OPTION...: returns once it is recording, and leaves its id in $recorder.
start() {
    rm -f /tmp/started-$1; mkfifo /tmp/started-$1
    kutap record -o "$@" -- sh -c "echo >/tmp/started-$1; exec sleep 1000" 2>$1.log >&2 &
    recorder=$!
    read -rt 100 <>/tmp/started-$1
}
# finish [ID]
finish() {
    kill ${1:-$recorder}
    wait ${1:-$recorder} || test $? = 143
}
"""


def numbers(result):
    return [int(word) for word in result.stdout.split()]


def count_events(kutap, path, tid, kind, name):
    """Without parsing, so that millions are quick."""
    text = kutap("events", path, "--json", "--tid", tid, "--type", kind).stdout
    return text.count(f'"name":"{name}"')


def count_calls(kutap, path, tid, name="prctl"):
    return [count_events(kutap, path, tid, kind, name)
            for kind in ("syscall_enter", "syscall_exit")]


def own_events(kutap, path, tid, *options):
    return [event for event in kutap.json_lines("events", path, "--tid", tid, *options)
            if event["tid"] == tid]


def fenced_window(kutap, path, tid):
    """The options that select the time between the workload's two calls of getsid."""
    fences = [event["time_ns"] for event in own_events(kutap, path, tid)
              if event["name"] == "getsid"]
    return "--from", f"{fences[1] + 1}ns", "--to", f"{fences[2]}ns"


def cpu_spans(kutap, path):
    """Each CPU's spans, having checked that they tile the trace exactly."""
    info = kutap.json("info", path)
    spans = defaultdict(list)
    for span in kutap.json_lines("spans", path):
        if span["cpu"] is not None:
            spans[span["cpu"]].append(span)
    assert sorted(spans) == info["cpu_ids"]
    for row in spans.values():
        ends = [span["start_ns"] + span["dur_ns"] for span in row]
        assert [span["start_ns"] for span in row] == [0] + ends[:-1]
        assert ends[-1] == info["duration_ns"]
    return spans


def total_ns(spans, *kinds):
    return sum(span["dur_ns"] for span in spans if span["kind"] in kinds)
