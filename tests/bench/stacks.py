# SPDX-License-Identifier: MIT
"""Measures what call stacks add to real servers' requests, beside perf and offcputime.

Run it from the top of the checkout: python3 -m tests.bench.stacks
The method is that of servers.py, but each recording has several loads. During a stream's first one
the helper also reads the programs' files, so that one is shown apart. The others are averaged.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import mean

from tools.guest import Guest, Options, boot, fetch

from .servers import LOADS, serving
from .tracers import OFFCPUTIME, OUTPUT, UNTRACED, Tracer, kutap

# The options of each way to record, and the most that stacks may add to it.
WAYS = {"flight recorder": ("--snapshot", 0.003), "stream": ("", 0.02)}

PERF = "perf record -q -a -B -N --no-bpf-event --call-graph dwarf"
PEERS = (
    Tracer("perf, 49 Hz", f"{PERF} -e cpu-clock -F 49 -o {OUTPUT} -- COMMAND"),
    Tracer("perf, each switch", f"{PERF} -e sched:sched_switch -m 64M -o /dev/null -- COMMAND"),
    OFFCPUTIME,
)


def short_recording_ms(guest: Guest, options: str) -> float:
    """The CPU time of a brief recording, with its helper's, once its files are in memory."""
    record = f"kutap record -d 100ms {options} -o {OUTPUT} 2>/dev/null"
    return int(guest.run(f"""
        {record}; group=/sys/fs/cgroup/brief; mkdir $group
        (echo 0 >$group/cgroup.procs; exec {record}); sleep 1
        sed -n 's/^usage_usec //p' $group/cpu.stat; rmdir $group""", timeout=900).stdout) / 1000


def measure(guest: Guest, tracer: Tracer, command: str, loads: int) -> list[float]:
    """The instructions of a request in each load."""
    script = tracer.script(f"sh -ec '{'; '.join([command] * loads)}'")
    return [float(word) for word in guest.run(script, timeout=900 * loads).stdout.split()]


def compare(guest: Guest, command: str, arguments: argparse.Namespace) -> bool:
    """Prints one server's figures, and returns whether they meet the targets."""
    untraced = measure(guest, UNTRACED, command, 2)[-1]
    print(f"  untraced: {untraced:.0f} instructions a request")
    is_met = True
    for way in arguments.way or WAYS:
        options, target = WAYS[way]
        before, after = (
            [cost / untraced - 1 for cost in measure(
                guest, kutap("", f"{options} {more}"), command, 1 + arguments.loads)]
            for more in ("--without stack", ""))
        added = mean(after[1:]) - mean(before[1:])
        is_met &= added <= target
        for name, shares in (f"{way}, no stacks", before), (way, after):
            print(f"  {name:28}{mean(shares[1:]):8.2%}  each load:",
                  *(f"{share:.2%}" for share in shares))
        print(f"  {'of that, stacks':28}{added:8.2%}  first load: {after[0] - before[0]:.2%}"
              + ("" if added <= target else " (target missed)"), flush=True)
    for tracer in () if arguments.no_peers else PEERS:
        traced, = measure(guest, tracer, command, 1)
        print(f"  {tracer.name:28}{traced / untraced - 1:8.2%}", flush=True)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--server", choices=LOADS, action="append", help="by default, each")
    parser.add_argument("--way", choices=WAYS, action="append", help="by default, each")
    parser.add_argument("--loads", type=int, default=3, help="after the first")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    is_met = True
    with tempfile.TemporaryDirectory() as share, boot(
            fetch(arguments.kernel), Path(share), Options(count=True, memory_mib=2048)) as guest:
        guest.run("sleep 20")
        for options in "--without stack", "":
            print(f"kutap record -d 100ms {options:16}{short_recording_ms(guest, options):6.0f}"
                  " million instructions", flush=True)
        for name in arguments.server or LOADS:
            print(name)
            with serving(guest, name) as command:
                # In a counting guest, time leaps while the helper first waits for a host's file.
                guest.run(kutap("", "").script("sleep 0.1"), timeout=900)
                is_met &= compare(guest, command, arguments)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
