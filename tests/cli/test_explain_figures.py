# SPDX-License-Identifier: MIT
"""The figures that kutap explain prints agree with each other, on seeded random machines."""

import random
import re

import pytest

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
TIME = r"([\d.]+\s+(?:ns|µs|ms|s))\b"
ROUNDING = 1.011  # figures have three digits
SLEEPS = [("read", "io"), ("fsync", "io"), ("openat", "io"), ("execve", "io"), ("ioctl", "blocked"),
          ("ioctl", "sleeping"), ("read", "sleeping"), ("futex", "sleeping"),
          ("clock_nanosleep", "sleeping")]


def machine(seed):
    """Threads that share two CPUs, sleep in many ways, and are woken by any thread or interrupt."""
    rng = random.Random(seed)
    lines = [f"thread t{i} {100 + i} pid=100" for i in range(4)]
    lines += ["thread t4 50 name=kworker/0:1 +kernel", "thread t5 51 name=ksoftirqd/1 +kernel",
              "0 0 run t0", "0 1 run t1", "0 0 exec t0"]
    running, ready, calls = ["t0", "t1"], ["t2", "t3", "t4", "t5"], {}
    asleep = []
    for _ in range(400):
        cpu, step = rng.randrange(2), rng.random()
        thread, at = running[cpu], f"+1us {cpu}"
        lines.append(f"+{rng.choice([5, 50, 500, 3000, 3000, 20000])}us {cpu} ipi 0")
        if step < 0.4 and asleep:
            woken = asleep.pop(rng.randrange(len(asleep)))
            ready.append(woken)
            if thread == "idle" or rng.random() < 0.3:
                softirq = rng.choice([1, 4, 4, 9])
                lines += [f"{at} softirq_enter {softirq}", f"{at} wakeup {woken}",
                          f"{at} softirq_exit {softirq}"]
            else:
                lines.append(f"{at} wakeup {woken}")
        elif step > 0.97:
            lines += [f"{at} fault_enter +user", f"+4ms {cpu} fault_exit +major"]
        elif step > 0.96:
            lines.append(f"{at} steal {rng.randrange(9_000_000)}")
        else:
            call, state = rng.choice(SLEEPS)
            coming = running[cpu] = ready.pop(0) if ready else "idle"
            if thread != "idle":
                asleep.append(thread)
                if thread < "t4":
                    calls[thread] = call
                    lines.append(f"{at} syscall_enter {call} 0")
            lines.append(f"{at} switch {coming} {state}")
            if coming in calls:
                lines.append(f"{at} syscall_exit {calls.pop(coming)} 0")
    return "\n".join(lines)


def times(pattern, text):
    """In nanoseconds, for each match of the pattern, whose {} are durations."""
    found = re.findall(pattern.replace("{}", TIME), text)
    return [[float(figure.split()[0]) * UNITS[figure.split()[1]]
             for figure in ([match] if isinstance(match, str) else match)] for match in found]


def about(value):
    return pytest.approx(value, rel=ROUNDING - 1)


def check_verdict(stall):
    verdict, root = stall["verdict"], stall["root_cause"]
    figures = [figure for figure, in times("[Ff]or (?:at least )?{}", verdict)]
    assert figures == sorted(figures, reverse=True) and figures[-1] == about(root["dur_ns"])
    assert f"{stall['comm']}/{stall['tid']} was" not in verdict
    if " slept for " in verdict:
        limit_ns = stall["dur_ns"] - stall["delay_ns"]
    elif " of it, " in verdict or root["delay"] or root["cause"] == "disk":
        limit_ns = stall["delay_ns"]
    else:
        limit_ns = stall["dur_ns"] - stall["delay_ns"]
    assert figures[0] <= limit_ns * ROUNDING


def check_note(stall):
    note = stall.get("note", "")
    for delay_ns, dur_ns in times("worst stretch it was held up for {} of {}", note):
        assert delay_ns <= min(dur_ns, stall["delay_ns"]) * ROUNDING
        assert all(part.get("longest_ns", 0) <= delay_ns * ROUNDING
                   for part in stall["parts"] if part["delay"])
    for count in map(int, re.findall(r"(\d+) stalls", note)):
        (total_ns,), = times("stalls, {} in all", note)
        assert total_ns * ROUNDING >= stall["delay_ns"] + (count - 1) * 10e6
        assert "the worst of" not in note or total_ns <= count * stall["delay_ns"] * ROUNDING


def check_text(stall, text):
    words = " ".join(text.split())
    assert all(stall.get(key, "") in words for key in ("title", "verdict", "note"))
    assert sum(figure for figure, in times(r"(?m)^ +{} +<?[\d.]+% ", text)) == about(
        stall["dur_ns"])
    assert not re.search(rf"\|.* {stall['comm']}/{stall['tid']} was", text)


@pytest.mark.parametrize("seed", range(12))
def test_the_figures_agree(kutap, mktrace, seed):
    path = mktrace(machine(seed))
    for options in ["--top", 9], ["--top", 9, "--comm", "*"]:
        stalls = kutap.json("explain", path, *options)["stalls"]
        texts = re.split(r"(?m)^\d+\. ", kutap("explain", path, *options).stdout)[1:]
        delays = [stall["delay_ns"] for stall in stalls]
        assert delays and delays == sorted(delays, reverse=True)
        for stall, text in zip(stalls, texts, strict=True):
            parts = stall["parts"]
            assert sum(part["dur_ns"] for part in parts) == stall["dur_ns"]
            assert sum(part["dur_ns"] for part in parts if part["delay"]) == stall["delay_ns"]
            assert times("held up for {}", stall["title"]) == [[about(stall["delay_ns"])]]
            for part in parts:
                assert sum(root["dur_ns"] for root in part.get("roots", [part])) == part["dur_ns"]
                assert "count" not in part or (
                    part["longest_ns"] <= part["dur_ns"] <= part["count"] * part["longest_ns"])
            check_verdict(stall)
            check_note(stall)
            check_text(stall, text)
