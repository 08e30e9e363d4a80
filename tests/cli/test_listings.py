# SPDX-License-Identifier: MIT
"""The keys and columns of `events` and `spans`, and what the selectors pick."""

import pytest

THREADS = """
thread api 100 start=9007199254740993 cgroup=1
thread pool 101 pid=100 process=api cgroup=2
thread db 200 cgroup=3 name=db,main
name cgroup 1 /shop
name cgroup 2 /shop/pool
name cgroup 3 /shopping
"""

PIPE = THREADS + """
0 0 run api
0 2 run pool
0 5 run db
10us 0 syscall_enter read 3
12us 0 switch idle sleeping
20us 2 syscall_enter write 4
21us 2 wakeup api 0
22us 2 syscall_exit write -11
25us 0 switch api
26us 0 syscall_exit read 4096
end 30us
"""

# A line of a script, and what its event must say beside the keys that all have.
EVENTS = [
    ("syscall_enter read 3", dict(name="read", number=0, arg=3)),
    ("syscall_exit read -2", dict(name="read", number=0, result=-2, errno="ENOENT")),
    ("syscall_enter getpid +compat", dict(name="getpid", number=20, compat=True, arg=0)),
    ("syscall_exit getpid 9 +compat", dict(name="getpid", number=20, compat=True, result=9)),
    ("fault_enter +user +write", dict(name="page_fault", trap=14, user=True, write=True)),
    ("fault_exit +major", dict(trap=14, major=True)),
    ("irq_enter 24 eth0", dict(name="eth0", irq=24)),
    ("wakeup db 5", dict(woken_tid=200, woken_comm="db,main", last_cpu=5, by_interrupt=True)),
    ("irq_exit 24 eth0", dict(name="eth0", irq=24)),
    ("irq_enter 236 +vector", dict(name="local_timer", vector=236)),
    ("irq_exit 236 +vector", dict(name="local_timer", vector=236)),
    ("softirq_enter 3", dict(name="NET_RX", softirq=3)),
    ("softirq_exit 3", dict(name="NET_RX", softirq=3)),
    ("migrate db 4000", dict(moved_tid=200, target_cpu=4000)),
    ("fork pool", dict(child_tid=101, child_pid=100)),
    ("rename pool worker", dict(renamed_tid=101, renamed_comm="worker")),
    ("exec", dict(old_tid=100)),
    ("mark get 18446744073709551615", dict(name="get", id="18446744073709551615")),
    ("number depth -5", dict(type="mark", name="depth", value=-5)),
    ("rpc begin 7 Search", dict(name="Search", step="begin", id="7")),
    ("lock contended 8 table", dict(name="table", step="contended", id="8")),
    ("queue out 9 jobs", dict(name="jobs", direction="out", id="9")),
    ("message in 0xbeef 1448", dict(direction="in", hash="0xbeef", bytes=1448)),
    ("packet out 0xf00d", dict(direction="out", hash="0xf00d")),
    ("ipi 3", dict(target_cpu=3)),
    ("frequency 2 3600000", dict(target_cpu=2, khz=3600000)),
    ("sample 0xffffffff81000001", dict(address="0xffffffff81000001")),
    ("futex 0x7f3a5c0012a0 128", dict(address="0x7f3a5c0012a0", operation=128)),
    ("reclaim_enter compaction", dict(name="compaction")),
    ("reclaim_exit compaction", dict(name="compaction")),
    ("throttle 2 3 77", dict(target_cpu=2, target_cgroup="/shopping", runqueue_id="77")),
    ("unthrottle 2 3 77", dict(target_cpu=2, target_cgroup_id="3", runqueue_id="77")),
    ("steal 1500", dict(steal_ns=1500)),
    ("idle_enter 2", dict(idle_state=2)),
    ("idle_exit", {}),
    ("lost nmi 4", dict(name="nmi", count=4)),
    ("exit", {}),
    ("switch db dead", dict(name="db,main", prev_state="dead", next_tid=200, next_priority=120)),
]


