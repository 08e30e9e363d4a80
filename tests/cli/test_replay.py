# SPDX-License-Identifier: MIT
"""kutap replay. The host may be busy, so a replay's times are only ever given a lower bound."""

import os

import pytest

MS = 1_000_000

# The client works, has the server work, sleeps, and works again.
EXCHANGE = """
thread client 3999998
thread server 3999999
0 0 run client
0 1 run server in=read
0 1 switch idle sleeping
10ms 0 wakeup server 1
10ms 0 switch idle sleeping
12ms 1 switch server
32ms 1 wakeup client 0
32ms 1 switch idle sleeping
33ms 0 switch client
34ms 0 syscall_enter nanosleep 0
34ms 0 switch idle sleeping
63ms 0 irq_enter 236 local_timer +vector
64ms 0 wakeup client 0
64ms 0 irq_exit 236 local_timer +vector
64ms 0 switch client
69ms 0 switch idle dead
end 100ms
"""


def test_the_pattern_is_rebuilt_and_its_order_kept(kutap, mktrace):
    result = kutap.json("replay", mktrace(EXCHANGE), "--repeat", 2)
    assert (result["thread_count"], result["wakeups"], result["sleeps"]) == (2, 2, 1)
    assert result["recorded"] == {"run_ns": 69 * MS, "cpu_ns": 36 * MS, "runqueue_ns": 3 * MS}
    assert len(result["runs"]) == 2
    for run in result["runs"]:
        # Were the two not to wait for each other, it would take 46 ms.
        assert run["run_ns"] >= 65 * MS and run["cpu_ns"] >= 36 * MS
    server, client = result["threads"]
    assert (server["tid"], server["recorded"]["cpu_ns"]) == (3999999, 20 * MS)
    assert server["replayed"]["cpu_ns"] >= 20 * MS and client["replayed"]["cpu_ns"] >= 16 * MS


def test_fewer_cpus_show_as_run_queue_delay(kutap, mktrace):
    if not os.path.exists("/proc/self/schedstat"):
        pytest.skip("this kernel does not count run-queue delay")
    path = mktrace("thread a 1\nthread b 2\n0 0 run a\n0 1 run b\nend 50ms")
    one_cpu = {min(os.sched_getaffinity(0))}
    result = kutap.json("replay", path, "--repeat", 1,
                        preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert result["recorded"]["runqueue_ns"] == 0
    assert result["replayed"]["runqueue_ns"] >= 40 * MS and result["replayed"]["run_ns"] >= 99 * MS


def test_a_waker_that_is_left_out_becomes_a_sleep(kutap, mktrace):
    result = kutap.json("replay", mktrace(EXCHANGE), "--comm", "client", "--repeat", 1)
    assert (result["thread_count"], result["wakeups"], result["sleeps"]) == (1, 0, 2)
    assert result["replayed"]["run_ns"] >= 67 * MS


def test_it_ends_although_wakeups_are_missing_and_recording_paused(kutap, mktrace):
    result = kutap.json("replay", mktrace("""
        thread a 1
        thread b 2
        0 0 run a
        0 1 run b
        1ms 0 switch idle sleeping
        2ms 1 gap
        5ms 1 run b
        6ms 0 switch a
        7ms 0 wakeup b
        8ms 0 stop
        8ms 1 stop
        1h 0 run b
        +1ms 0 wakeup a
        +1ms 0 switch a sleeping
        +1ms 0 switch idle sleeping
    """), "--repeat", 1, timeout=60)
    assert result["recorded"]["run_ns"] == 2011 * MS
    assert result["replayed"]["cpu_ns"] >= result["recorded"]["cpu_ns"] == 11 * MS


def test_a_busy_machine_is_replayed_to_its_end(kutap, mktrace):
    result = kutap.json("replay", mktrace(events=20_000, cpus=4, threads=40), "--repeat", 1)
    assert result["wakeups"] > 100
    assert result["replayed"]["cpu_ns"] >= result["recorded"]["cpu_ns"]


def test_text(kutap, mktrace):
    lines = kutap("replay", mktrace(EXCHANGE), "--repeat", 2).stdout.splitlines()
    assert lines[0] == "Threads: 2. Wakeups between them: 2. Other sleeps: 1."
    assert lines[3].split() == ["recorded", "69.0", "ms", "36.0", "ms", "3.00", "ms"]
    assert [line.split()[0] for line in lines[4:8]] == ["run", "run", "mean", "against"]


def test_nothing_to_replay(kutap, mktrace):
    done = kutap("replay", mktrace("0 0 run idle\nend 1ms"), check=False)
    assert done.returncode == 1 and "nothing to replay" in done.stderr
