# SPDX-License-Identifier: MIT
"""Measures how reading and drawing grow with the trace, and fails unless it is linearly.

Run it from the top of the checkout: python3 -m tests.bench.scale
The largest trace takes about 5 GB of temporary space.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import tools.guest
from tests.bench.decode import Case, make_trace, measure, run_kutap
from tests.bench.render import render, report

SMALL, LARGE = 10_000_000, 100_000_000
CASES = [Case(4, 200, False), Case(512, 10_000, False), Case(64, 100_000, False)]
# Against the shortest trace of the same machine.
MAX_TIME_GROWTH = 1.5
MAX_MEMORY_GROWTH, MEMORY_SLACK_MIB = 1.25, 8
WINDOW_NS = 10_000_000


class Cost(NamedTuple):
    ns_per_event: float
    mib: float

    def is_like(self, shortest: "Cost") -> bool:
        return (self.ns_per_event <= MAX_TIME_GROWTH * shortest.ns_per_event
                and self.mib <= MAX_MEMORY_GROWTH * shortest.mib + MEMORY_SLACK_MIB)


def costs(trace: Path, events: int) -> list[Cost]:
    stats = run_kutap("stats", trace, jobs=1)
    runs = [measure(trace, runs=1), (stats.cpu_s, stats.mib),
            render(trace, trace.with_suffix(".png"))]
    return [Cost(seconds * 1e9 / events, mib) for seconds, mib in runs]


def window_agrees(trace: Path) -> bool:
    """Whether the index finds the spans of a late window that a pass from the start does."""
    build = tools.guest.build_dir()
    end_ns = json.loads(subprocess.check_output(
        [build / "cli/kutap", "info", trace, "--json", "--to", "1us"]))["duration_ns"]
    window = [str(end_ns - 2 * WINDOW_NS), str(end_ns - WINDOW_NS)]
    sought, passed = (subprocess.check_output([build / "tests/bench/window", trace, *window, way])
                      for way in ("seek", "pass"))
    return sought == passed and int(sought.split()[0]) > 0


def measure_case(trace: Path, case: Case, lengths: list[int]) -> bool:
    is_met, shortest = True, None
    for events in lengths:
        make_trace(trace, case, events)
        row = costs(trace, events)
        shortest = shortest or row
        agrees = window_agrees(trace)
        is_met &= report(
            f"{case.cpus:4}{case.threads:9}{events // 10**6:10}{trace.stat().st_size / 2**30:6.2f}"
            + "".join(f"{cost.ns_per_event:10.0f}{cost.mib:6.0f}" for cost in row)
            + ("  same" if agrees else "  differs"),
            agrees and all(cost.is_like(first) for cost, first in zip(row, shortest)))
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-events", type=int, default=720_000_000,
                        help="of the trace that is to pass 4 GiB")
    most = parser.parse_args().most_events
    print(f"{'ns an event, and peak MiB:':>29}{'spans':>16}{'stats':>16}{'overview':>16}")
    print(f"CPUs  threads  M events   GiB{'':48}  10 ms window")
    with tempfile.TemporaryDirectory() as folder:
        met = [measure_case(Path(folder, "bench.kutap"), case,
                            [SMALL, LARGE] + [most] * (case == CASES[0])) for case in CASES]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
