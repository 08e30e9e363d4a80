# SPDX-License-Identifier: MIT
"""Measures drawing on made-up traces, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.render
The largest trace takes about 1 GB of temporary space, and wall times need two idle cores.
Below about 15 million events a picture also gets rows of threads, and is no overview.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.bench.decode import (TARGET_SPEEDUP, Case, add_trace_options, make_trace, run_both_ways,
                                run_kutap, trace_file)

OVERVIEW_TARGET_S = 5.0
OVERVIEW_TARGET_WALL_S = 2.5  # with two threads
OVERVIEW_TARGET_MIB = 256
WINDOW_TARGET_S = 0.3
SVG_TARGET_BYTES = 2_000_000
RUNS = 3

LARGE_CASES = [Case(8, 200, False), Case(512, 10000, False)]
# The most CPUs of each style of row, from few events with many labels to noise in every pixel.
SVG_CASES = [(Case(cpus, 4 * cpus, False), cpus * events_on_each)
             for cpus in (16, 48, 512, 4096) for events_on_each in (50, 1000, 20000)
             if cpus * events_on_each < 20_000_000]


def render(trace: Path, picture: Path, *options: str) -> tuple[float, float]:
    """CPU time with one thread in seconds, and peak memory in MiB."""
    usage = run_kutap("render", trace, "-o", picture, *options, jobs=1)
    return usage.cpu_s, usage.mib


def report(line: str, met: bool) -> bool:
    print(line + ("" if met else "  target missed"), flush=True)
    return met


def measure_large(trace: Path, picture: Path, case: Case, events: int) -> bool:
    one, two = run_both_ways("render", trace, "-o", picture, runs=RUNS)
    window_s, _ = min(render(trace, picture, "--from=-20ms", "--to=-10ms") for _ in range(RUNS))
    speedup, mib = one.wall_s / two.wall_s, max(one.mib, two.mib)
    # On hundreds of busy CPUs, 10 ms is itself millions of events.
    return report(f"{case.cpus:4}{events:12}{one.cpu_s:8.2f}{one.wall_s:8.2f}{two.wall_s:14.2f}"
                  f"{speedup:9.2f}{mib:10.0f}{window_s:16.2f}",
                  one.cpu_s < OVERVIEW_TARGET_S and two.wall_s <= OVERVIEW_TARGET_WALL_S
                  and speedup >= TARGET_SPEEDUP and mib < OVERVIEW_TARGET_MIB
                  and (window_s < WINDOW_TARGET_S or case.cpus > 64))


def measure_svg(folder: Path, case: Case, events: int) -> bool:
    trace, picture = folder / "bench.kutap", folder / "bench.svg"
    make_trace(trace, case, events)
    render(trace, picture)
    size = picture.stat().st_size
    shapes = "image" if b"<image" in picture.read_bytes() else "outlines"
    return report(f"{case.cpus:4}{events:12}{size:12}  {shapes}", size < SVG_TARGET_BYTES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trace_options(parser, 100_000_000)
    parser.add_argument("--parallel", action="store_true",
                        help="measure only what has a target for two threads")
    arguments = parser.parse_args()
    met = []
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.parallel:
            print("CPUs      events   SVG bytes  shapes")
            met += [measure_svg(Path(folder), *case) for case in SVG_CASES]
        print("CPUs      events   CPU s  wall s  with 2 threads speedup  peak MiB  10 ms window s")
        for case in LARGE_CASES:
            with trace_file(case, arguments.events, arguments.keep) as trace:
                met.append(measure_large(trace, Path(folder, "bench.png"), case, arguments.events))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
