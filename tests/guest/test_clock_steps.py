# SPDX-License-Identifier: MIT
"""Setting the wall clock during a recording."""

import csv
from datetime import datetime, timezone

import pytest
from flight import fly

S = 10**9


@pytest.mark.slow
def test_times_of_day_are_right_on_both_sides_of_a_step(guest, share, kutap, source):
    # The two steps cancel out, so neither end of a file shows them. A probe's mark falls between
    # the two times that it prints.
    result = fly(guest, source, """
        probe() { echo $1 ${EPOCHREALTIME/./}000 $(kutap mark $1; date +%s%N); }
        # Each recorder has seen the step by the time that it answers.
        step() { date -s "$1" >/dev/null; ask ping; }
        for mode in "-o stream.kutap" "-S -o snapshot.kutap"; do
            fly $mode
            probe before; step '+1 hour'; probe between; step '-1 hour'; probe after
            [[ $mode != -S* ]] || ask snapshot
            land
        done""")
    probes = [line.split() for line in result.stdout.splitlines()]
    for name, expected in ("stream.kutap", probes[:3]), ("snapshot.000001.kutap", probes[3:]):
        trace = share / name
        marks = {mark["name"]: mark for mark in kutap.json_lines("events", trace, "--type", "mark")}
        spans = list(csv.DictReader(
            kutap("export", trace, "--format", "csv", "-o", "-").stdout.splitlines()))
        for label, earliest, latest in expected:
            time_ns = marks[label]["time_ns"]
            span = min(spans, key=lambda span: abs(int(span["start_ns"]) - time_ns))
            unix_ns = int(span["start_unix_ns"]) - int(span["start_ns"]) + time_ns
            assert int(earliest) <= unix_ns <= int(latest), (name, label)
            text = datetime.fromtimestamp(unix_ns / S, timezone.utc).isoformat()
            assert abs(kutap.json("info", trace, "--from", text)["from_ns"] - time_ns) < 10_000
        info = kutap.json("info", trace)
        assert [round(step["step_ns"] / S / 3600) for step in info["clock_steps"]] == [1, -1]
        assert info["complete"] and len(info["problems"]) == 2
