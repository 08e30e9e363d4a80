# SPDX-License-Identifier: MIT
"""Says in which functions the instructions run that kutap adds in snapshot mode.

Run it from the top of the checkout: python3 -m tests.bench.profile
A QEMU plugin counts them in the middle of a load, so the guest is not disturbed.
"""

import argparse
import bisect
import mmap
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tools.guest import Guest, GuestError, Options, boot, build_dir, fetch

from .servers import LOADS, serving
from .tracers import UNTRACED, kutap

# A kernel function, how often one operation calls it, and how many operations are sampled.
UNITS = {"getppid": ("__do_sys_getppid", 1, 1_000_000), "pipe": ("pipe_write", 2, 30_000),
         "fault": ("handle_mm_fault", 1, 150_000),
         **{server: ("tcp_sendmsg", 2, 1500) for server in LOADS}}
LOAD_S = 0.25
LEAST_SHOWN = 2


class Blocks:
    """The table that count_blocks.c keeps."""

    def __init__(self, guest: Guest, path: Path) -> None:
        self.guest = guest
        with path.open("rb") as file:
            self.words = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)).cast("Q")

    def read(self) -> bytes:
        with self.guest.paused():
            return bytes(self.words[2:2 + 3 * self.words[1]])

    def runs_of(self, address: int) -> int:
        words, wanted, runs = self.read(), address.to_bytes(8, "little"), 0
        at = words.find(wanted)
        while at >= 0:
            runs += int.from_bytes(words[at + 16:at + 24], "little")
            at = words.find(wanted, at + 24)
        return runs

    def await_runs(self, address: int, runs: int, job: Future[Any]) -> bytes:
        runs += self.runs_of(address)
        while self.runs_of(address) < runs and not job.done():
            time.sleep(0.05)
        if job.done():
            raise GuestError(f"the workload ended before its sample: {job.result()}")
        return self.read()


def read_symbols(guest: Guest) -> list[tuple[int, str]]:
    table = guest.run("grep -v __pfx_ /proc/kallsyms | grep ' [tT] '").stdout.splitlines()
    return sorted([(0, "user space"), *((int(words[0], 16), " ".join(words[2:]))
                                        for words in map(str.split, table))])


def profile(guest: Guest, blocks: Blocks, symbols: list[tuple[int, str]], operation: str,
            script: str) -> tuple[dict[str, float], dict[str, float]]:
    """For one operation: the instructions that each function runs, and how often it is called."""
    function, calls, operations = UNITS[operation]
    unit = next(address for address, name in symbols if name == function)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(guest.run, script, 3600)
        first = memoryview(blocks.await_runs(unit, calls * operations * 2 // 3, job)).cast("Q")
        last = memoryview(blocks.await_runs(unit, calls * operations, job)).cast("Q")
        job.result()
    starts = [start for start, _ in symbols]
    instructions, entries = Counter[str](), Counter[str]()
    for at in range(0, len(last), 3):
        if runs := last[at + 2] - (first[at + 2] if at < len(first) else 0):
            start, name = symbols[bisect.bisect(starts, last[at]) - 1]
            instructions[name] += runs * last[at + 1]
            entries[name] += runs * (start == last[at])
    seen = entries[symbols[bisect.bisect(starts, unit) - 1][1]] / calls
    return ({name: count / seen for name, count in instructions.items()},
            {name: count / seen for name, count in entries.items()})


def report(title: str, before: dict[str, float], after: dict[str, float],
           calls: dict[str, float]) -> None:
    added = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    own = sum(count for name, count in added.items() if name.endswith("[kutap]"))
    print(f"{title}: {sum(added.values()):.0f} added to {sum(before.values()):.0f}, "
          f"of which {own:.0f} in the module\n   added   calls")
    for name, count in sorted(added.items(), key=lambda item: -item[1]):
        if abs(count) >= LEAST_SHOWN:
            print(f"{count:8.0f}{calls.get(name, 0):8.2f}  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12", help="an x86-64 one")
    parser.add_argument("--operation", choices=UNITS, action="append",
                        help="by default, each but the requests to servers")
    parser.add_argument("--options", action="append", help="more for kutap record --snapshot")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as share, tempfile.NamedTemporaryFile() as table:
        plugin = f"{build_dir()}/tests/bench/count_blocks.so,path={table.name}"
        options = Options(count=True, memory_mib=2048, qemu_args=("-plugin", plugin))
        with boot(fetch(arguments.kernel), Path(share), options) as guest:
            guest.run("modprobe kutap; sleep 20")
            blocks, symbols = Blocks(guest, Path(table.name)), read_symbols(guest)
            for operation in arguments.operation or [name for name in UNITS if name not in LOADS]:
                with (serving(guest, operation, LOAD_S) if operation in LOADS else
                      nullcontext(f"cost {operation} {3 * UNITS[operation][2]}")) as command:
                    before, _ = profile(guest, blocks, symbols, operation, UNTRACED.script(command))
                    for more in arguments.options or [""]:
                        script = kutap("", f"--snapshot {more}").script(command)
                        report(f"{operation} {more}".strip(), before,
                               *profile(guest, blocks, symbols, operation, script))


if __name__ == "__main__":
    main()
