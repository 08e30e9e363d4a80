# SPDX-License-Identifier: MIT
"""Measures the tracefs source beside trace-cmd record, and fails if it costs more.

Run it from the top of the checkout: python3 -m tests.bench.tracefs
It counts every instruction of a one-CPU guest from the tracer's start to its finished file, for a
short and a long run. The difference is the whole cost of the calls in between, draining included.
With --redis it measures instead what the socket and file hooks add to a request to Redis.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tools.guest import Guest, Options, boot, fetch

from .tracers import EVENT_OPTIONS, OUTPUT

SHORT, LONG = 40_000, 440_000
WARM_UP = 1.25  # `cost` makes a quarter more calls than it is told to

OURS = "kutap record --source tracefs"
PEER = "trace-cmd record"
RUN_OURS = f"{OURS} --buffer 16M OPTIONS -o {OUTPUT} -- COMMAND 2>&1 | grep -q ' 0 lost'"
RUN_PEER = f"{PEER} -B peer -b 16384 {EVENT_OPTIONS} OPTIONS -o {OUTPUT} COMMAND >/dev/null 2>&1"
TRACERS = {
    "untraced": "COMMAND >/dev/null",
    OURS: RUN_OURS.replace("OPTIONS", ""),
    "  with -z": RUN_OURS.replace("OPTIONS", "-z"),
    PEER: RUN_PEER.replace("OPTIONS", ""),
    "  with --compression none": RUN_PEER.replace("OPTIONS", "--compression none"),
}

FEW_REQUESTS, MANY_REQUESTS = 200, 6200
REDIS_TRACERS = {
    "untraced": TRACERS["untraced"],
    OURS: TRACERS[OURS],
    "  with --without socket,file": RUN_OURS.replace("OPTIONS", "--without socket,file"),
}


def busy_ns(guest: Guest, script: str, command: str) -> tuple[int, int]:
    """The time that the CPU spent on any thread but the idle one, and the file's size."""
    total = "$(awk '/^cpu0/ { print $8 }' /proc/schedstat)"
    before, after, size = guest.run(f"""
        rm -f {OUTPUT}; touch {OUTPUT}; sleep 2; echo {total}
        {script.replace("COMMAND", command)}
        echo {total}; stat -c %s {OUTPUT}""", timeout=3600).stdout.split()
    return int(after) - int(before), int(size)


def per_call(guest: Guest, script: str) -> tuple[float, float, int]:
    busy_ns(guest, script, "cost getppid 4")
    short_ns, short_bytes = busy_ns(guest, script, f"cost getppid {SHORT}")
    long_ns, long_bytes = busy_ns(guest, script, f"cost getppid {LONG}")
    calls = (LONG - SHORT) * WARM_UP
    each_ns = (long_ns - short_ns) / calls
    return each_ns, (long_bytes - short_bytes) / calls, int(short_ns - each_ns * SHORT * WARM_UP)


def measure_redis(guest: Guest) -> None:
    """Client and server share the CPU, and both are traced."""
    load = "/tmp/redis-benchmark -q -t get -c 8 -n"
    guest.run(f"""
        cp $(type -P redis-benchmark) /tmp
        redis-server --bind 127.0.0.1 --save '' >/dev/null 2>&1 &
        until redis-cli ping; do sleep 0.2; done; {load} 100""")
    print(f"{'':32}{'instructions a request':>24}{'added':>8}")
    costs = {}
    for name, script in REDIS_TRACERS.items():
        busy_ns(guest, script, "true")
        few_ns, many_ns = (busy_ns(guest, script, f"{load} {count}")[0]
                           for count in (FEW_REQUESTS, MANY_REQUESTS))
        costs[name] = (many_ns - few_ns) / (MANY_REQUESTS - FEW_REQUESTS)
        print(f"{name:32}{costs[name]:24.0f}{costs[name] / costs['untraced'] - 1:8.0%}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--redis", action="store_true")
    arguments = parser.parse_args()
    kernel = fetch(arguments.kernel)
    added: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as shared, boot(
            kernel, Path(shared), Options(count=True, memory_mib=1024),
            install_module=False) as guest:
        guest.run("sleep 20")
        if arguments.redis:
            measure_redis(guest)
            return 0
        print(f"{'':32}{'instructions a call':>20}{'bytes a call':>14}{'M to start and stop':>21}")
        for name, script in TRACERS.items():
            each_ns, each_bytes, fixed_ns = per_call(guest, script)
            added[name] = each_ns - added.get("untraced", 0)
            print(f"{name:32}{added[name]:20.0f}{each_bytes:14.1f}{fixed_ns / 1e6:21.0f}",
                  flush=True)
    print("The first row is the call itself; the others are added to it.")
    return added[OURS] > added[PEER]


if __name__ == "__main__":
    sys.exit(main())
