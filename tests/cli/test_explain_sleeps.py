# SPDX-License-Identifier: MIT
"""kutap explain on sleeps: those that the trace cuts, those for AIO, and those with no culprit."""

import pytest

from tests.cli.test_explain import CAST, MS, explain  # noqa: F401

CALLS = "name syscall 208 io_getevents\nname syscall 209 io_submit\n"
TIMER, BLOCK = "irq_enter 236 local_timer +vector", "softirq_enter 4"
NVME, NET_RX = "irq_enter 9 nvme0q1", "softirq_enter 3"


@pytest.fixture
def stalls(explain):  # noqa: F811
    return lambda script, *options: explain(CALLS + script, *options)


def causes(stall):
    """Whole milliseconds by cause, leaving out what is less than one."""
    found = {}
    for part in stall["parts"]:
        found[part["cause"]] = found.get(part["cause"], 0) + part["dur_ns"]
    return {cause: round(dur_ns / MS) for cause, dur_ns in found.items() if dur_ns >= MS}


def sleep(call, argument=0, state="sleeping"):
    return f"+1us 0 syscall_enter {call} {argument}\n+1us 0 switch idle {state}\n"


def wake(after_ms, interrupt, call, result=0, thread="api"):
    leave = interrupt.replace("enter", "exit")
    return (f"+{after_ms}ms 0 {interrupt}\n+1us 0 wakeup {thread}\n+1us 0 {leave}\n"
            f"+1us 0 switch {thread}\n+1us 0 syscall_exit {call} {result}\n")


def submit(cpu=0, context=0x1000):
    return f"+1us {cpu} syscall_enter 209 {context}\n+1us {cpu} syscall_exit 209 1\n"


START = "0 0 run api\n0 1 run sibling\n"
COLLECT = sleep(208, 0x1000)
LATER = "+300ms 1 ipi 0\n"


@pytest.mark.parametrize("before", [
    "", COLLECT + wake(500, TIMER, 208), submit() + COLLECT + wake(1, NVME, 208, 1),
    submit(1, 0x2000), "+1us 1 syscall_enter 209 4096\n" + COLLECT + wake(1, NVME, 208, 1)
    + "+1us 1 syscall_exit 209 1\n", submit() + "+1us 1 gap\n+1us 1 run sibling\n",
    submit() + COLLECT + wake(1, NET_RX, 208, 1) + submit(),
], ids=["first", "timed_out", "collected", "other_context", "collected_early", "lost", "sockets"])
def test_polling_an_idle_aio_context_is_no_finding(stalls, before):
    assert stalls(START + before + COLLECT + LATER) == []


def test_the_idle_database_in_kutraces_sample_is_no_finding(kutap, samples):
    hello = samples / "hello_world_demo.json"
    assert kutap.json("explain", hello)["stalls"] == []
    waits = kutap.json_lines("spans", hello, "--comm", "mysqld", "--kind", "wait")
    assert waits and "disk" not in {span["name"] for span in waits}


@pytest.mark.parametrize("end", [wake(300, waker, 208, 1) for waker in (BLOCK, NVME, TIMER)]
                         + [LATER], ids=["softirq", "irq", "timer", "unfinished"])
@pytest.mark.parametrize("submitter_cpu", [0, 1])
def test_a_wait_for_submitted_aio_is_for_the_disk(stalls, end, submitter_cpu):
    stall, = stalls(START + submit(submitter_cpu) + COLLECT + end)
    assert (stall["tid"], causes(stall)) == (100, {"disk": 300})


@pytest.mark.parametrize("start", [
    START + COLLECT, "0 0 run idle\n0 1 run sibling\n"], ids=["seen", "before_the_trace"])
def test_a_collector_waits_for_the_disk_only_from_the_submission(stalls, start):
    end = wake(2, BLOCK, 208, 1).replace("switch api", "switch api in=208")
    script = start + LATER + submit(1) + end
    assert stalls(script) == []
    assert causes(stalls(script, "--tid", 100)[0]) == {"unknown": 300, "disk": 2}


