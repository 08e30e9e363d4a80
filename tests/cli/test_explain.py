# SPDX-License-Identifier: MIT
"""kutap explain on made-up traces, whose every nanosecond is known."""

import os
import shlex

import pytest

US, MS = 1000, 1_000_000

# Without the wakeup hook, a thread that first shows by a switch was not necessarily waiting.
CAST = """
fact hooks switch,syscall,fault,softirq
name cgroup 1 /
name cgroup 2 /web.slice
name cgroup 3 /batch.slice
name cgroup 4 /web.slice/app
thread api 100 cgroup=4
thread sibling 101 pid=100 process=api cgroup=4
thread hog 200 cgroup=3
thread other 300 cgroup=1
"""
QUOTA = 'name quota 2 "10000 100000"\n'


@pytest.fixture
def explain(kutap, mktrace):
    """The stalls of a script or a file, having checked that everything in them adds up."""

    def run(trace, *options):
        path = mktrace(CAST + trace) if isinstance(trace, str) else trace
        stalls = kutap.json("explain", path, *options)["stalls"]
        for stall in stalls:
            assert sum(part["dur_ns"] for part in stall["parts"]) == stall["dur_ns"]
            for part in stall["parts"]:
                assert sum(root["dur_ns"] for root in part.get("roots", [part])) == part["dur_ns"]
        return stalls

    return run


def amounts(parts):
    """Milliseconds by "cause name", with a ~ after what is inferred."""
    found = {}
    for part in parts:
        key = " ".join(filter(None, [part.get("thread_name"), part["cause"], part.get("name")]))
        key += "~" * part["inferred"]
        found[key] = found.get(key, 0) + part["dur_ns"]
    return {key: dur_ns / MS for key, dur_ns in found.items()}


@pytest.fixture
def parts_of_api(explain):
    return lambda script, *options: amounts(explain(script, "--tid", 100, *options)[0]["parts"])


NEIGHBOURS = """
    0 0 run api
    0 1 run other
    10ms 0 switch hog runnable
    20ms 0 irq_enter 9 eth0
    21ms 0 irq_exit 9 eth0
    30ms 0 switch sibling sleeping
    34ms 1 migrate api 1
    40ms 1 switch api sleeping
    end 50ms
"""


def test_a_wait_is_put_down_to_all_who_held_its_cpus(explain):
    stall, = explain(NEIGHBOURS, "--tid", 100)
    assert (stall["tid"], stall["start_ns"], stall["dur_ns"]) == (100, 0, 50 * MS)
    assert stall["delay_ns"] == 30 * MS
    assert amounts(stall["parts"]) == {"running": 20, "cpu_wait hog": 19, "cpu_wait other": 6,
                                       "cpu_wait sibling": 4, "cpu_wait eth0": 1}
    hog = stall["root_cause"]
    assert (hog["tid"], hog["cgroup"], hog["cpu"], hog["count"]) == (200, "/batch.slice", 0, 1)


