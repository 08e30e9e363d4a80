# SPDX-License-Identifier: MIT
"""Measures decoding to spans on made-up traces, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.decode
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tools.guest

TARGET_EVENTS_PER_S = 10_000_000
TARGET_MIB = 64
# Of the wall time with one thread to that with two.
TARGET_SPEEDUP = 1.5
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


@contextlib.contextmanager
def trace_file(case: Case, events: int, keep: Path | None) -> Iterator[Path]:
    """A temporary trace, or one in the folder `keep`, which is made only if it is not there."""
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=keep) as folder:
        path = Path(keep or folder, "-".join(str(int(part)) for part in (*case, events)) + ".kutap")
        if not path.exists():
            make_trace(Path(folder, "unfinished"), case, events)
            Path(folder, "unfinished").rename(path)
        yield path


def add_trace_options(parser: argparse.ArgumentParser, events: int) -> None:
    parser.add_argument("--events", type=int, default=events)
    parser.add_argument("--keep", type=Path, metavar="DIR",
                        help="keep the traces in this folder, and use those that it has")


class Usage(NamedTuple):
    cpu_s: float
    wall_s: float
    mib: float


def run_kutap(*words: object, jobs: int) -> Usage:
    report = subprocess.run(
        ["/usr/bin/time", "-f", "%U %S %e %M", tools.guest.build_dir() / "cli/kutap",
         *map(str, words), f"--jobs={jobs}"],
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr.split()
    user_s, system_s, wall_s, kib = map(float, report[-4:])
    return Usage(user_s + system_s, wall_s, kib / 1024)


def run_both_ways(*words: object, runs: int) -> list[Usage]:
    """With one thread and with two, in turns: the least times and the most memory of each."""
    rounds = [[run_kutap(*words, jobs=jobs) for jobs in (1, 2)] for _ in range(runs)]
    return [Usage(min(run.cpu_s for run in same), min(run.wall_s for run in same),
                  max(run.mib for run in same)) for same in zip(*rounds)]


def measure(path: Path, *mode: str, runs: int = RUNS) -> tuple[float, float]:
    """The least CPU time of several runs in seconds, and the most memory in MiB."""
    command = [str(tools.guest.build_dir() / "tests/bench/decode"), str(path), *mode]
    said = [subprocess.check_output(command).split() for _ in range(runs)]
    return min(float(words[1]) for words in said), max(int(words[2]) for words in said) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trace_options(parser, 20_000_000)
    arguments = parser.parse_args()
    events = arguments.events
    missed = False
    print("CPUs  threads  codec  bytes/event  M events/s  peak MiB  M events/s in any order")
    for case in CASES:
        with trace_file(case, events, arguments.keep) as path:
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
