# SPDX-License-Identifier: MIT
"""Turns the script of a full recording into that of the same machine recorded with --light."""

import re

KEPT = "switch,irq,wakeup,futex,socket,file,block,dirty,memory_high,kernel_lock,signal,stack"
FACTS = (f"fact hooks {KEPT},wait_call,transfer\n"
         f"fact known_hooks {KEPT},wait_call,transfer,syscall,fault,softirq\n")
UNITS = {"": 1, "ns": 1, "us": 1000, "ms": 1_000_000, "s": 1_000_000_000}


def lighten(script):
    declarations, events, now = [], [], 0
    for line in script.splitlines():
        words = line.split("#")[0].split()
        if time := words and re.fullmatch(r"(\+?)([\d.]+)(\w*)", words[0]):
            now = now * bool(time[1]) + round(float(time[2]) * UNITS[time[3]])
            events.append((now, *words[1:]))
        elif words[:2] != ["fact", "hooks"]:
            declarations.append(line)
    unix = {line.split()[1] for line in declarations if line.startswith("unix ")}
    running, calls, softirqs, writes, sequences, lines = {}, {}, {}, {}, {}, []

    def transfer(step, socket, size, sequence="0"):
        """TCP's bytes are always numbered."""
        number = int(sequence) or sequences.get((step, socket), 1000)
        sequences[step, socket] = number + int(size)
        return f"socket {step} {socket} {size} {0 if socket in unix else number}"

    for time, cpu, verb, *rest in sorted(events, key=lambda event: event[0]):
        thread, kept = running.get(cpu), [" ".join([verb, *rest])]
        if verb == "syscall_enter":
            calls[thread], kept = rest[0], []
        elif verb == "syscall_exit":
            calls[thread], write = None, writes.pop(thread, None)
            has_sent = write and int(rest[1]) > 0
            kept = [transfer("write", write[1], rest[1], *write[3:])] if has_sent else []
        elif verb.startswith(("softirq_", "fault_")):
            softirqs[cpu], kept = int(rest[0]) + 1 if verb == "softirq_enter" else 0, []
        elif verb == "socket" and rest[0] == "write":
            writes[thread], kept = rest, []
        elif verb == "socket" and rest[0] in ("arrive", "read"):
            kept = [transfer(*rest)]
        elif verb == "socket" and (rest[0] in ("accept", "connect")
                                   or rest[0] in ("shutdown", "close") and rest[1] in unix):
            kept = []
        elif verb == "wakeup" and softirqs.get(cpu):
            kept = [f"wakeup {rest[0]} {cpu} {softirqs[cpu]} +softirq"]
        elif verb in ("switch", "wakeup", "resource") and calls.get(thread):
            kept.insert(0, f"call {calls[thread]}")
        if verb in ("switch", "run"):
            running[cpu] = rest[0]
            kept[-1] += " +unsure"
        lines += [f"{time}ns {cpu} {event}" for event in kept]
    return FACTS + "\n".join(declarations + lines) + "\n"