def test_the_text_names_the_culprit_and_its_command_draws(kutap, mktrace, tmp_path):
    path = mktrace(CAST + NEIGHBOURS).rename(tmp_path / "it's here.kutap")
    lines = kutap("explain", path, "--top", 1).stdout.splitlines()
    assert lines[2:5] == ["1. api/100 was held up for 30.0 ms",
                          "   From 0.010000s (22:13:20.010), in /web.slice/app.",
                          "   For 30.0 ms it was waiting for a CPU. The largest share: for 19.0 ms "
                          "it was waiting for CPU 0"]
    assert "     4.00 ms   13%  waiting for CPU 0 behind sibling/101 (same cgroup)" in lines
    command = shlex.split(next(line for line in lines if "kutap render" in line))
    assert command[:3] == ["kutap", "render", str(path)]
    assert command[command.index("--focus") + 1].startswith("100,200")
    kutap(*command[1:], cwd=tmp_path, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert (tmp_path / "stall.png").read_bytes().startswith(b"\x89PNG")


def test_a_window_cuts_parts_but_keeps_their_causes(parts_of_api):
    assert parts_of_api(NEIGHBOURS, "--from", "25ms", "--to", "32ms") == {
        "cpu_wait hog": 5, "cpu_wait sibling": 2}


THROTTLED = """
    0 0 run api
    0 1 run idle
    10ms 0 {throttle}
    10ms 0 switch {meanwhile} runnable
    100ms 1 {unthrottle}
    100ms 0 switch other runnable
    103ms 0 switch api sleeping
    end 104ms
"""


def throttled(cgroup=2, meanwhile="idle"):
    return THROTTLED.format(throttle=f"throttle 0 {cgroup} 77", meanwhile=meanwhile,
                            unthrottle=f"unthrottle 0 {cgroup} 77")


def unrecorded_throttling(meanwhile="idle"):
    return THROTTLED.format(throttle="ipi 1", unthrottle="ipi 0", meanwhile=meanwhile)


@pytest.mark.parametrize("meanwhile", ["idle", "hog"])
def test_throttling_is_told_from_the_wait_after_it(parts_of_api, meanwhile):
    assert parts_of_api(QUOTA + throttled(meanwhile=meanwhile)) == {
        "running": 11, "throttled /web.slice": 90, "cpu_wait other": 3}


def test_throttling_says_who_spent_the_quota(explain):
    part = explain(QUOTA + throttled())[0]["parts"][0]
    assert part["text"] == "throttled by the quota of /web.slice, 10.0 ms in every 100 ms"
    assert part["note"] == ("the quota was gone 10.0 ms into the period; api used 100% of it; "
                            "2 CPUs stood idle meanwhile")


@pytest.mark.parametrize("inner_quota", ["", 'name quota 4 "50000 100000"\n'])
def test_the_owner_of_the_quota_is_named_and_not_a_cgroup_below(parts_of_api, inner_quota):
    script = "100ms 1 unthrottle 0 4 78\n" + throttled() + "10ms 0 throttle 0 4 78\n"
    assert parts_of_api(QUOTA + inner_quota + script)["throttled /web.slice"] == 90


def test_an_unnamed_cgroup_below_changes_nothing(parts_of_api):
    script = "99ms 1 unthrottle 0 55 78\n10ms 0 throttle 0 2 77\n10ms 0 throttle 0 55 78\n"
    assert parts_of_api(QUOTA + script + throttled())["throttled /web.slice"] == 90


def test_a_quota_needs_no_name_to_clear_the_neighbour(explain):
    script = throttled(cgroup=55, meanwhile="hog").replace("api", "job")
    part = explain("thread job 400 cgroup=55\n" + script)[0]["parts"][0]
    assert (part["dur_ns"], part["inferred"]) == (90 * MS, False)
    assert part["text"] == "throttled by the quota of its cgroup, or of one above it"


@pytest.mark.parametrize("ids", [(3 << 40 | 2, 5 << 40 | 2), (5 << 40 | 2, 3 << 40 | 2)])
def test_a_v1_quota_covers_its_path_in_other_hierarchies(explain, ids):
    """The quota's inode is that of the unrelated v2 cgroup /web.slice."""
    cpu, pids = ids
    script = (f'name cgroup {cpu} /jobs\nname quota {cpu} "10000 100000"\n'
              f"name cgroup {pids} /jobs\nname cgroup {pids + 1} /jobs/one\n"
              f"thread job 400 cgroup={pids + 1}\n")
    script += throttled(cpu, "hog").replace("api", "job")
    part = explain(script, "--cgroup", "/sys/fs/cgroup/cpu/jobs")[0]["parts"][0]
    assert (part["cause"], part["dur_ns"], part["name"]) == ("throttled", 90 * MS, "/jobs")
    assert part["resource"]["limit"] == "cpu.cfs_quota_us"


def test_another_cgroups_throttling_is_not_this_threads(parts_of_api):
    script = 'name quota 3 "10000 100000"\n' + QUOTA + throttled(cgroup=3, meanwhile="sibling")
    assert parts_of_api(script)["cpu_wait sibling"] == 90


def test_throttling_is_inferred_where_it_was_not_fully_recorded(parts_of_api):
    spent = 'name cgroup_stat 2 "throttled_usec {}" scope={}\n'
    counted = spent.format(0, 0) + spent.format(90000, 1)
    assert parts_of_api(QUOTA + throttled(cgroup=0))["throttled /web.slice~"] == 90
    assert parts_of_api(QUOTA + unrecorded_throttling())["throttled /web.slice~"] == 90
    assert parts_of_api(unrecorded_throttling())["throttled~"] == 90
    busy = parts_of_api(QUOTA + counted + unrecorded_throttling("hog"))
    assert busy["throttled /web.slice~"] == 93


@pytest.mark.parametrize("facts", [
    "", QUOTA, QUOTA + "fact hooks switch,syscall,wakeup,throttle\n",
    'name quota 2 "90000 100000"\nname cgroup_stat 2 "throttled_usec 0"\n'
    'name cgroup_stat 2 "throttled_usec 5000" scope=1\n'])
def test_sharing_a_cpu_is_never_called_throttling(parts_of_api, facts):
    assert parts_of_api(facts + unrecorded_throttling("hog")) == {
        "running": 11, "cpu_wait hog": 90, "cpu_wait other": 3}


def test_a_cpu_that_is_slow_to_wake_is_not_throttling(parts_of_api):
    assert parts_of_api("""
        0 0 run idle
        0 1 run other
        0 1 wakeup api 0
        5ms 0 switch api
    """) == {"cpu_wait idle": 5}


def test_nested_interrupts_are_charged_once_and_counted(explain):
    stall, = explain("0 0 run api\n" + """
        +1ms 0 softirq_enter 3
        +2ms 0 irq_enter 141 eth0-rx-2
        +1ms 0 irq_exit 141 eth0-rx-2
        +2ms 0 softirq_exit 3
    """ * 3)
    assert amounts(stall["parts"]) == {"softirq NET_RX": 12, "irq eth0-rx-2": 3, "running": 2}
    assert [(part["count"], part["longest_ns"]) for part in stall["parts"][:2]] == [
        (3, 4 * MS), (3, MS)]


def test_a_wakeup_by_an_interrupt_is_not_the_interrupted_threads(explain):
    stall, = explain("""
        0 0 run api in=recvfrom
        0 1 run hog
        1ms 0 switch idle sleeping
        20ms 1 softirq_enter 3
        21ms 1 wakeup api 0
        21ms 0 switch api
    """, "--tid", 100)
    sleep = stall["parts"][0]
    assert (sleep["cause"], sleep["name"], sleep["dur_ns"]) == ("network", "NET_RX", 20 * MS)
    assert not {"tid", "roots", "waker_tids"} & sleep.keys()


def test_a_late_softirq_leads_to_what_held_up_its_thread(explain):
    script = """
        thread softirqd 50 name=ksoftirqd/1 +kernel
        0 0 run api in=recvfrom
        0 1 run hog
        1ms 0 switch idle sleeping
        4ms 1 syscall_enter read 3
        5ms 1 irq_enter 9 eth0
        6ms 1 wakeup softirqd
        6ms 1 irq_exit 9 eth0
        110ms 1 syscall_exit read 1
        110ms 1 switch softirqd runnable
        110ms 1 softirq_enter 3
        111ms 1 wakeup api 0
        111ms 0 switch api
    """
    found, = explain(script)
    assert found["title"] == "Softirq NET_RX was late: ksoftirqd/1/50 was held up for 104 ms"
    assert found["verdict"] == ("For 104 ms it was waiting for CPU 1 behind hog/200 "
                                "(/batch.slice), which was inside read().")
    sleep = explain(script, "--tid", 100)[0]["parts"][0]
    assert "tid" not in sleep
    assert amounts(sleep["roots"]) == {"ksoftirqd/1 cpu_wait hog": 104, "api network NET_RX~": 5,
                                       "ksoftirqd/1 softirq NET_RX": 1}


def sleep_on(cpu, thread, at_us, address, operation=0):
    return f"""
        {at_us}us {cpu} switch {thread} sleeping
        +1us {cpu} syscall_enter futex {address & 0xffff}
        +1us {cpu} futex {address} {operation}
        +0 {cpu} switch idle sleeping
    """


def unlock(cpu, address, woken=None):
    return (f"+1us {cpu} syscall_enter futex {address & 0xffff}\n"
            + f"+1us {cpu} wakeup {woken} 0\n" * bool(woken) + f"+1us {cpu} syscall_exit futex 1\n")


def convoy(waiters, holder_state="runnable"):
    """The waiters queue for a lock that is held for 40 ms, beside a pool that parks."""
    script = "thread holder 400\nthread pool 401 pid=400\n0 0 run idle\n0 1 run holder\n"
    script += sleep_on(0, "pool", 0, 0x7f0000002000, operation=9)
    for i in range(waiters):
        script += f"thread w{i} {500 + i} pid=400\n"
        script += sleep_on(0, f"w{i}", 10 + 3 * i, 0x7f0000001000)
    if holder_state:
        script += f"1ms 1 switch hog {holder_state}\n41ms 1 switch holder sleeping\n"
    script += "41ms 1 ipi 0\n" + unlock(1, 0x1000, "w0")
    for i in range(waiters):
        script += f"+1us 0 switch w{i} dead\n+1us 0 syscall_exit futex 0\n"
        script += unlock(0, 0x1000, f"w{i + 1}" if i + 1 < waiters else None)
    script += unlock(1, 0x2000, "pool")
    return script + "+1us 0 switch pool dead\n+1us 0 syscall_exit futex 0\n"


@pytest.mark.parametrize("waiters", [1, 6, 100])
def test_a_convoy_is_followed_to_what_starved_the_holder(explain, waiters):
    last = 500 + waiters - 1
    stall, = explain(convoy(waiters), "--tid", last)
    lock = stall["parts"][0]
    assert (lock["cause"], lock["futex"], lock["delay"]) == ("lock", "0x7f0000001000", True)
    assert lock["waker_tids"] == [*range(last - 1, 499, -1)][:7] + [400]
    assert stall["verdict"] == ("For 40.0 ms of it, holder/400 was waiting for CPU 1 behind "
                                "hog/200 (/batch.slice).")
    assert waiters == 1 or lock["note"].startswith(f"after {waiters} hand-offs: w{waiters - 2}/")


def test_a_convoy_is_one_finding_and_a_parked_pool_is_none(explain):
    waiter, holder = explain(convoy(6))
    assert (waiter["pid"], waiter["root_cause"]["tid"], holder["tid"]) == (400, 200, 400)
    assert waiter["note"] == "5 other threads stalled alike at the time."


def test_a_lock_whose_holder_is_merely_slow_is_found_by_the_unlock(explain):
    stall, = explain(convoy(1, holder_state=None))
    assert stall["verdict"] == "For 41.0 ms of it, holder/400 was running."


WORKERS = """
    thread first 102 pid=100 process=api
    thread third 103 pid=100 process=api
    0 0 run api
    0 1 run idle
    0 2 run other
"""
# api waits for 80 ms, while `first`, which will wake it, shares CPU 1 with `sibling`.
SHARED_CPU = """
    999us 0 syscall_enter futex 0x1000
    +0 0 futex 0x7f0000001000 0
    1ms 0 switch idle sleeping
    11ms 1 switch sibling runnable
    +0 1 syscall_exit futex 0
    {}
    56ms 1 switch first runnable
    81ms 1 wakeup api 0
    81ms 0 switch api
    +0 0 syscall_exit futex 0
"""


def job(second_waker_cpu=0, workers_futex=0x7f0000002000, third_ms=0):
    """api wakes `first`. A third worker may have the end of sibling's time on the CPU."""
    script = WORKERS + sleep_on(1, "first", 10, workers_futex)
    script += sleep_on(1, "sibling", 20, workers_futex) + sleep_on(1, "third", 30, workers_futex)
    script += f"900us 0 wakeup first 1\n900us {second_waker_cpu} wakeup sibling 1\n"
    script += "900us 0 wakeup third 1\n" * bool(third_ms)
    script += "901us 1 switch first\n+0 1 syscall_exit futex 0\n"
    turn = f"{56 - third_ms}ms 1 switch third runnable\n+0 1 syscall_exit futex 0"
    return script + SHARED_CPU.format(turn * bool(third_ms))


def next_job(finisher):
    """`first` is awake already, so api wakes only sibling. `finisher` ended api's last wait."""
    script = WORKERS + sleep_on(1, "sibling", 20, 0x7f0000002000) + "30us 1 switch first\n"
    script += "100us 0 syscall_enter futex 0x1000\n+0 0 futex 0x7f0000001000 0\n"
    script += f"+0 0 switch idle sleeping\n799us {1 if finisher == 'first' else 2} wakeup api 0\n"
    script += "800us 0 switch api\n+0 0 syscall_exit futex 0\n900us 0 wakeup sibling 1\n"
    return script + SHARED_CPU.format("")


@pytest.mark.parametrize("script, wanted", [
    (job(), {"first running": 35, "sibling running": 45}),
    (job(second_waker_cpu=2), {"first running": 35, "first cpu_wait sibling": 45}),
    (job(workers_futex=0x7f0000001000), {"first running": 35, "first cpu_wait sibling": 45}),
    # With the 699 us of the last job.
    (next_job("first"), {"first running": 35.699, "sibling running": 45}),
    (next_job("other"), {"first running": 35, "first cpu_wait sibling": 45}),
], ids=["woke both", "woke one", "passed on a lock", "one came from the last job", "one did not"])
def test_a_thread_waits_for_all_that_it_set_to_work(explain, script, wanted):
    stall, = explain(script, "--tid", 100)
    assert amounts(stall["parts"][0]["roots"]) == wanted


@pytest.mark.parametrize("third_ms, sentence", [
    (5, "sibling/101 (a thread of api), which together with first/102 spent 75.0 ms running"),
    (20, "first/102 (a thread of api), which together with sibling/101 and other threads spent "
         "80.0 ms running"),
])
def test_the_reason_counts_the_threads_that_it_names(explain, third_ms, sentence):
    stall, = explain(job(third_ms=third_ms), "--tid", 100)
    assert sentence in stall["reason"]


def test_two_threads_that_seem_to_wake_each_other_do_not_loop(explain):
    stalls = explain("""
        0 0 run api
        0 1 run sibling
        0 2 run api
        0 3 run sibling
        1ms 2 switch idle sleeping
        1ms 3 switch idle sleeping
        30ms 0 wakeup sibling
        30ms 1 wakeup api
    """, "--pid", 100)
    assert [stall["dur_ns"] for stall in stalls] == [30 * MS] * 2


def test_a_long_chain_of_wakers_is_followed_and_an_endless_one_ends(explain):
    def chain(length):
        script = "0 1 run other\n1ms 1 switch hog runnable\n21ms 1 switch other sleeping\n"
        script += "21ms 1 wakeup t0 0\n"
        for i in range(length):
            script += f"thread t{i} {1000 + i}\n{i}us 0 switch t{i} sleeping in=read\n"
            script += f"{21001 + i}us 0 switch t{i} dead\n"
            script += f"+0 0 wakeup t{i + 1}\n" * (i + 1 < length)
        return explain(script + f"{length}us 0 switch idle sleeping", "--tid", 999 + length)[0]

    root = chain(20)["root_cause"]
    assert (root["thread_tid"], root["tid"], root["dur_ns"]) == (300, 200, 20 * MS)
    assert chain(200)["root_cause"]["cause"] == "pipe"


def test_major_faults_are_apart_and_whole_across_their_sleeps(explain):
    stall, = explain("""
        0 0 run api
        1ms 0 fault_enter +user
        2ms 0 fault_exit
        3ms 0 fault_enter +user
        4ms 0 reclaim_enter reclaim
        5ms 0 switch idle blocked
        6ms 0 wakeup api
        6ms 0 switch api
        7ms 0 reclaim_exit reclaim
        8ms 0 reclaim_enter compaction
        10ms 0 reclaim_exit compaction
        11ms 0 switch idle io
        20ms 0 wakeup api
        20ms 0 switch api
        21ms 0 fault_exit +major
        end 22ms
    """, "--tid", 100)
    assert amounts(stall["parts"]) == {"running": 3, "fault minor": 1, "fault major": 13,
                                       "reclaim reclaim": 3, "reclaim compaction": 2}
    assert (stall["parts"][0]["count"], stall["delay_ns"]) == (1, 18 * MS)


@pytest.mark.parametrize("call, state, waker, wanted", [
    ("fsync", "io", "softirq_enter 4", "disk BLOCK"),
    ("clock_nanosleep", "sleeping", "irq_enter 236 local_timer +vector", "timer local_timer"),
    ("read", "sleeping", "syscall_enter write 1", "pipe other~"),
    ("wait4", "sleeping", "syscall_enter exit 0", "child other~"),
    ("ioctl", "sleeping", "irq_enter 9 gpu", "unknown gpu~"),
])
def test_sleeps_have_their_reasons(parts_of_api, call, state, waker, wanted):
    assert parts_of_api(f"""
        0 0 run api in={call}
        0 1 run other
        0 0 switch idle {state}
        4ms 1 {waker}
        5ms 1 wakeup api 0
    """) == {wanted: 5}


def test_stolen_time_is_taken_out_of_running(explain):
    stall, = explain("""
        0 0 run api
        40ms 0 irq_enter 236 local_timer +vector
        40ms 0 steal 30000000
        41ms 0 irq_exit 236 local_timer +vector
    """)
    assert stall["root_cause"]["cause"] == "steal"
    assert amounts(stall["parts"])["steal~"] == 30


def test_lost_time_is_a_part_and_no_finding(explain, parts_of_api):
    script = """
        0 0 run api
        0 1 run other
        10ms 0 switch hog runnable
        12ms 0 gap
        50ms 0 run api
        60ms 0 gap
        70ms 0 run api
        end 75ms
    """
    parts = parts_of_api(script)
    assert parts == {"running": 25, "lost": 50}
    assert explain(script) == []


def test_a_thread_is_explained_from_its_birth_to_its_death(explain):
    stall, = explain("""
        0 0 run api
        10ms 0 fork sibling
        10ms 0 wakeup sibling
        12ms 0 switch sibling sleeping
        15ms 0 switch idle dead
        end 50ms
    """, "--tid", 101)
    assert (stall["start_ns"], stall["dur_ns"]) == (10 * MS, 5 * MS)


def test_a_reused_id_is_two_stalls(explain):
    stalls = explain("""
        thread heir 100
        0 0 run api
        5ms 0 switch other dead
        6ms 0 fork heir
        6ms 0 wakeup heir
        7ms 0 switch heir sleeping
        end 9ms
    """, "--tid", 100)
    assert [(stall["comm"], stall["dur_ns"]) for stall in stalls] == [
        ("heir", 3 * MS), ("api", 5 * MS)]


def requests(begin="mark job {id}", end="mark /job {id}"):
    """Five that work for 2 ms. The second also waits 1 ms for the CPU, and the fourth 3 ms."""
    script = "0 0 run api\n"
    for number, wait_ms in enumerate([0, 1, 0, 3, 0], 1):
        script += f"+1ms 0 {begin.format(id=number)}\n"
        script += f"+0 0 switch hog runnable\n+{wait_ms}ms 0 switch api sleeping\n" * bool(wait_ms)
        script += f"+{2000 + number}us 0 {end.format(id=number)}\n"
    return script


@pytest.mark.parametrize("script", [requests(), requests("rpc begin {id} job", "rpc end {id}")])
def test_intervals_come_slowest_first_beside_the_median(kutap, mktrace, script):
    path = mktrace(CAST + script)
    result = kutap.json("explain", path, "--mark", "job")
    assert [stall["id"] for stall in result["stalls"]] == ["4", "2", "5", "3", "1"]
    assert (result["median"]["id"], result["median"]["dur_ns"]) == ("5", 2005 * US)
    # The second mostly runs, but that is not why it is slower than the median.
    assert result["stalls"][1]["root_cause"]["tid"] == 200
    text = kutap("explain", path, "--mark", "job", "--top", 1).stdout
    assert "5 intervals are labelled 'job': median 2.01 ms, p99 5.00 ms, slowest 5.00 ms." in text
    assert "Against the median: 3.00 ms more waiting for a CPU." in text
    assert "The median: job 5 took 2.01 ms on api/100" in text


def test_an_interval_across_threads_is_followed_back_from_its_end(explain):
    stall, = explain("""
        0 0 run api
        0 1 run sibling in=read
        0 1 switch idle sleeping
        1ms 0 mark job 9
        2ms 0 switch hog runnable
        12ms 0 switch api sleeping
        13ms 0 wakeup sibling 1
        13ms 1 switch sibling
        14ms 1 mark /job 9
    """, "--mark", "job")
    assert (stall["tid"], stall["dur_ns"]) == (101, 13 * MS)
    assert amounts(stall["parts"][0]["roots"]) == {"api cpu_wait hog": 10, "api running": 2}


@pytest.mark.parametrize("options, status, words", [
    (["--mark", "jib"], 1, "no interval is labelled 'jib': the trace has 'job'"),
    (["--mark", "job", "--tid", "200"], 1, "no selected thread or CPU ends an interval 'job'"),
    (["--tid", "999"], 1, "no such thread"),
    (["--tid", "100", "--min-delay", "1ms"], 2, "--min-delay is for finding stalls"),
    (["--top", "0"], 2, "--top"),
])
def test_what_cannot_be_explained_says_why(kutap, mktrace, options, status, words):
    done = kutap("explain", mktrace(CAST + requests()), *options, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


def test_small_delays_are_findings_only_if_asked_for(kutap, mktrace, explain):
    path = mktrace(CAST + requests())
    summary, note = kutap("explain", path).stdout.split("\n\n")
    assert summary == (
        "No thread was held up for 10.0 ms at a stretch. The nearest was api/100, with 3.00 ms.")
    assert note.startswith("Note: The trace cannot tell when requests arrived")
    assert " ".join(note.split()).endswith("an older kutap recorded it; a new recording would.")
    assert [stall["delay_ns"] for stall in explain(path, "--min-delay", "2ms")] == [3 * MS]


def test_findings_are_ranked_and_can_be_kept_to_some_cpus(explain):
    script = """
        0 0 run api
        0 1 run other
        1ms 0 switch hog runnable
        21ms 0 switch api sleeping
        100ms 1 switch sibling runnable
        150ms 1 switch other sleeping
        200ms 0 switch hog runnable
        215ms 0 switch api sleeping
    """
    stalls = [stall for stall in explain(script) if stall["tid"] in (100, 300)]
    assert [(stall["tid"], stall["delay_ns"]) for stall in stalls] == [
        (300, 50 * MS), (100, 20 * MS)]
    assert stalls[1]["note"] == "It is the worst of this thread's 2 stalls, 35.0 ms in all."
    assert [stall["tid"] for stall in explain(script, "--cpu", 0)] == [100]


@pytest.mark.parametrize("call, state, findings", [
    ("read", "blocked", 0), ("openat", "io", 0), ("read", "io", 1)])
def test_a_program_that_blocks_while_it_starts_is_no_finding(explain, call, state, findings):
    blocks = f"""
        0 0 run api
        1ms 0 {{}}
        2ms 0 syscall_enter {call} 0
        3ms 0 switch idle {state}
        50ms 0 irq_enter 9 virtio0
        50ms 0 wakeup api
    """
    assert len(explain(blocks.format("exec api"))) == findings
    assert explain(blocks.format("ipi 0"))[0]["delay_ns"] == 47 * MS


def fired(rule, comm, tid, start_ms, dur_ms, unfinished=0):
    return NEIGHBOURS + f"""
        fact firing_rule "{rule}"
        fact firing_thread {comm}
        fact firing "{start_ms * MS} {dur_ms * MS} {tid} {tid} 0 {unfinished}"
    """


def test_a_snapshot_begins_with_what_fired(kutap, mktrace, explain):
    path = mktrace(CAST + fired("syscall>1ms", "other", 300, 1, 2))
    first, found = explain(path)[:2]
    assert [first[key] for key in ("kind", "tid", "start_ns", "dur_ns")] == [
        "firing", 300, MS, 2 * MS]
    assert (found["kind"], found["tid"]) == ("found", 100)
    assert kutap("explain", path).stdout.startswith(
        "1. Trigger 'syscall>1ms' fired: other/300 stalled for 2.00 ms\n")


def test_what_fired_is_not_found_a_second_time(explain):
    stalls = explain(fired("runqueue>9ms", "api", 100, 10, 30))
    assert [stall["kind"] for stall in stalls if stall["tid"] == 100] == ["firing"]
    assert stalls[0]["root_cause"]["tid"] == 200


def test_a_firing_that_the_snapshot_barely_holds_is_still_explained(explain):
    stall = explain(fired("syscall>1s", "gone", 7, -995, 1000, unfinished=1))[0]
    assert stall["title"].endswith("gone/7 stalled for 1.00 s, and was still stalled")
    assert amounts(stall["parts"]) == {"unknown unrecorded": 5}
    assert stall["note"] == "Only 5.00 ms of it lies in what was read."


def test_a_crowd_of_culprits_is_named_by_its_process(explain):
    script = "0 0 run api\n"
    for i in range(1500):
        script += f"thread t{i} {1000 + i} pid=1000 process=make cgroup=3\n"
        script += f"+10us 0 switch t{i} {'dead' if i else 'runnable'}\n"
    stall, = explain(script + "+10us 0 switch api dead\n", "--tid", 100)
    assert stall["delay_ns"] == 15 * MS
    assert "it was waiting for a CPU behind the threads of make/1000." in stall["verdict"]


def test_names_stay_text(kutap, mktrace):
    path = mktrace(CAST.replace("hog 200", r'hog 200 name="%s\x1b[2J\"\xff"') + NEIGHBOURS)
    assert r'behind %s\x1b[2J"\xff/200' in kutap("explain", path).stdout
    assert kutap.json("explain", path)["stalls"][0]["root_cause"]["name"] == r'%s\x1b[2J"\xff'


def test_many_cpus_and_threads(explain, mktrace):
    path = mktrace(events=60_000, cpus=512, threads=2000)
    assert len(explain(path, "--comm", "*", "--top", 100)) == 100
    assert explain(path, "--min-delay", "1us")


def test_the_upstream_samples(explain, samples):
    desktop = samples / "desktop-2025.trace"
    assert explain(desktop) == []
    worst = explain(desktop, "--min-delay", "1ms")[0]
    assert (worst["comm"], worst["root_cause"]["name"]) == ("ksoftirqd/5", "ps")
    for path in desktop, samples / "hello_world_demo.json":
        threads = explain(path, "--comm", "*")
        assert len(threads) > 10
        assert not any(part["cause"] == "throttled" for stall in threads for part in stall["parts"])


def test_a_thread_woken_into_a_loss_is_not_said_to_wait_for_ever(explain, parts_of_api):
    script = """
        0 0 run other
        0 1 run api in=read
        0 1 switch idle sleeping
        1ms 1 gap
        2ms 0 wakeup api 1
        9ms 1 run idle
        end 600ms
    """
    assert parts_of_api(script)["lost"] == 599
    assert explain(script) == []
