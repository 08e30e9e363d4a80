# SPDX-License-Identifier: MIT
"""What sleeps were for, and who was in their way, from traces whose answer is known."""

import csv
import io
import random

import pytest

DISK, MAPPED = 8 << 20, 253 << 20
MACHINE = f"""
    thread db 100
    thread peer 101 pid=100
    thread flood 200
    thread jbd2 300 name=jbd2/sda-8 +kernel
    thread flusher 301 name=kworker/u4:0 +kernel
    name device {DISK} sda
    name cgroup 7 /tight
    file log /var/log device=8:0
    0 0 run db
    0 1 run flood
"""


@pytest.fixture
def waits(kutap, mktrace):
    """The given columns of one thread's sleeps."""

    def read(script, keys, tid=100):
        table = kutap("export", mktrace(MACHINE + script), "--format", "waits-csv", "-o", "-")
        return [" ".join(row[key] or "-" for key in keys.split())
                for row in csv.DictReader(io.StringIO(table.stdout)) if row["tid"] == str(tid)]

    return read


def others_io(count, done_us, submitter="flood"):
    """Requests that are in the device from the start, and complete together."""
    return f"1us 1 run {submitter}\n" + "".join(f"""
        2us 1 block_queue {DISK} {9000 + 8 * i} 8 +write
        3us 1 block_issue {DISK} {9000 + 8 * i} 8
        {done_us}us 1 block_complete {DISK} {9000 + 8 * i} 8""" for i in range(count))


def sync(issue_us, thread="db", cpu=0):
    """Sleeps from 1 ms to 11 ms for one write."""
    return f"""
        999us {cpu} block_queue {DISK} 64 8 +write
        1ms {cpu} switch idle io
        {issue_us}us {cpu} block_issue {DISK} 64 8
        11ms {cpu} irq_enter 9 disk
        11ms {cpu} block_complete {DISK} 64 8
        11ms {cpu} wakeup {thread}
        11ms {cpu} irq_exit 9 disk
        11ms {cpu} switch {thread}
    """


IN_FSYNC = """
    10us 0 syscall_enter fsync 3
    12ms 0 resource log
    12ms 0 syscall_exit fsync 0
"""
DISK_KEYS = "detail resource disk queued_ns blocker_pid"


@pytest.mark.parametrize("others, issue_us, blocker", [
    (0, 1000, "-"),
    (20, 1000, "-"),  # They share a slow device, which takes as long as ever.
    (1, 8000, "-"),
    (20, 8000, "200"),
])
def test_only_a_full_queue_has_a_blocker(waits, others, issue_us, blocker):
    script = IN_FSYNC + others_io(others, 7999) + sync(issue_us)
    assert waits(script, DISK_KEYS) == [
        f"block_io /var/log sda {(issue_us - 1000) * 1000} {blocker}"]


def test_a_backlog_in_the_device_has_a_blocker_if_the_device_can_be_fast(waits):
    fast = f"""
        500us 1 block_queue {DISK} 0 8 +write
        500us 1 block_issue {DISK} 0 8
        600us 1 block_complete {DISK} 0 8"""
    assert waits(others_io(20, 9000) + fast + sync(1000), DISK_KEYS) == ["block_io sda sda 0 200"]


@pytest.mark.parametrize("dirtier, blocker", [("flood", "200"), ("peer", "-"), (None, "-")])
def test_writeback_is_the_dirtiers_or_nobodys(waits, dirtier, blocker):
    dirtying = f"100ns 1 run {dirtier}\n200ns 1 dirty {DISK} 4096\n" if dirtier else ""
    script = dirtying + others_io(20, 7999, "flusher") + sync(8000)
    assert waits(script, "blocker_pid") == [blocker]


@pytest.mark.parametrize("submitter, blocker", [("flood", "200"), ("peer", "-")])
def test_a_commit_has_the_journal_threads_queue_and_blocker(waits, submitter, blocker):
    script = IN_FSYNC + others_io(20, 7999, submitter) + "\n900us 0 switch jbd2 blocked"
    script += sync(8000, "jbd2") + "11100us 0 wakeup db\n11200us 0 switch db sleeping"
    assert waits(script, DISK_KEYS) == [f"journal /var/log sda 7000000 {blocker}"]


def test_lost_events_leave_no_request_in_the_queue(waits):
    script = f"5us 0 block_queue {DISK} 512 8\n6us 1 gap\n7us 1 run flood\n" + """
        1ms 0 switch idle io
        9ms 0 wakeup db +irq
        9ms 0 switch db"""
    assert waits(script, DISK_KEYS) == ["- - - - -"]


