# SPDX-License-Identifier: MIT
"""Measures stats and explain against a plain decode, and fails if a target is missed.

The made-up machine has far more runnable threads than CPUs, so every thread is stalled throughout.
That is the most work that explain can be given. The last case is a server with 100,000 connections
and a request for every ten events.

Run it from the top of the checkout: python3 -m tests.bench.analyze
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import tools.guest
from tests.bench.decode import Case, make_trace, measure

TARGET_RATIO = 3
SERVER_TARGET_RATIO = 4
TARGET_MIB = 256
RUNS = 2

CASES = [Case(8, 200, False), Case(512, 10_000, False), Case(64, 100_000, False),
         Case(8, 8, False, connections=100_000)]
COMMANDS = [["stats"], ["explain"], ["explain", "--tid", "1004"]]
# It follows every thread at once, so only its memory has a target.
EVERY_THREAD = ["explain", "--comm", "*"]
# Likewise for every request.
EVERY_REQUEST = ["export", "--format", "causes-csv", "-o", "-"]


def run(command: list[str], path: Path) -> tuple[float, float]:
    """CPU time in seconds, and peak memory in MiB."""
    report = subprocess.run(
        ["/usr/bin/time", "-f", "%U %S %M", tools.guest.build_dir() / "cli/kutap", *command, path],
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr.split()
    return float(report[-3]) + float(report[-2]), int(report[-1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--server", action="store_true", help="measure only the server")
    arguments = parser.parse_args()
    missed = False
    print("CPUs  threads  command             CPU seconds  times decode  peak MiB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bench.kutap")
        for case in CASES[-1:] if arguments.server else CASES:
            target = SERVER_TARGET_RATIO if case.connections else TARGET_RATIO
            make_trace(path, case, arguments.events)
            decode_seconds, mib = measure(path)
            print(f"{case.cpus:4} {case.threads:8}  {'decode':20}{decode_seconds:11.2f}"
                  f"{1:14.2f}{mib:10.0f}", flush=True)
            for command in [*COMMANDS, EVERY_REQUEST if case.connections else EVERY_THREAD]:
                runs = [run(command, path) for _ in range(RUNS if command in COMMANDS else 1)]
                seconds, mib = min(r[0] for r in runs), max(r[1] for r in runs)
                ratio = seconds / decode_seconds
                met = mib < TARGET_MIB and (ratio <= target or command not in COMMANDS)
                missed |= not met
                print(f"{case.cpus:4} {case.threads:8}  {' '.join(command):20.19}{seconds:11.2f}"
                      f"{ratio:14.2f}{mib:10.0f}{'' if met else '  target missed'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
