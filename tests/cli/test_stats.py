# SPDX-License-Identifier: MIT
"""kutap stats on made-up traces, whose every nanosecond is known."""

import pytest

US, MS = 1000, 1_000_000

SCRIPT = """
name cgroup 2 /web.slice
name cgroup 4 /web.slice/app
name quota 2 "10000 100000"
name symbol 0x10 copy_page
name symbol 0x20 parse scope=100
thread api 100 cgroup=4
thread worker 101 pid=100 process=api cgroup=4
thread cron 200
0 0 run api
0 1 run cron
1ms 0 mark job 1
1ms 0 syscall_enter read 3
2ms 0 softirq_enter 3
3ms 0 irq_enter 9 eth0
4ms 0 irq_exit 9 eth0
5ms 0 softirq_exit 3
6ms 0 switch idle sleeping
7ms 1 sample 0x10
7ms 1 sample 0x10
8ms 1 rpc begin 5 Get
10ms 1 wakeup api 0
11ms 1 wakeup worker 1
12ms 0 switch api
13ms 0 syscall_exit read 1
13ms 0 sample 0x20 +user
14ms 0 syscall_enter read 3
14ms 1 switch worker sleeping
15ms 0 syscall_exit read -11
15ms 1 fault_enter +user
16ms 0 steal 500000
17ms 1 fault_exit +major
17ms 1 rpc end 5
18ms 1 mark /job 1
18ms 0 throttle 0 2 7
18ms 0 throttle 0 4 8
19ms 0 unthrottle 0 4 8
19ms 0 unthrottle 0 2 7
19ms 1 gap
end 20ms
"""


@pytest.fixture(scope="module")
def trace(mktrace):
    return mktrace(SCRIPT)


@pytest.fixture(scope="module")
def tables(kutap, trace):
    return kutap.json("stats", trace)


def pick(rows, *keys):
    """Those members of each row, with times in milliseconds."""
    return [tuple(row[key] / MS if key.endswith("_ns") else row[key] for key in keys)
            for row in rows]


def test_each_cpus_time_is_all_there(tables):
    first, second = tables["cpu"]
    assert {kind: dur_ns / MS for kind, dur_ns in second["kind_ns"].items() if dur_ns} == {
        "user": 7, "syscall": 4, "irq": 1, "softirq": 2, "idle": 6}
    assert (first["kind_ns"]["lost"], sum(first["kind_ns"].values())) == (MS, 20 * MS)
    assert pick(tables["cpu"], "cpu", "total_ns", "count", "runqueue_ns", "steal_ns") == [
        (1, 19, 2, 3, 0), (0, 14, 2, 2, 0.5)]


def test_threads_processes_and_cgroups_leave_interrupts_out(tables):
    assert pick(tables["thread"], "tid", "total_ns", "count", "max_ns", "max_start_ns") == [
        (200, 14, 1, 14, 0), (100, 11, 2, 8, 12), (101, 5, 1, 5, 14)]
    assert pick(tables["process"], "name", "pid", "total_ns", "runqueue_ns") == [
        ("api", 100, 16, 5), ("cron", 200, 14, 0)]
    assert pick(tables["cgroup"], "name", "total_ns", "throttled_ns") == [
        ("/web.slice/app", 16, 0), ("/web.slice", 0, 1)]


def test_run_queue_delay(tables):
    assert pick(tables["runqueue"], "tid", "count", "total_ns", "max_start_ns") == [
        (101, 1, 3, 11), (100, 1, 2, 10)]


def test_a_call_lasts_from_entry_to_return(tables):
    assert pick(tables["syscall"], "name", "count", "errors", "total_ns", "cpu_ns", "p50_ns",
                "p99_ns", "max_start_ns", "max_tid") == [("read", 2, 1, 13, 4, 1, 12, 1, 100)]
    assert pick(tables["errno"], "syscall", "name", "number", "count") == [
        ("read", "EAGAIN", 11, 1)]
    assert pick(tables["fault"], "name", "count", "total_ns") == [("major", 1, 2)]


def test_nested_interrupts_are_charged_once(tables):
    assert pick(tables["interrupt"], "name", "kind", "number", "count", "total_ns") == [
        ("NET_RX", "softirq", 3, 1, 2), ("eth0", "irq", 9, 1, 1)]


def test_marks_rpcs_and_samples(tables):
    assert pick(tables["mark"], "name", "count", "total_ns", "max_tid") == [("job", 1, 17, 101)]
    assert pick(tables["rpc"], "name", "count", "total_ns") == [("Get", 1, 9)]
    assert pick(tables["symbol"], "name", "where", "count") == [
        ("copy_page", "kernel", 2), ("parse", "api", 1)]


