# SPDX-License-Identifier: MIT
"""Measures what listing a machine's threads adds to a short recording, from each source.

Run it from the top of the checkout: python3 -m tests.bench.threads
"""

import argparse
import json
import tempfile
from pathlib import Path

from tools.guest import Guest, Options, boot, fetch

from .tracers import OUTPUT

SOURCES = "module", "tracefs"


def record(guest: Guest, source: str) -> tuple[float, float]:
    """The seconds that the command took, and those that its trace lasts."""
    start_ns, end_ns, info = guest.run(f"""
        rm -f {OUTPUT}; sleep 5; date +%s%N
        kutap record --source {source} -d 100ms -o {OUTPUT} >/dev/null
        date +%s%N; kutap info --json {OUTPUT}""", timeout=1800).stdout.split(maxsplit=2)
    return (int(end_ns) - int(start_ns)) / 1e9, json.loads(info)["duration_ns"] / 1e9


def report(guest: Guest, added_threads: int) -> None:
    for source in SOURCES:
        elapsed_s, duration_s = record(guest, source)
        print(f"{source:10}{added_threads:14}{elapsed_s:12.2f}{duration_s:12.2f}", flush=True)


def add_sleeping_threads(guest: Guest, count: int) -> None:
    """The scene forks once it has made them all."""
    guest.run(f"""
        sysctl -q kernel.pid_max={4 * count} kernel.threads-max={4 * count}; ulimit -u {4 * count}
        setsid scenes hung-in-vfork {count} >/dev/null 2>&1 & scene=$!
        until grep -q . /proc/$scene/task/$scene/children; do sleep 0.1; done""", timeout=1800)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as shared, boot(
            fetch(arguments.kernel), Path(shared), Options(count=True, memory_mib=6144)) as guest:
        # The first run loads the module, and reads the libraries from the host.
        for source in SOURCES:
            record(guest, source)
        print(f"{'source':10}{'added threads':>14}{'elapsed, s':>12}{'trace, s':>12}")
        report(guest, 0)
        add_sleeping_threads(guest, 100_000)
        report(guest, 100_000)


if __name__ == "__main__":
    main()
