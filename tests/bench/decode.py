# SPDX-License-Identifier: MIT
"""Measures decoding to spans on made-up traces, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.decode
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import tools.guest

TARGET_EVENTS_PER_S = 10_000_000
TARGET_MIB = 64
RUNS = 3


class Case(NamedTuple):
    cpus: int
    threads: int
    zstd: bool
    connections: int = 0  # if any, it is a server with ten events for each request


CASES = [Case(8, 200, False), Case(8, 200, True), Case(64, 2000, False), Case(512, 10000, False)]


def make_trace(path: Path, case: Case, events: int) -> None:
    options = [f"--events={events}", f"--cpus={case.cpus}", f"--threads={case.threads}",
               f"--connections={case.connections}"]
    with path.open("wb") as output:
        subprocess.run([str(tools.guest.build_dir() / "tests/cli/mktrace"), *options,
                        *["--zstd"] * case.zstd], stdout=output, check=True)


def measure(path: Path, *mode: str, runs: int = RUNS) -> tuple[float, float]:
    """The least CPU time of several runs in seconds, and the most memory in MiB."""
    command = [str(tools.guest.build_dir() / "tests/bench/decode"), str(path), *mode]
    said = [subprocess.check_output(command).split() for _ in range(runs)]
    return min(float(words[1]) for words in said), max(int(words[2]) for words in said) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    events = parser.parse_args().events
    missed = False
    print("CPUs  threads  codec  bytes/event  M events/s  peak MiB  M events/s in any order")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bench.kutap")
        for case in CASES:
            make_trace(path, case, events)
            seconds, mib = measure(path)
            unordered_seconds, _ = measure(path, "any-order")
            met = events / seconds >= TARGET_EVENTS_PER_S and mib < TARGET_MIB
            missed |= not met
            print(f"{case.cpus:4} {case.threads:8}  {'zstd' if case.zstd else 'none':5}"
                  f"{path.stat().st_size / events:13.1f}{events / seconds / 1e6:12.1f}{mib:10.1f}"
                  f"{events / unordered_seconds / 1e6:12.1f}{'' if met else '  target missed'}",
                  flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
