# SPDX-License-Identifier: MIT
"""Measures what the flight recorder adds to real servers, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.servers
Client and server share a guest's one CPU, on which a nanosecond is an instruction. Both are traced.
"""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.incidents.prepare import prepare
from tests.incidents.servers import POSTGRES
from tools.guest import CHECKOUT, Guest, Options, boot, fetch

from .tracers import UNTRACED, kutap


@dataclass(frozen=True)
class Load:
    command: str  # which runs for about a second, against PORT
    warm_up: str  # options that make it brief
    rate: str  # an awk program that finds the requests a second in its output
    target: float  # the most that may be added


LOADS = {
    "redis": Load("redis-benchmark -p PORT -t get -c 8 --csv -n 24000", "-n 500",
                  """BEGIN { FS = "\\"" } $2 == "GET" { rate = $4 }""", 0.068),
    "nginx": Load("wrk http://127.0.0.1:PORT/copied -t1 -c8 -d 1s", "-c1",
                  "/^Requests.sec/ { rate = $2 }", 0.053),
    "postgres": Load(f"{POSTGRES}/pgbench postgres -h 127.0.0.1 -p PORT -U postgres -n -S"
                     " -M prepared -c 4 -t 2000",
                     "-t 500", "/^tps/ { rate = $3 }", 0.033),
}


@contextmanager
def serving(guest: Guest, name: str) -> Iterator[str]:
    """Starts a server, and gives a command that loads it and prints a request's instructions."""
    load = LOADS[name]
    prepare(guest.shared, [name])
    port, pid = guest.run(f"PYTHONPATH={CHECKOUT} python3 -m tests.incidents.servers "
                          f"{name} {guest.shared}", timeout=900).stdout.split()
    command = load.command.replace("PORT", port)
    program = shlex.quote(load.rate + " END { if (!rate) exit 1; print 1e9 / rate }")
    # The pause lets a recorder finish starting.
    guest.run(f"""
        echo {shlex.quote(f"sleep 2; {command} | awk {program}")} >/tmp/load
        {command} {load.warm_up} | awk {program}""", timeout=900)
    yield "sh /tmp/load"
    guest.run(f"kill -9 -- -{pid}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--server", choices=LOADS, action="append", help="by default, each")
    parser.add_argument("--options", default="", help="more for kutap record --snapshot")
    arguments = parser.parse_args()
    tracers = UNTRACED, kutap("", f"--snapshot {arguments.options}")
    missed = False
    with tempfile.TemporaryDirectory() as share, boot(
            fetch(arguments.kernel), Path(share), Options(count=True, memory_mib=2048)) as guest:
        guest.run("sleep 20")
        print(f"{'Instructions a request':24}{'untraced':>10}{'traced':>10}{'added':>8}")
        for name in arguments.server or LOADS:
            with serving(guest, name) as command:
                before, after = (float(guest.run(tracer.script(command), timeout=900).stdout)
                                 for tracer in tracers)
            is_met = after / before - 1 <= LOADS[name].target
            missed |= not is_met
            print(f"{name:24}{before:10.0f}{after:10.0f}{after / before - 1:8.2%}"
                  + ("" if is_met else " (target missed)"), flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
