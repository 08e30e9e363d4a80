# SPDX-License-Identifier: MIT
"""Machines that are out of the ordinary: their CPUs come and go, or their clocks cannot serve."""

import pytest
from traces import BACKGROUND, count_calls, cpu_spans, fenced_window, numbers, own_events, total_ns

S = 1_000_000_000
RECORD = "kutap record --source module"


def x86_only(kernel):
    if kernel.arch != "amd64":
        pytest.skip("this is about x86")


def check_hotplug(guest, share, kutap, rounds):
    caller, toucher = numbers(guest.run(BACKGROUND + f"""
        online=/sys/devices/system/cpu/cpu1/online
        echo 0 >$online
        start t.kutap --source module
        for i in $(seq {rounds}); do echo 1 >$online; echo 0 >$online; done
        echo 1 >$online; sleep 0.5
        taskset 2 work calls 100; taskset 2 work pages 100
        finish""", timeout=900))
    trace = share / "t.kutap"
    assert count_calls(kutap, trace, caller) == [100, 100]
    ends = own_events(kutap, trace, toucher, *fenced_window(kutap, trace, toucher),
                      "--type", "fault_exit")
    assert [(end["cpu"], end.get("estimated")) for end in ends] == [(1, None)] * 100
    spans = cpu_spans(kutap, trace)
    assert sum(span["kind"] == "unrecorded" for span in spans[1]) == rounds + 1
    assert total_ns(spans[0], "unrecorded", "lost") == 0


@pytest.mark.parallel
def test_a_cpu_that_comes_and_goes_is_recorded_while_online(guest, share, kutap):
    check_hotplug(guest, share, kutap, 3)


@pytest.mark.slow
@pytest.mark.parallel
def test_a_cpu_may_come_and_go_100_times(guest, share, kutap):
    check_hotplug(guest, share, kutap, 100)


@pytest.fixture
def sparse_guest(boot, kernel):
    """Four CPUs present of eight possible, and the third offline."""
    x86_only(kernel)
    guest = boot(cpus=4, qemu_args=("-smp", "4,maxcpus=8"), append="tsc=unstable",
                 cpu_model="EPYC")
    guest.run("echo 0 >/sys/devices/system/cpu/cpu2/online")
    return guest


@pytest.mark.slow
def test_sparse_amd_cpus_with_an_unstable_tsc_and_no_pmu(sparse_guest, lacked, share, kutap):
    result = sparse_guest.run(f"""
        {RECORD} --with ipc,llc -o t.kutap -- sh -c 'taskset 8 work calls 100; sleep 0.5'
        modprobe -r kutap""")
    info = kutap.json("info", share / "t.kutap")
    assert (info["cpu_ids"], info["clock"]) == ([0, 1, 3], "monotonic")
    assert info["missing_hooks"] == ["ipc", "llc", *lacked] and "no PMU" in result.stderr
    assert count_calls(kutap, share / "t.kutap", *numbers(result)) == [100, 100]
    sleeps = kutap.json_lines("spans", share / "t.kutap", "--comm", "sleep", "--kind", "wait")
    assert any(span.get("call") == "clock_nanosleep" and span["dur_ns"] > 0.49 * S
               for span in sleeps)
    cpu_spans(kutap, share / "t.kutap")


def test_long_silences_keep_their_length(counting_guest, share, kutap):
    """Both a stamp and KUtrace's 32-bit time step wrap in this time."""
    counting_guest.run(f"""
        sleep 0; {RECORD} --without irq,softirq,idle -o /tmp/t.kutap -- sh -c 'sleep 0.1
            kill -STOP $PPID; sleep 300; kill -CONT $PPID'
        mv /tmp/t.kutap .""", timeout=600)
    waits = kutap.json_lines("spans", share / "t.kutap", "--comm", "sleep", "--kind", "wait")
    assert max(span["dur_ns"] for span in waits) == pytest.approx(300 * S, rel=1e-4)
    idle = kutap.json_lines("spans", share / "t.kutap", "--kind", "idle")
    assert max(span["dur_ns"] for span in idle) > 0.2 * S
