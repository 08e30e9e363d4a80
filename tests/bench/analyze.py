# SPDX-License-Identifier: MIT
"""Measures stats and explain against a plain decode, and fails if a target is missed.

The made-up machine has far more runnable threads than CPUs, so every thread is stalled throughout.
That is the most work that explain can be given. The last case is a server with 100,000 connections
and a request for every ten events.

Wall times need two idle cores. Run it from the top of the checkout:
python3 -m tests.bench.analyze
"""

import argparse
import sys
from pathlib import Path

from tests.bench.decode import (TARGET_SPEEDUP, Case, add_trace_options, measure, run_both_ways,
                                trace_file)

TARGET_RATIO = 3
SERVER_TARGET_RATIO = 4
# Of the wall time of `explain` with two threads.
SERVER_TARGET_WALL_RATIO = 3
TARGET_MIB = 256
RUNS = 2

CASES = [Case(8, 200, False), Case(512, 10_000, False), Case(64, 100_000, False),
         Case(8, 8, False, connections=100_000)]
COMMANDS = [["stats"], ["explain"], ["explain", "--tid", "1004"]]
# It follows every thread at once, so only its memory has a target.
EVERY_THREAD = ["explain", "--comm", "*"]
# Likewise for every request.
EVERY_REQUEST = ["export", "--format", "causes-csv", "-o", "-"]


def measure_command(case: Case, path: Path, command: list[str], decode_s: float) -> bool:
    is_timed = command in COMMANDS
    one, two = run_both_ways(*command, path, runs=RUNS if is_timed else 1)
    ratio, speedup, mib = one.cpu_s / decode_s, one.wall_s / two.wall_s, max(one.mib, two.mib)
    targets = {
        "memory": mib < TARGET_MIB,
        "CPU time": not is_timed or ratio <= (SERVER_TARGET_RATIO if case.connections
                                              else TARGET_RATIO),
        "speedup": command != ["stats"] or speedup >= TARGET_SPEEDUP,
        "wall time": (command != ["explain"] or not case.connections
                      or two.wall_s / decode_s <= SERVER_TARGET_WALL_RATIO),
    }
    missed = [name for name, met in targets.items() if not met]
    print(f"{case.cpus:4} {case.threads:8}  {' '.join(command):20.19}{one.cpu_s:7.2f}{ratio:10.2f}"
          f"{one.wall_s:8.2f}{two.wall_s:8.2f}{two.wall_s / decode_s:10.2f}{speedup:9.2f}{mib:6.0f}"
          + (f"  missed: {', '.join(missed)}" if missed else ""), flush=True)
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trace_options(parser, 100_000_000)
    parser.add_argument("--server", action="store_true", help="measure only the server")
    parser.add_argument("--parallel", action="store_true",
                        help="measure only what has a target for two threads")
    arguments = parser.parse_args()
    met = []
    print(f"{'':35}{'-- one thread':25}{'-- two threads'}\n"
          "CPUs  threads  command               CPU s  x decode  wall s  wall s  x decode  speedup"
          "   MiB")
    for case in CASES[-1:] if arguments.server else CASES:
        commands = [*COMMANDS, EVERY_REQUEST if case.connections else EVERY_THREAD]
        if arguments.parallel:
            commands = commands[:2 if case.connections else 1]
        with trace_file(case, arguments.events, arguments.keep) as path:
            decode_s, mib = measure(path)
            print(f"{case.cpus:4} {case.threads:8}  {'decode':20}{decode_s:7.2f}{1:10.2f}"
                  f"{mib:41.0f}", flush=True)
            met += [measure_command(case, path, command, decode_s) for command in commands]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