@pytest.fixture(scope="module")
def pipe(mktrace):
    return mktrace(PIPE)


def test_each_type_of_event_has_its_keys(kutap, mktrace):
    script = THREADS + "0 1 run api\n" + "".join(f"+1us 1 {line}\n" for line, _ in EVENTS)
    events = kutap.json_lines("events", mktrace(script))
    assert len(events) == len(EVENTS)
    for serial, (event, (line, keys)) in enumerate(zip(events, EVENTS), 1):
        wanted = {"time_ns": serial * 1000, "cpu": 1, "tid": 100, "pid": 100, "comm": "api",
                  "process": "api", "thread_start_ns": "9007199254740993", "cgroup": "/shop",
                  "type": line.split()[0], **keys}
        assert {key: event.get(key) for key in wanted} == wanted
        assert isinstance(event["name"], str)


def test_spans_and_waits_have_their_keys(kutap, pipe):
    spans = sorted(kutap.json_lines("spans", pipe, "--tid", 100), key=lambda s: s["start_ns"])
    assert [(s["start_ns"], s["dur_ns"], s["cpu"], s["kind"], s["name"]) for s in spans] == [
        (0, 10000, 0, "user", "api"),
        (10000, 2000, 0, "syscall", "read"),
        (12000, 9000, None, "wait", "pipe"),
        (21000, 4000, None, "wait", "cpu"),
        (25000, 1000, 0, "syscall", "read"),
        (26000, 4000, 0, "user", "api"),
    ]
    assert spans[0]["estimated"] is False
    assert (spans[1]["arg"], "result" in spans[1], spans[4]["result"]) == (3, False, 4096)
    wanted = dict(call="read", waker_tid=101, waker_comm="pool", waker_in="write", waker_cpu=2)
    assert wanted.items() <= spans[2].items()


def test_a_span_has_its_rpc_and_counters(kutap, mktrace):
    trace = mktrace(THREADS + """
        0 0 run api
        1us 0 rpc begin 18446744073709551615 Search
        2us 0 syscall_enter read
        9us 0 counts 1500 12
        9us 0 syscall_exit read""")
    [span] = kutap.json_lines("spans", trace, "--kind", "syscall")
    assert (span["rpc_id"], span["ipc_milli"], span["llc_misses"]) == (str(2**64 - 1), 1500, 12)


def test_text_is_aligned(kutap, pipe):
    assert kutap("events", pipe, "--cpu", 2, "--type", "syscall_exit").stdout == (
        "          TIME  CPU     TID THREAD           TYPE          NAME               DETAILS\n"
        "   0.000022000    2     101 pool             syscall_exit  write              "
        "result=-11 errno=EAGAIN\n")
    assert kutap("spans", pipe, "--cpu", 5).stdout.split("\n")[1] == (
        "   0.000000000    0.000030000    5     200 db,main          user       db,main")


@pytest.mark.parametrize("selectors, tids", [
    ("--cpu 2", {101}),
    ("--cpu 1-4,5", {101, 200}),
    ("--cpu 0 --cpu 5", {100, 200}),
    ("--tid 100,200", {100, 200}),
    ("--pid 100", {100, 101}),
    ("--comm api", {100, 101}),
    ("--comm p*", {101}),
    (r"--comm db\,main,pool", {101, 200}),
    ("--cgroup /shop", {100, 101}),
    ("--cgroup /shop/", {100, 101}),
    ("--cgroup /", {100, 101, 200}),
    ("--tid 200 --cgroup /shop/pool", {101, 200}),
    ("--pid 100 --cpu 2", {101}),
    ("--min-duration 20us", {101, 200}),
    ("--from 13us --to 19us", {101, 200}),
])
def test_selectors(kutap, pipe, selectors, tids):
    spans = kutap.json_lines("spans", pipe, "--kind", "user", *selectors.split())
    assert {span["tid"] for span in spans} == tids