@pytest.mark.parametrize("seed", range(8))
def test_queue_time_ends_at_the_first_issue_however_io_is_split_and_merged(waits, seed):
    chance = random.Random(seed)

    def pieces():
        cuts = [0, *sorted(chance.sample(range(8, 256, 8), chance.randrange(6))), 256]
        found = [f"{first + 1000} {end - first}" for first, end in zip(cuts, cuts[1:])]
        return chance.sample(found, len(found))

    script, expected = "", []
    for start_us in range(1000, 9000, 2000):
        queued_us = chance.randrange(900)
        script += "".join(f"{start_us}us 0 block_queue {DISK} {io}\n" for io in pieces())
        script += f"{start_us}us 0 switch idle io\n"
        for at, (step, time_us) in enumerate((("issue", queued_us), ("complete", 1000))):
            script += "".join(f"{start_us + time_us + i * (1 - at)}us 0 block_{step} {DISK} {io}\n"
                              for i, io in enumerate(pieces()))
        script += f"{start_us + 1000}us 0 wakeup db +irq\n{start_us + 1000}us 0 switch db\n"
        expected.append(f"sda {queued_us * 1000}")
    assert waits(script, "disk queued_ns") == expected


def test_a_device_without_a_queue_has_no_queue_time(waits):
    assert waits(f"""
        1ms 0 block_queue {MAPPED} 0 64
        1ms 0 switch idle io
        5ms 1 block_complete {MAPPED} 56 8
        5ms 1 wakeup db
        +1us 0 switch db""", DISK_KEYS) == ["block_io 253:0 253:0 0 -"]


@pytest.mark.parametrize("end", ["9ms 0 wakeup db +hrtimer", "9ms 0 switch db", "end 9ms"])
def test_memory_high_is_a_wait_for_memory_however_it_ends(waits, end):
    script = f"1ms 0 memory_high 7 high\n1ms 0 switch idle blocked\n{end}"
    assert waits(script, "reason detail resource cgroup_limit") == [
        "memory memory_high /tight memory.high"]


def test_a_cause_outlasts_a_preemption_but_not_its_sleep(waits):
    assert waits(f"""
        1ms 0 dirty_throttle {DISK}
        1ms 0 switch peer runnable
        2ms 0 switch db sleeping
        2ms 0 switch idle io
        3ms 0 wakeup db +hrtimer
        3ms 0 switch db
        4ms 0 kernel_lock rwsem 0xabc
        4ms 0 switch idle blocked
        5ms 1 wakeup db
        +1us 0 switch db
        6ms 0 switch idle blocked
        end 7ms""", "detail resource") == ["dirty_pages sda", "kernel_lock rwsem 00000abc", "- -"]


def test_a_signal_accounts_for_one_stop_of_each_thread(waits):
    script = """
        1ms 1 signal 100 19
        2ms 0 switch peer stopped
        3ms 0 switch idle stopped
        4ms 1 wakeup db
        +1us 0 switch db
        5ms 0 switch idle stopped
        end 6ms"""
    assert waits(script, "reason blocker_pid") == ["stopped 200", "stopped -"]
    assert waits(script, "reason blocker_pid", 101) == ["stopped 200"]


def test_a_poll_is_on_the_socket_that_woke_it(waits):
    def poll(at_ms, write, arrival):
        return f"""
            {at_ms}ms 0 syscall_enter epoll_wait 5
            +1us 0 switch idle sleeping
            {at_ms + 2}ms 1 syscall_enter write 3
            +1us 1 socket write {write}
            {arrival}
            +1us 1 wakeup db
            +1us 1 syscall_exit write 1
            +1us 0 switch db
            +1us 0 syscall_exit epoll_wait 1"""

    script = """
        tcp server 127.0.0.1:80 127.0.0.1:5000 +accepted
        tcp client 127.0.0.1:5000 127.0.0.1:80 +connected
        tcp remote 10.0.0.1:80 10.0.0.2:6000 +accepted
        unix local 1 2 path=/run/db +connected"""
    script += poll(1, "client", "+1us 1 softirq_enter 3\n+1us 1 socket arrive server")
    script += poll(4, "client", "+1us 1 softirq_enter 3\n+1us 1 socket arrive remote")
    script += poll(7, "local", "") + poll(10, "client", "+1us 1 softirq_enter 3")
    assert waits(script, "resource peer_pid") == [
        "127.0.0.1:80 <- 127.0.0.1:5000 200", "10.0.0.1:80 <- 10.0.0.2:6000 -",
        "unix:/run/db 200", "- -"]


def test_stats_by_wait_and_by_resource(kutap, mktrace):
    trace = mktrace(MACHINE + IN_FSYNC + sync(8000))
    stats = kutap.json("stats", trace, "--by", "wait,resource", "--tid", 100)
    assert [(row["name"], row["detail"]) for row in stats["wait"]] == [("disk", "block_io")]
    assert [(row["kind"], row["name"], row["queued_ns"], row["device_ns"])
            for row in stats["resource"]] == [("file", "/var/log", 7000000, 3000000),
                                              ("device", "sda", 7000000, 3000000)]
    assert not kutap.json("stats", trace, "--by", "resource", "--tid", 200)["resource"]
    text = kutap("stats", trace, "--by", "wait,resource").stdout
    assert "disk: block_io" in text and "file /var/log (sda)" in text


def test_writeback_does_not_shift_the_blame_for_throttling(waits):
    script = f"""
        1us 1 dirty {DISK} 4096
        2us 1 run flusher
        3us 1 block_queue {DISK} 0 8192 +write
        4us 0 dirty {DISK} 256
        5us 0 dirty_throttle {DISK}
        5us 0 switch idle io
        end 1ms"""
    assert waits(script, "detail blocker_pid") == ["dirty_pages 200"]
