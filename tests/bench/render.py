# SPDX-License-Identifier: MIT
"""Measures drawing on made-up traces, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.render
The largest trace takes about 1 GB of temporary space.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import tools.guest
from tests.bench.decode import Case, make_trace

OVERVIEW_TARGET_S = 5.0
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
    """CPU time in seconds, and peak memory in MiB."""
    kutap = str(tools.guest.build_dir() / "cli/kutap")
    pid = os.posix_spawn(kutap, [kutap, "render", str(trace), "-o", str(picture), *options],
                         os.environ)
    _, status, usage = os.wait4(pid, 0)
    if status:
        sys.exit("kutap render failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(line: str, met: bool) -> bool:
    print(line + ("" if met else "  target missed"), flush=True)
    return met


def measure_large(folder: Path, case: Case, events: int) -> bool:
    trace, picture = folder / "bench.kutap", folder / "bench.png"
    make_trace(trace, case, events)
    seconds, mib = min(render(trace, picture) for _ in range(RUNS))
    window_s, _ = min(render(trace, picture, "--from=-20ms", "--to=-10ms") for _ in range(RUNS))
    # On hundreds of busy CPUs, 10 ms is itself millions of events.
    return report(f"{case.cpus:4}{events:12}{seconds:12.2f}{mib:10.0f}{window_s:16.2f}",
                  seconds < OVERVIEW_TARGET_S and mib < OVERVIEW_TARGET_MIB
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
    parser.add_argument("--events", type=int, default=100_000_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        print("CPUs      events   SVG bytes  shapes")
        met = [measure_svg(Path(folder), *case) for case in SVG_CASES]
        print("CPUs      events  overview s  peak MiB  10 ms window s")
        met += [measure_large(Path(folder), case, events) for case in LARGE_CASES]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
