# SPDX-License-Identifier: MIT
"""How each tracer is put around a command in a guest, on the same events as far as it can."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tools.guest import Kernel, build_module

HERE = Path(__file__).parent
OUTPUT = "/tmp/recording"
EVENTS = ("raw_syscalls:*", "irq:irq_handler_*", "irq:softirq_entry", "irq:softirq_exit",
          "irq_vectors:local_timer_*", "sched:sched_switch", "sched:sched_waking",
          "exceptions:*", "power:cpu_idle")
EVENT_OPTIONS = " ".join(f"-e '{event}'" for event in EVENTS)
LTTNG_EVENTS = ("irq_handler_*", "irq_softirq_entry", "irq_softirq_exit",
                "x86_irq_vectors_local_timer_*", "sched_switch", "sched_waking",
                "x86_exceptions_*", "power_cpu_idle")
# Each after those that it needs.
LTTNG_MODULES = ("clock", "wrapper", "lib-ring-buffer", "counter", "kprobes", "kretprobes",
                 "uprobes", "statedump", "tracer", "probe-irq", "probe-sched", "probe-power",
                 "probe-x86-exceptions", "probe-x86-irq-vectors")


@dataclass(frozen=True)
class Tracer:
    name: str
    template: str  # a script that runs COMMAND, and leaves any recording at OUTPUT
    operations: tuple[str, ...] = ("getppid", "pipe", "fault")
    scale: float = 1  # of the operations' counts: dear tracers get fewer, to fit their buffers

    def script(self, command: str) -> str:
        return f"rm -rf {OUTPUT}*\n" + self.template.replace("COMMAND", command)


def kutap(name: str, options: str, *operations: str) -> Tracer:
    """It fails if any event is lost, since that would be cheaper."""
    return Tracer(name, f"""
        kutap record --source module --json {options} -o {OUTPUT} \\
            -- sh -c 'exec "$@" >&3' sh COMMAND 3>&1 >/tmp/summary 2>/tmp/log &&
            grep -q '"lost_events": *0,' /tmp/summary || {{ cat /tmp/log >&2; exit 1; }}""",
                  operations or Tracer.operations)


UNTRACED = Tracer("untraced", "COMMAND")

FTRACE = Tracer("ftrace, not drained", f"""
    trace-cmd start -B peer -C x86-tsc -b 65536 {EVENT_OPTIONS} >/dev/null
    COMMAND
    stats=$(</sys/kernel/tracing/instances/peer/per_cpu/cpu0/stats)
    rmdir /sys/kernel/tracing/instances/peer
    [[ $stats = 'entries: '[1-9]*'commit overrun: 0'*'dropped events: 0'* ]]""", scale=0.1)

TRACE_CMD = Tracer("trace-cmd record", f"""
    trace-cmd record -B peer -C x86-tsc -b 65536 {EVENT_OPTIONS} -o {OUTPUT} \\
        sh -c {shlex.quote("COMMAND >/tmp/said")} >/dev/null 2>&1
    cat /tmp/said""", scale=0.1)

PERF = Tracer("perf record", f"""
    perf record -q -a -B -N --no-bpf-event -m 64M {EVENT_OPTIONS} -o {OUTPUT} -- COMMAND""",
              scale=0.05)

# An overwriting ring drops nothing. The file is written at the end, and shows that it filled.
PERF_OVERWRITE = Tracer("perf record --overwrite", f"""
    perf record -q -a -B -N --no-bpf-event --overwrite -m 4M {EVENT_OPTIONS} -o {OUTPUT} -- COMMAND
    (( $(stat -c %s {OUTPUT}) > 4000000 ))""")

# It sums waits of a millisecond or more by call stack, and so has no events to lose.
OFFCPUTIME = Tracer("offcputime -m 1000", f"""
    offcputime -m 1000 3600 >{OUTPUT} & tracer=$!
    until ls -l /proc/$tracer/fd | grep -q 'bpf.link'; do kill -0 $tracer; sleep 0.1; done
    COMMAND
    kill -9 $tracer""")


def floor(kernel: Kernel) -> Tracer:
    module = build_module(kernel, HERE / "floor")
    return Tracer("empty probes: the floor", f"insmod {module}; COMMAND; rmmod floor",
                  ("getppid",), 0.1)


def ebpf(share: Path) -> Tracer:
    program = share / "ringbuf.o"
    subprocess.run(["clang", "-O2", "-g", "-target", "bpf", "-I/usr/include/x86_64-linux-gnu", "-c",
                    str(HERE / "ringbuf.bpf.c"), "-o", str(program)], check=True)
    subprocess.run(["gcc", "-O2", str(HERE / "ringbuf_attach.c"), "-lbpf", "-o",
                    str(share / "ringbuf_attach")], check=True)
    return Tracer("eBPF ring buffer, not drained",
                  f"{share}/ringbuf_attach {program} COMMAND; sleep 1", scale=0.1)


def lttng(built: Path, share: Path, snapshot: bool = False) -> Tracer:
    """`built` holds lttng-modules, already built for the guest's kernel."""
    found = {path.stem.removeprefix("lttng-"): path for path in built.rglob("lttng-*.ko")}
    clients = [name for name in found if "client" in name]
    modules = [shutil.copy(found[name], share) for name in [*LTTNG_MODULES, *clients]]
    return Tracer("LTTng", f"""
        export LTTNG_HOME=/tmp
        if [ ! -e /proc/lttng ]; then
            for module in {" ".join(map(str, modules))}; do insmod $module; done
            lttng-sessiond --daemonize >/dev/null 2>&1
        fi
        {{
            lttng create peer --output {OUTPUT} {"--snapshot" if snapshot else ""}
            lttng enable-channel --kernel --subbuf-size {1 if snapshot else 4}M --num-subbuf 8 main
            lttng enable-event --kernel -c main --syscall --all
            lttng enable-event --kernel -c main '{",".join(LTTNG_EVENTS)}'
            lttng start
        }} >/dev/null
        COMMAND
        {{ lttng stop; {"lttng snapshot record;" if snapshot else ""} lttng destroy; }} &>/tmp/log
        if grep -iE 'discarded|lost' /tmp/log >&2; then exit 1; fi
        (( $(du -sk {OUTPUT} | cut -f1) > 500 ))""", scale=0.1)
