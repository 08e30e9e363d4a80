# SPDX-License-Identifier: MIT
"""Says in which functions the instructions run that kutap adds in snapshot mode.

Run it from the top of the checkout: python3 -m tests.bench.profile
QEMU logs the address of each instruction for a moment, so the guest is not disturbed.
"""

import argparse
import bisect
import json
import re
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from tools.guest import Guest, GuestError, Options, boot, fetch

from .overhead import COUNTS, KUTAPS
from .servers import LOADS, serving
from .tracers import UNTRACED, Tracer

LOG_BYTES = 80 << 20
WARM_UP_S = 1.0
LEAST_SHOWN = 2
ADDRESS = re.compile(r"^Trace \d+: \S+ \[\w+/(\w+)/", re.M)


def monitor(path: Path, *lines: str) -> None:
    with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rw") as stream:
        channel.connect(str(path))
        for request in [{"execute": "qmp_capabilities"}, *(
                {"execute": "human-monitor-command", "arguments": {"command-line": line}}
                for line in lines)]:
            print(json.dumps(request), file=stream, flush=True)
            answer = next(reply for reply in map(json.loads, stream)
                          if "return" in reply or "error" in reply)
            if answer.get("return", True):
                raise GuestError(f"QEMU answers {request} with {answer}")


def log_addresses(guest: Guest, script: str, control: Path) -> tuple[float, Counter[int]]:
    """Gives the instructions of one operation, and how often each address ran in the sample."""
    started, log = guest.shared / "started", control.with_name("log")
    started.unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(guest.run, script, 3600)
        while not started.exists() and not job.done():
            time.sleep(0.05)
        time.sleep(WARM_UP_S)
        log.write_text("")
        monitor(control, "singlestep on", f"logfile {log}", "log exec,nochain")
        while log.stat().st_size < LOG_BYTES and not job.done():
            time.sleep(0.05)
        if job.done():
            raise GuestError(f"the workload ended before its sample: {job.result()}")
        monitor(control, "log none", "singlestep off")
        return (float(job.result().stdout),
                Counter(int(address, 16) for address in ADDRESS.findall(log.read_text())))


def profile(guest: Guest, tracer: Tracer, command: str, control: Path) -> dict[str, float]:
    """The instructions that each function runs for one operation."""
    cost, addresses = log_addresses(guest, tracer.script(f"sh -c ': >started; {command}'"), control)
    table = guest.run("grep ' [tT] ' /proc/kallsyms").stdout.splitlines()
    symbols = sorted([(0, "user space"), *((int(words[0], 16), " ".join(words[2:]))
                                           for words in map(str.split, table))])
    starts, total = [start for start, _ in symbols], addresses.total()
    functions: dict[str, float] = {}
    for address, count in addresses.items():
        name = symbols[bisect.bisect(starts, address) - 1][1]
        functions[name] = functions.get(name, 0) + cost * count / total
    return functions


def report(operation: str, before: dict[str, float], after: dict[str, float]) -> None:
    added = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    own = sum(count for name, count in added.items() if name.endswith("[kutap]"))
    print(f"{operation}: {sum(added.values()):.0f} added, of which {own:.0f} in the module")
    for name, count in sorted(added.items(), key=lambda item: -item[1]):
        if abs(count) >= LEAST_SHOWN:
            print(f"{count:8.0f}  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12", help="an x86-64 one")
    parser.add_argument("--operation", choices=[*COUNTS, *LOADS], action="append",
                        help="by default, each but the requests to servers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as share, tempfile.TemporaryDirectory() as scratch:
        control = Path(scratch, "qmp")
        options = Options(count=True, memory_mib=2048,
                          qemu_args=("-qmp", f"unix:{control},server=on,wait=off"))
        with boot(fetch(arguments.kernel), Path(share), options) as guest:
            for operation in arguments.operation or COUNTS:
                with (serving(guest, operation) if operation in LOADS else
                      nullcontext(f"cost {operation} {COUNTS[operation] // 2}")) as command:
                    report(operation, profile(guest, UNTRACED, command, control),
                           profile(guest, KUTAPS[0], command, control))


if __name__ == "__main__":
    main()