@pytest.mark.parametrize("start", ["20us", "20µs", "0.00002", "-10us", "22:13:20.00002"])
def test_a_window_clips_spans_and_may_overhang_the_end(kutap, pipe, start):
    [span] = kutap.json_lines("spans", pipe, "--cpu", 5, "--from", start, "--to", "1s")
    assert (span["start_ns"], span["dur_ns"]) == (20000, 10000)


def test_a_window_to_the_end_keeps_the_last_event(kutap, mktrace):
    trace = mktrace("0 0 mark first\n5us 0 mark last")
    assert [e["name"] for e in kutap.json_lines("events", trace, "--from", "1us")] == ["last"]


def test_a_wakeup_is_selected_by_the_woken_thread_too(kutap, pipe):
    [event] = kutap.json_lines("events", pipe, "--tid", 100, "--type", "wakeup")
    assert (event["tid"], event["woken_tid"]) == (101, 100)


def test_an_empty_result_is_mentioned_but_is_no_failure(kutap, pipe):
    done = kutap("events", pipe, "--tid", 100, "--type", "steal")
    assert done.stdout == ""
    assert "no such events" in done.stderr


def test_large_clashing_and_reused_ids_stay_distinct_threads(kutap, mktrace):
    trace = mktrace(f"""
        thread large 4194303
        thread clash {4194303 - 65536}
        thread reused 4194303
        0 0 run large
        1us 0 switch clash
        2us 0 switch large
        3us 0 switch reused dead
        end 4us""")
    spans = kutap.json_lines("spans", trace, "--cpu", 0)
    assert [(s["tid"], s["comm"], s["thread_start_ns"]) for s in spans] == [
        (4194303, "large", "1"), (4128767, "clash", "2"), (4194303, "large", "1"),
        (4194303, "reused", "3")]
    assert kutap.json("info", trace)["threads"] == 3
    assert {s["comm"] for s in kutap.json_lines("spans", trace, "--tid", 4128767)} == {"clash"}


def test_sockets_and_resources(kutap, mktrace):
    trace = mktrace("""
        tcp served [::1]:80 [2001:db8::1]:5000 +accepted netns=4
        unix near 5 6 path=@db peer_pid=7 +connected
        file log "/a b\\x1b" inode=12 device=259:3
        1us 0 socket arrive served 100 4000000000
        2us 0 socket write near
        3us 0 resource log
        name device 0x800010 sdb
        name cgroup 7 /batch
        3us 0 block_queue 0x800010 100 8 +write
        3us 0 dirty 0x800010 64
        3us 0 memory_high 7 swap_high
        3us 0 kernel_lock rwsem 0x12 namespace_sem
        3us 0 signal 200 19
        end 4us""")
    events = kutap.json_lines("events", trace)
    for event, wanted in zip(events, [
        dict(type="socket", name="", step="arrive", bytes=100, sequence=4000000000, family="tcp6",
             local="[::1]:80", peer="[2001:db8::1]:5000", network_namespace=4, accepted=True),
        dict(type="socket", name="@db", step="write", bytes=None, family="unix", socket_id="5",
             peer_socket_id="6", peer_pid=7, connected=True),
        dict(type="resource", name="/a b\\x1b", kind="file", inode="12", device="259:3"),
        dict(device="8:16", device_name="sdb", sector="100", sectors=8, write=True),
        dict(type="dirty", device_name="sdb", kib=64),
        dict(limit="memory.swap.high", target_cgroup="/batch", target_cgroup_id="7"),
        dict(name="namespace_sem", lock_type="rwsem", hash="0x12"),
        dict(signal=19, target_pid=200),
    ], strict=True):
        assert {key: event.get(key) for key in wanted} == wanted
    assert ("step=arrive bytes=100 sequence=4000000000 local=[::1]:80 peer=[2001:db8::1]:5000 "
            "accepted") in kutap("events", trace).stdout
