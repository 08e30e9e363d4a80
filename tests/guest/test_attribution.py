# SPDX-License-Identifier: MIT
"""Calls, waits and time that are easily put down to the wrong thing. scenes.c stages them."""

import shutil
from pathlib import Path

import pytest
from traces import BACKGROUND, total_ns

from tools.guest import build_module

MS = 1_000_000
BOX = "/sys/fs/cgroup/box"
SUBJECT = "--comm", "subject"


def record(guest, share, source, command, options=""):
    guest.run(f"""
        mkdir {BOX}
        kutap record --source {source} {options} -o /tmp/t.kutap -- sh -ec '{command}'
        rmdir {BOX}; mv /tmp/t.kutap .""")
    return share / "t.kutap"


def first_finding(kutap, trace):
    return kutap.json("explain", trace)["stalls"][0]


def test_refused_calls_fail_and_sigreturn_does_not(counting_guest, share, kutap, source):
    trace = record(counting_guest, share, source,
                   "scenes refused-calls 5; scenes handled-signals 7")
    stats = kutap.json("stats", trace, *SUBJECT, "--by", "errno,syscall", "--top", 100)
    assert {(row["syscall"], row["name"]): row["count"] for row in stats["errno"]} == {
        ("sync", "EPERM"): 5, ("rt_sigsuspend", "ERESTARTNOHAND"): 7}
    calls = {row["name"]: (row["count"], row["errors"]) for row in stats["syscall"]}
    assert (calls["sync"], calls["rt_sigreturn"]) == ((5, 5), (7, 0))
    for listing in "events", "spans":
        lines = [line for line in kutap.json_lines(listing, trace, *SUBJECT)
                 if line["name"] == "rt_sigreturn" and "result" in line]
        assert [(line["no_result"], line["result"], line.get("errno")) for line in lines] == [
            (True, 0, None)] * 7


def test_a_frozen_thread_is_stopped_by_whoever_froze_it(counting_guest, share, kutap, source):
    trace = record(counting_guest, share, source, "scenes frozen 40")
    stall = first_finding(kutap, trace)
    root = stall["root_cause"]
    assert (stall["comm"], root["cause"], root["name"]) == ("subject", "stopped", "freezer")
    assert root["dur_ns"] == pytest.approx(40 * MS, rel=0.1)
    assert "frozen" in stall["verdict"] and "/box" in stall["verdict"]


def test_time_after_a_move_is_the_new_cgroups(counting_guest, share, kutap, source):
    trace = record(counting_guest, share, source, f"scenes moves-itself 50; cp {BOX}/cpu.stat /tmp")
    usage_us = int(counting_guest.run("cat /tmp/cpu.stat").stdout.split()[1])
    rows = {row["name"]: row for row in kutap.json("stats", trace, "--by", "cgroup")["cgroup"]}
    assert rows["/box"]["total_ns"] == pytest.approx(50 * MS, rel=0.05)
    # The kernel charges a tick at a time.
    assert rows["/box"]["total_ns"] == pytest.approx(usage_us * 1000, abs=5 * MS)


@pytest.mark.slow
@pytest.mark.parallel
def test_a_thread_may_be_moved_while_another_cpu_runs_it(guest, share, kutap, source):
    if guest.kernel.name.endswith("-rt"):
        pytest.skip("the move waits for RCU, whose thread the real-time spinner would starve")
    trace = record(guest, share, source, "scenes moved-by-another 100")
    moved_ns = next(event["time_ns"]
                    for event in kutap.json_lines("events", trace, "--comm", "mover")
                    if event["name"] == "getsid")
    spans = kutap.json_lines("spans", trace, *SUBJECT, "--kind", "user", "--from", f"{moved_ns}ns")
    assert {span["cgroup"] for span in spans} == {"/box"}


def check_bandwidth(kutap, trace, words):
    stall, = [stall for stall in kutap.json("explain", trace)["stalls"]
              if stall["comm"] == "subject"]
    assert stall["root_cause"]["cause"] == "throttled" and words in stall["verdict"]
    assert "bystander" not in stall["verdict"]


def test_a_spent_deadline_budget_is_not_a_bystanders_fault(counting_guest, share, kutap, source):
    check_bandwidth(kutap, record(counting_guest, share, source, "scenes deadline-loop 100"),
                    "deadline")


@pytest.mark.slow
def test_the_real_time_limit_is_not_a_bystanders_fault(counting_guest, share, kutap, source):
    check_bandwidth(kutap, record(counting_guest, share, source, "scenes real-time-loop 2100"),
                    "real-time")


def test_an_io_uring_worker_is_in_no_call(counting_guest, share, kutap, source):
    trace = record(counting_guest, share, source, "scenes uring-worker 4096")
    spans = kutap.json_lines("spans", trace, "--comm", "io[u_]*w*")
    assert total_ns(spans, "kernel") > 0 and total_ns(spans, "user", "syscall") == 0
    longest = max(spans, key=lambda span: span["dur_ns"])
    assert (longest["kind"], longest["name"], longest.get("call")) == ("wait", "work", None)


def check_timers(kutap, trace):
    waits = [span for span in kutap.json_lines("spans", trace, *SUBJECT, "--kind", "wait")
             if span.get("call") in ("clock_nanosleep", "poll", "ppoll") and span["name"] != "cpu"]
    assert [(wait["name"], wait.get("waker_tid")) for wait in waits] == [("timer", None)] * 2


def test_a_timer_is_the_waker_without_the_interrupts_hooks(counting_guest, share, kutap, source):
    hooks = "vector,irq,softirq" if counting_guest.kernel.arch == "amd64" else "irq,softirq"
    # There a thread runs the timers, and only the softirq's hook tells them from its other work.
    if counting_guest.kernel.name.endswith("-rt"):
        hooks = "vector,irq"
    trace = record(counting_guest, share, source, "scenes timed-waits 20", f"--without {hooks}")
    check_timers(kutap, trace)
    kutap("trim", trace, "-o", share / "copy.kutap")
    check_timers(kutap, share / "copy.kutap")


@pytest.mark.slow
def test_a_timer_interrupt_without_a_tracepoint(boot, kernel, share, kutap):
    """Without a local APIC the tick is no local_timer, just as under Hyper-V."""
    if kernel.arch != "amd64":
        pytest.skip("this is about x86")
    shutil.copy(build_module(kernel, Path(__file__).with_name("pretender")), share)
    trace = record(boot(cpus=1, append="nolapic pci=nomsi"), share, "module",
                   "scenes timed-waits 100; insmod pretender.ko; work spin 100",
                   "--with sample --without irq")
    check_timers(kutap, trace)
    events = kutap.json_lines("events", trace, "--type", "irq_enter,sample,steal")
    assert "local_timer" not in {event["name"] for event in events}
    assert sum(event["type"] == "sample" and event["comm"] == "bystander" for event in events) > 5
    assert sum(event.get("steal_ns", 0) for event in events) >= 7 * MS


@pytest.mark.slow
def test_a_new_cpus_first_faults_are_kept_or_counted(guest, share, kutap):
    guest.run(BACKGROUND + """
        echo 0 >/sys/devices/system/cpu/cpu1/online
        start t.kutap --source module
        scenes faults-on-a-new-cpu 500
        finish""")
    trace = share / "t.kutap"
    kept = kutap.json_lines("events", trace, "--cpu", 1, "--type", "fault_enter,fault_exit")
    lost = sum(row["lost_events"] for row in kutap.json("info", trace)["lost_by_class"]
               if row["class"] == "fault")
    assert 2 * 500 <= sum(event.get("comm") == "subject" for event in kept) + lost < 4 * 500