@pytest.mark.parametrize("call, state, waker, cause", [
    ("epoll_wait", "sleeping", TIMER, "timer"), ("futex", "sleeping", TIMER, "timer"),
    ("ioctl", "blocked", TIMER, "timer"), ("read", "sleeping", NET_RX, "network")])
def test_an_unfinished_sleep_has_the_cause_of_those_before(stalls, call, state, waker, cause):
    script = START + sleep(call, 3, state) + wake(500, waker, call) + sleep(call, 3, state) + LATER
    stall, = stalls(script, "--tid", 100)
    assert causes(stall) == {cause: 800}
    assert stall["parts"][1]["text"].endswith("and not yet woken")
    assert stalls(script) == []


def test_a_sleep_that_outlasts_its_timer_is_a_finding(stalls):
    blocks = sleep("ioctl", 3, "blocked")
    stall, = stalls(START + blocks + wake(20, TIMER, "ioctl") + blocks + LATER)
    assert causes(stall) == {"unknown": 300}


@pytest.mark.parametrize("resume", ["in={}", "+unsure"], ids=["module", "tracefs"])
@pytest.mark.parametrize("call, waker, after", [
    ("fsync", NVME, ""), (208, NVME, ""), ("wait4", "syscall_enter exit 0", ""),
    ("futex", "syscall_enter futex 4096",
     "+1us 0 syscall_enter futex 4096\n+1us 0 syscall_exit futex 0"),
], ids=["fsync", "aio", "child", "mutex"])
def test_a_sleep_from_before_the_trace_is_judged_like_a_whole_one(stalls, resume, call, waker,
                                                                  after):
    end = f"""
        300ms 1 {waker}
        +1us 1 wakeup api 0
        +1us 0 switch api {{}}
        +1us 0 syscall_exit {call} 0
        {after}
    """
    whole = START + sleep(call, 4096) + end.format("")
    cut = "0 0 run idle\n0 1 run sibling\n" + end.format(resume.format(call))
    for options in [], ["--tid", 100]:
        assert [(causes(stall), round(stall["delay_ns"] / MS)) for stall in stalls(cut, *options)
                ] == [(causes(stall), round(stall["delay_ns"] / MS))
                      for stall in stalls(whole, *options)]


def woken_by_kernel_thread(name, call, state, work, late_ms=0):
    """It sleeps for 50 ms, of which the kernel thread is kept from its CPU for late_ms."""
    return f"""
        thread helper 50 name={name} +kernel
        0 0 run api
        0 1 run hog
        1us 0 mark job 1
        {sleep(call, 0, state)}
        {50 - late_ms}ms 1 {NVME}
        +1us 1 wakeup helper
        +1us 1 irq_exit 9 nvme0q1
        +{late_ms}ms 1 switch helper runnable
        +1us 1 {work}
        +9us 1 wakeup api 0
        +1us 0 switch api
        +1us 0 syscall_exit {call} 0
        +1us 0 mark /job 1
    """


@pytest.mark.parametrize("late_ms", [0, 15])
@pytest.mark.parametrize("scene", [
    ("kworker/1:0", "read", "io", "ipi 0"), ("ksoftirqd/1", "read", "io", BLOCK),
    ("ktimers/1", "clock_nanosleep", "sleeping", "softirq_enter 8")], ids=lambda scene: scene[0])
def test_a_thread_is_not_its_own_root_cause(kutap, mktrace, scene, late_ms):
    path = mktrace(CAST + woken_by_kernel_thread(*scene, late_ms))
    stall, = kutap.json("explain", path, "--mark", "job")["stalls"]
    part = stall["parts"][0]
    assert stall["verdict"] == f"For 50.0 ms it was {part['text']}."
    assert stall["root_cause"]["dur_ns"] == part["dur_ns"]
    assert ("roots" in part) == bool(late_ms)
    text = kutap("explain", path, "--mark", "job").stdout.split("The median")[0]
    assert "api/100 was" not in text
    assert text.count("|") == bool(late_ms)


def test_an_interrupts_thread_releases_no_lock(stalls):
    script = woken_by_kernel_thread("rcuc/1", "close", "blocked", "ipi 0")
    assert causes(stalls(script, "--tid", 100)[0]) == {"unknown": 50}
