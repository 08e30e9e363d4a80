# SPDX-License-Identifier: MIT
"""kutap explain on threads that hang, or that a policy holds: the freezer, or a bandwidth limit."""

import pytest

from tests.cli.test_explain import CAST, MS, explain  # noqa: F401

SLEEPING, BLOCKED, STOPPED = 1, 2, 4
READ, CLONE = 0, 56


def listed(*threads, at_ns=0):
    """The recorder's list of threads, each given as (state, call, wait channel, frozen)."""
    lines = "".join(
        rf"{500 + index} {500 + index} {state} {int(frozen)} {call} 0 0 120 {50 + index} 4"
        rf"\x09listed\x09listed\x09{channel}\x0a"
        for index, (state, call, channel, frozen) in enumerate(threads))
    return (f'name thread_states 0 "{at_ns} {at_ns + 1000}"\n'
            f'name thread_states 0 "{lines}" scope=1\n')


QUIET = "0 0 run api\n0 1 run other\n300ms 0 ipi 1\n300ms 1 ipi 0\n"


@pytest.mark.parametrize("at_ns", [0, 299 * MS], ids=["at_the_start", "at_a_snapshot"])
def test_only_a_listed_thread_in_state_d_is_a_finding(explain, at_ns):  # noqa: F811
    stall, = explain(QUIET + listed((SLEEPING, READ, "pipe_read", False),
                                    (BLOCKED, CLONE, "kernel_clone", False),
                                    (STOPPED, READ, "do_freezer_trap", True), at_ns=at_ns))
    assert (stall["tid"], stall["start_ns"], stall["delay_ns"]) == (501, 0, 300 * MS)
    assert (stall["root_cause"]["call"], stall["root_cause"]["wait_channel"]) == (
        "clone", "kernel_clone")


def test_a_listed_thread_can_be_selected(kutap, mktrace):
    trace = mktrace(CAST + QUIET + listed((SLEEPING, READ, "pipe_read", False)))
    wait, = kutap.json_lines("spans", trace, "--comm", "listed")
    assert (wait["dur_ns"], wait["call"], wait["wait_channel"], wait["listed"]) == (
        300 * MS, "read", "pipe_read", True)


def test_one_that_was_frozen_before_the_recording_says_so_when_asked(explain):  # noqa: F811
    stall, = explain(QUIET + listed((STOPPED, READ, "", True)), "--tid", 500)
    assert stall["root_cause"]["cause"] == "stopped" and "frozen" in stall["verdict"]


def test_a_wait_channel_stays_text(kutap, mktrace):
    trace = mktrace(CAST + QUIET + listed((BLOCKED, CLONE, r"\x1b[2Jgone", False)))
    for command in ["explain"], ["spans", "--tid", 500]:
        shown = kutap(*command, trace).stdout
        assert "gone" in shown and "\x1b" not in shown


def test_the_culprit_froze_the_cgroup_and_did_not_thaw_it(explain):  # noqa: F811
    stall, = explain("""
        0 0 run api
        0 1 run hog
        10ms 1 freeze 4
        11ms 0 frozen
        +1us 0 switch idle stopped
        20ms 1 switch other sleeping
        311ms 1 wakeup api 0
        +1us 0 switch api
        end 320ms""")
    root = stall["root_cause"]
    assert (stall["tid"], root["cause"], root["name"]) == (100, "stopped", "hog")
    assert "frozen with its cgroup /web.slice/app by hog/200" in stall["verdict"]


@pytest.mark.parametrize("priority, words", [(-1, "deadline runtime"), (49, "real-time threads")])
def test_a_real_time_thread_that_waits_behind_a_normal_one_is_throttled(
        explain, priority, words):  # noqa: F811
    stall = explain(f"""
        thread urgent 400 priority={priority}
        0 0 run urgent
        10ms 0 switch hog runnable
        60ms 0 switch urgent runnable
        end 70ms""", "--tid", 400)[0]
    held, = (part for part in stall["parts"] if part["delay"])
    assert (held["cause"], held["dur_ns"], held["inferred"]) == ("throttled", 50 * MS, True)
    assert words in held["text"] and "hog" not in stall["verdict"]


@pytest.mark.parametrize("waiters_priority", [98, 120])
def test_a_thread_that_became_real_time_as_it_ran_is_what_held_the_cpu(
        explain, waiters_priority):  # noqa: F811
    stall = explain(f"""
        thread urgent 400 priority={waiters_priority}
        thread backup 500 start=9
        thread raised 500 start=9 name=backup priority=49
        0 0 run urgent
        1ms 0 switch backup sleeping
        10ms 0 wakeup urgent 0
        +0 0 irq_enter 9 eth0
        +1us 0 irq_exit 9 eth0
        60ms 0 run raised
        +0 0 switch urgent sleeping
        end 70ms""", "--tid", 400)[0]
    held = stall["parts"][0]
    assert (held["cause"], held["tid"]) == ("cpu_wait", 500)
    assert held["text"].endswith("behind backup/500 (real-time)")


def test_a_timer_without_a_tracepoint_does_not_blame_the_thread_that_it_lands_on(
        explain):  # noqa: F811
    stall, = explain("""
        0 0 run api
        1ms 0 syscall_enter read 3
        +1us 0 switch hog sleeping
        50ms 0 wakeup api 0 +hrtimer
        +1us 0 switch api runnable
        +1us 0 syscall_exit read 8
        end 52ms""", "--tid", 100)
    assert stall["root_cause"]["cause"] == "timer" and "hog" not in stall["verdict"]