def test_marks_pair_on_their_own_thread_first(kutap, mktrace):
    rows = kutap.json("stats", mktrace("""
        thread a 1
        thread b 2
        0 0 run a
        0 1 run b
        1ms 0 mark job
        2ms 1 mark job
        3ms 0 mark job 7
        4ms 0 mark /job
        4ms 0 mark /stray
        4ms 0 number job 3
        9ms 1 mark /job
    """))["mark"]
    assert pick(rows, "name", "count", "p50_ns", "max_ns") == [("job", 2, 3, 7)]


def test_a_reused_process_id_is_two_rows(kutap, mktrace):
    rows = kutap.json("stats", mktrace("""
        thread old 5
        thread new 5
        0 0 run old
        1ms 0 switch new dead
        end 3ms
    """))["process"]
    assert pick(rows, "name", "total_ns") == [("new", 2), ("old", 1)]


def test_selectors_narrow_every_table(kutap, trace):
    worker = kutap.json("stats", trace, "--tid", 101)
    assert pick(worker["thread"], "tid") == [(101,)]
    assert (worker["syscall"], worker["interrupt"], len(worker["mark"])) == ([], [], 1)
    assert pick(kutap.json("stats", trace, "--cpu", 0)["runqueue"], "tid") == [(100,)]
    window = kutap.json("stats", trace, "--from", "8ms", "--to", "11ms")
    assert pick(window["syscall"], "name", "total_ns") == [("read", 3)]
    assert [sum(row["kind_ns"].values()) for row in window["cpu"]] == [3 * MS] * 2


def test_by_top_and_sort(kutap, trace):
    result = kutap.json("stats", trace, "--by", "thread,rpc", "--top", 1, "--sort", "count")
    assert result.keys() == {"start_ns", "dur_ns", "thread", "rpc"}
    assert pick(result["thread"], "tid") == [(100,)]
    done = kutap("stats", trace, "--by", "sycall", check=False)
    assert done.returncode == 2 and "syscall" in done.stderr


def test_text(kutap, trace):
    assert kutap("stats", trace).stdout.splitlines()[:3] == [
        "20.0 ms on 2 CPUs, 82% busy; CPU 1 is 95% busy; 1.2% stolen by the hypervisor; "
        "2.5% lost or unrecorded",
        "  user 60%, system calls 10%, faults 5.0%, irqs 2.5%, softirqs 5.0%",
        "  /web.slice was throttled for 1.00 ms"]
    assert kutap("stats", trace, "--by", "errno").stdout == (
        "FAILED CALL       COUNT    TOTAL      P50      P99      MAX          AT     TID\n"
        "read: EAGAIN          1  1.00 ms  1.00 ms  1.00 ms  1.00 ms   0.014000s     100\n")
    assert kutap("stats", trace, "--by", "errno", "--tid", 200).stdout == (
        "FAILED CALL: no system call failed.\n")


def test_histograms(kutap, trace):
    row, = kutap.json("stats", trace, "--by", "syscall", "--histogram")["syscall"]
    assert row["histogram"] == [{"from_ns": 2**19, "to_ns": 2**20, "count": 1},
                                {"from_ns": 2**23, "to_ns": 2**24, "count": 1}]
    lines = kutap("stats", trace, "--by", "syscall", "--histogram").stdout.splitlines()
    assert lines[2:4] == ["     524 µs to 1.05 ms           1 " + "#" * 40,
                          "    1.05 ms to 2.10 ms           0"]


def test_the_default_fits_a_screen(kutap, mktrace):
    lines = kutap("stats", mktrace(events=50_000, cpus=512, threads=5000)).stdout.splitlines()
    assert 20 < len(lines) <= 40
    assert max(map(len, lines)) <= 110


def test_an_empty_trace(kutap, mktrace):
    assert kutap.json("stats", mktrace("end 1ms"))["cpu"] == []
    assert kutap.json("explain", mktrace("end 1ms"))["stalls"] == []


def test_counts_agree_with_upstreams_on_its_sample(kutap, samples):
    result = kutap.json("stats", samples / "desktop-2025.trace")
    counts = dict(pick(result["syscall"], "name", "count"))
    assert [counts[name] for name in ("read", "close", "openat", "futex", "poll")] == [
        3949, 3185, 3110, 1730, 1308]
    assert pick(result["fault"], "name", "count") == [("minor", 1237)]


def test_a_failure_counts_even_if_the_calls_entry_is_not_in_the_trace(kutap, mktrace):
    stats = kutap.json("stats", "--by", "errno,syscall", mktrace("""
        thread a 10
        0 0 run a in=read
        1ms 0 syscall_exit read -4
        2ms 0 syscall_exit write -1
        end 3ms"""))
    assert {(row["syscall"], row["number"], row["count"]) for row in stats["errno"]} == {
        ("read", 4, 1), ("write", 1, 1)}
    assert [(row["name"], row["count"], row["errors"]) for row in stats["syscall"]] == [
        ("write", 1, 1)]
