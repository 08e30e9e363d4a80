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
        kutap record --source module {options} -o {OUTPUT} -- COMMAND 2>/tmp/log
        [[ '{options}' = *--snapshot* ]] || grep -q ' 0 lost' /tmp/log""",
                  operations or Tracer.operations)


UNTRACED = Tracer("untraced", "COMMAND")

FTRACE = Tracer("ftrace, not drained", f"""
    trace-cmd start -B peer -C x86-tsc -b 65536 {EVENT_OPTIONS} >/dev/null
    COMMAND
    rmdir /sys/kernel/tracing/instances/peer""", scale=0.1)

TRACE_CMD = Tracer("trace-cmd record", f"""
    trace-cmd record -B peer -C x86-tsc -b 65536 {EVENT_OPTIONS} -o {OUTPUT} \\
        sh -c {shlex.quote("COMMAND >/tmp/said")} >/dev/null 2>&1
    cat /tmp/said""", scale=0.1)

PERF = Tracer("perf record", f"""
    perf record -q -a -B -N --no-bpf-event -m 64M {EVENT_OPTIONS} -o {OUTPUT} -- COMMAND""",
              scale=0.05)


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
                  f"{share}/ringbuf_attach {program} COMMAND; sleep 1", ("getppid",), 0.1)


def lttng(built: Path, share: Path) -> Tracer:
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
            lttng create peer --output {OUTPUT}
            lttng enable-channel --kernel --subbuf-size 4M --num-subbuf 8 main
            lttng enable-event --kernel -c main --syscall --all
            lttng enable-event --kernel -c main '{",".join(LTTNG_EVENTS)}'
            lttng start
        }} >/dev/null
        COMMAND
        lttng destroy >/dev/null""", scale=0.1)
