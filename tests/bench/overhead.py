# SPDX-License-Identifier: MIT
"""Measures what recording and reading cost, beside other tracers, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.overhead
Recording is counted in instructions, in an emulated guest. Reading is timed on this machine.
"""

import argparse
import json
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.guest import CHECKOUT, Guest, Kernel, Options, boot, build_dir, build_module, fetch

from . import tracers
from .tracers import OUTPUT, Tracer, kutap

COUNTS = {"getppid": 2_000_000, "pipe": 100_000, "fault": 400_000}
MIX = f"""
gcc -O2 -D_GNU_SOURCE -I {CHECKOUT}/lib/include -c {CHECKOUT}/tests/guest/stalls.c -o /tmp/mix.o
cost read 160000
cost pipe 40000
"""

SNAPSHOT = "kutap, snapshot mode"
STREAM = "kutap, streaming"
KUTAPS = [
    kutap(SNAPSHOT, "--snapshot"),
    kutap(STREAM, ""),
    kutap("  compressed", "-z"),
    kutap("  snapshot mode, without fault_end", "--snapshot --without fault_end", "fault"),
    kutap("  snapshot mode, with triggers",
          '--snapshot --trigger "syscall:fsync>1s" --trigger "runqueue>1s"', "getppid", "pipe"),
]
TARGETS = {
    (SNAPSHOT, "getppid"): 165, (SNAPSHOT, "pipe"): 1400, (SNAPSHOT, "fault"): 480,
    (STREAM, "getppid"): 205, (STREAM, "pipe"): 1400, (STREAM, "fault"): 480,
    (KUTAPS[3].name, "fault"): 120,
}
TRIGGER_TARGET = 40
BYTES_TARGETS = {"kutap": 8, "kutap, compressed": 3}
READING_TARGET = 10


class Verdict:
    missed = False

    def of(self, is_met: bool) -> str:
        self.missed |= not is_met
        return "" if is_met else " (target missed)"


def instructions(guest: Guest, tracer: Tracer) -> dict[str, float]:
    return {
        operation: float(guest.run(tracer.script(
            f"cost {operation} {int(COUNTS[operation] * tracer.scale)}"), timeout=3600).stdout)
        for operation in tracer.operations}


def report_recording(guest: Guest, contenders: list[Tracer], verdict: Verdict) -> None:
    base = instructions(guest, tracers.UNTRACED)
    added: dict[str, dict[str, float]] = {}
    print(f"{'Instructions added':40}" + "".join(f"{name:>10}" for name in COUNTS))
    print(f"{'(untraced)':40}" + "".join(f"{base[name]:10.0f}" for name in COUNTS), flush=True)
    for tracer in contenders:
        row = added[tracer.name] = {name: cost - base[name]
                                    for name, cost in instructions(guest, tracer).items()}
        is_met = all(cost <= TARGETS.get((tracer.name, name), cost) for name, cost in row.items())
        if "triggers" in tracer.name:
            is_met = row["getppid"] - added[SNAPSHOT]["getppid"] <= TRIGGER_TARGET
        print(f"{tracer.name:40}" + "".join(f"{row[name]:10.0f}" if name in row else " " * 10
                                            for name in COUNTS) + verdict.of(is_met), flush=True)


def cpu_seconds(*command: str | Path) -> float:
    """The least of several runs."""
    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(5))


def count_lines(*command: str | Path) -> int:
    return subprocess.run(command, check=True, capture_output=True).stdout.count(b"\n")


def report_reading(guest: Guest, lttng: Tracer | None, verdict: Verdict) -> None:
    """Not of a counting guest, whose times repeat exactly and so compress unfairly well."""
    decode, program = build_dir() / "tests/bench/decode", build_dir() / "cli/kutap"
    cases: list[tuple[str, Tracer, list[str | Path], list[str | Path]]] = [
        ("kutap", kutap("", ""), [decode], [program, "events"]),
        ("kutap, compressed", kutap("", "-z"), [decode], [program, "events"]),
        ("trace-cmd report", tracers.TRACE_CMD, ["trace-cmd", "report"], ["trace-cmd", "report"]),
    ]
    if lttng:
        cases.append(("babeltrace2", lttng, ["babeltrace2", "-o", "dummy"], ["babeltrace2"]))
    guest.run(f"echo {shlex.quote(MIX)} >/tmp/mix; sh -e /tmp/mix", timeout=3600)

    print(f"\n{'The mixed workload':24}{'events':>10}{'bytes each':>12}{'M read a second':>17}")
    rates = {}
    for number, (name, tracer, read, list_events) in enumerate(cases):
        path = guest.shared / f"mix-{number}"
        guest.run(tracer.script("sh -e /tmp/mix") + f"\ncp -r {OUTPUT} {path}", timeout=3600)
        events = count_lines(*list_events, path)
        size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
        rates[name] = events / cpu_seconds(*read, path) / 1e6
        print(f"{name:24}{events:10}{size / events:12.2f}{rates[name]:17.2f}"
              + verdict.of(size / events <= BYTES_TARGETS.get(name, size)), flush=True)
    if lttng:
        ratio = rates["kutap"] / rates["babeltrace2"]
        print(f"kutap builds spans {ratio:.1f} times as fast as babeltrace2 only decodes"
              + verdict.of(ratio >= READING_TARGET))


def report_writer(kernel: Kernel, verdict: Verdict) -> None:
    """Instructions are a fair measure only if none of them is a slow one."""
    times = json.loads(subprocess.check_output([build_dir() / "tests/record/ring_speed"]))
    print(f"\nNatively, writing a call and its return takes {times['call_and_return_ns']} ns; "
          f"its two clock reads alone take {times['two_clock_reads_ns']} ns")
    objects = [build_module(kernel).parent / name for name in (
        "ring.o", "writer.o", "hooks/syscalls.o", "hooks/scheduler.o", "hooks/faults.o",
        "hooks/interrupts.o", "hooks/counters.o")]
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", *objects], text=True)
    locked = re.findall(r"\t(?:lock\b|xchg .*\(|[ms]fence)", code)
    print(f"Bus-locked or fencing instructions in the writer and its probes: {len(locked)}"
          + verdict.of(not locked))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12", help="an x86-64 one")
    parser.add_argument("--no-peers", action="store_true", help="only kutap's cost of recording")
    parser.add_argument("--lttng-modules", type=Path, metavar="DIR",
                        help="also LTTng: its modules, built for that kernel; needs lttng-tools")
    arguments = parser.parse_args()
    kernel, verdict = fetch(arguments.kernel), Verdict()
    with tempfile.TemporaryDirectory() as folder:
        share, lttng, peers = Path(folder), None, []
        if not arguments.no_peers:
            peers = [tracers.floor(kernel), tracers.ebpf(share), tracers.FTRACE, tracers.PERF]
            if arguments.lttng_modules:
                lttng = tracers.lttng(arguments.lttng_modules, share)
                peers.append(lttng)
        with boot(kernel, share, Options(count=True, memory_mib=2048)) as guest:
            guest.run("cost read 4")
            report_recording(guest, KUTAPS + peers, verdict)
        if peers:
            with boot(kernel, share, Options(cpus=1, memory_mib=2048)) as guest:
                report_reading(guest, lttng, verdict)
    report_writer(kernel, verdict)
    return int(verdict.missed)


if __name__ == "__main__":
    sys.exit(main())
