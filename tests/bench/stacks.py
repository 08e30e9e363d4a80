# SPDX-License-Identifier: MIT
"""Measures what call stacks add to a stream on real servers, beside perf and offcputime.

Run it from the top of the checkout: python3 -m tests.bench.stacks
The method is that of servers.py. The load begins with the tracer, so it also pays for whatever
that does meanwhile to read programs' files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tools.guest import Guest, Options, boot, fetch

from .servers import LOADS, serving
from .tracers import OUTPUT, UNTRACED, Tracer, kutap

TARGET = 0.02

WITHOUT = kutap("kutap --without stack", "--without stack")
WITH = kutap("kutap", "")
PERF = "perf record -q -a -B -N --no-bpf-event --call-graph dwarf"
PEERS = (
    Tracer("perf, 49 Hz", f"{PERF} -e cpu-clock -F 49 -o {OUTPUT} -- COMMAND"),
    Tracer("perf, each switch", f"{PERF} -e sched:sched_switch -m 64M -o /dev/null -- COMMAND"),
    Tracer("offcputime -m 1000", f"""
        offcputime -m 1000 3600 >{OUTPUT} & tracer=$!
        until ls -l /proc/$tracer/fd | grep -q 'bpf.link'; do kill -0 $tracer; sleep 0.1; done
        COMMAND
        kill -9 $tracer"""),
)


def short_recording_ms(guest: Guest, options: str) -> float:
    """The CPU time of a brief recording, with its helper's, once its files are in memory."""
    record = f"kutap record -d 100ms {options} -o {OUTPUT} 2>/dev/null"
    return int(guest.run(f"""
        {record}; group=/sys/fs/cgroup/brief; mkdir $group
        (echo 0 >$group/cgroup.procs; exec {record}); sleep 1
        sed -n 's/^usage_usec //p' $group/cpu.stat; rmdir $group""", timeout=900).stdout) / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--server", choices=LOADS, action="append", help="by default, each")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as share, boot(
            fetch(arguments.kernel), Path(share), Options(count=True, memory_mib=2048)) as guest:
        for options in "--without stack", "":
            print(f"kutap record -d 100ms {options:16}{short_recording_ms(guest, options):6.0f}"
                  " million instructions", flush=True)
        for name in arguments.server or LOADS:
            with serving(guest, name) as command:
                # In a counting guest, time leaps while the helper first waits for a host's file.
                guest.run(WITH.script("sleep 0.1"), timeout=900)
                untraced = float(guest.run(UNTRACED.script(command), timeout=900).stdout)
                print(f"{name}: {untraced:.0f} instructions a request")
                added = {}
                for tracer in WITHOUT, WITH, *(() if arguments.no_peers else PEERS):
                    traced = float(guest.run(tracer.script(command), timeout=900).stdout)
                    added[tracer] = traced / untraced - 1
                    print(f"  {tracer.name:24}{added[tracer]:8.2%}", flush=True)
            if added[WITH] - added[WITHOUT] > TARGET:
                missed = True
                print("  (target missed)")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
