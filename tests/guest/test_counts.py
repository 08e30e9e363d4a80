# SPDX-License-Identifier: MIT
"""A recording holds exactly what happened."""

import re
from collections import Counter

import pytest
from traces import (BACKGROUND, count_calls, count_events, cpu_spans, fenced_window, numbers,
                    own_events, total_ns)

MS = 1_000_000


@pytest.fixture
def trace(share):
    return share / "t.kutap"


@pytest.fixture
def record(source):
    return f"kutap record --source {source} -o t.kutap"


def test_100_calls_give_100_enters_and_100_exits(guest, record, source, trace, kutap):
    result = guest.run(f"{record} -- work calls 100")
    info = kutap.json("info", trace)
    assert count_calls(kutap, trace, *numbers(result)) == [100, 100]
    assert (info["source"], info["complete"], info["lost_events"]) == (source, True, 0)
    assert f"{info['events']:,} events" in result.stderr and ", 0 lost" in result.stderr
    for spans in cpu_spans(kutap, trace).values():
        assert total_ns(spans, "lost", "unrecorded") == 0


def check_moved_calls(guest, source, trace, kutap, calls):
    result = guest.run(f"kutap record --source {source} --buffer 64M -o /tmp/t.kutap "
                       f"-- work moved-calls {calls}; mv /tmp/t.kutap .", timeout=900)
    tid, = numbers(result)
    assert count_calls(kutap, trace, tid) == [calls, calls]
    moves = kutap.json_lines("events", trace, "--tid", tid, "--type", "migrate")
    assert len(moves) > 10


@pytest.mark.parallel
@pytest.mark.slow
def test_calls_are_exact_while_their_thread_is_moved(guest, source, trace, kutap):
    is_quick = source == "module" and guest.kernel.arch == "amd64"
    check_moved_calls(guest, source, trace, kutap, 1_000_000 if is_quick else 100_000)


@pytest.mark.slow
@pytest.mark.parallel
def test_a_million_moved_calls_are_exact_under_full_preemption(boot, source, trace, kutap):
    guest = boot(cpus=3, append="preempt=full")
    guest.run("for cpu in 0 1 2; do taskset -c $cpu chrt 10 sh -c 'while sleep 0.02; do :; done' "
              ">/dev/null 2>&1 & done")
    check_moved_calls(guest, source, trace, kutap,
                      1_000_000 if guest.kernel.arch == "amd64" else 100_000)


def test_each_touched_page_is_one_fault(guest, record, source, trace, kutap):
    tid, = numbers(guest.run(f"{record} -- work pages 2000"))
    window = fenced_window(kutap, trace, tid)
    events = own_events(kutap, trace, tid, *window, "--type", "fault_enter,fault_exit")
    assert [event["type"] for event in events] == ["fault_enter", "fault_exit"] * 2000
    spans = kutap.json_lines("spans", trace, "--tid", tid, *window, "--kind", "fault")
    assert not any(span["estimated"] for span in spans)


def test_failed_faults_end_as_estimates(guest, record, source, trace, kutap):
    if source == "tracefs" and guest.kernel.arch == "arm64":
        pytest.skip("tracefs sees only the faults that reach handle_mm_fault there")
    tid, = numbers(guest.run(f"{record} -- work bad-pages 50"))
    events = own_events(kutap, trace, tid, *fenced_window(kutap, trace, tid))
    ends = [event for event in events if event["type"] == "fault_exit"]
    assert len(ends) == sum(event["type"] == "fault_enter" for event in events)
    assert sum(bool(event.get("estimated")) for event in ends) >= 100
    assert [event["errno"] for event in events
            if (event["type"], event["name"]) == ("syscall_exit", "uname")] == ["EFAULT"] * 50


def test_without_their_ends_faults_are_instants(guest, record, trace, kutap):
    tid, = numbers(guest.run(f"{record} --without fault_end,idle -- work pages 100"))
    spans = kutap.json_lines("spans", trace, "--tid", tid, *fenced_window(kutap, trace, tid),
                             "--kind", "fault")
    assert len(spans) == 100
    assert all(span["estimated"] and span["dur_ns"] < 100 for span in spans)
    assert not {"fault_end", "idle"} & set(kutap.json("info", trace)["hooks"])
    assert not kutap.json_lines("events", trace, "--type", "idle_enter")


def test_switches_and_interrupts_agree_with_ftrace(guest, share, trace, kutap):
    guest.run("""
        mkdir /sys/kernel/tracing/instances/peer; pushd /sys/kernel/tracing/instances/peer
        echo 4096 >buffer_size_kb
        echo sched_switch irq_handler_entry softirq_entry >set_event
        [ ! -d events/irq_vectors ] || echo local_timer_entry >>set_event
        popd
        kutap record --source module -o t.kutap -- sh -c '
            work spin 20; for i in 1 2 3 4 5 6; do cat /etc/passwd >copy; sleep 0.01; done'
        echo 0 >/sys/kernel/tracing/instances/peer/tracing_on
        cat /sys/kernel/tracing/instances/peer/trace >/tmp/ftrace; mv /tmp/ftrace .
        rmdir /sys/kernel/tracing/instances/peer""")
    words = {"sched_switch": r"next_pid=(\d+)", "irq_handler_entry": r"name=(\S+)",
             "softirq_entry": r"action=(\w+)"}
    log = re.findall(r"\[(\d{3})\].*?: (\w+): (.*)", (share / "ftrace").read_text())
    # Apart, because an interrupt can come between the two tracers' probes of one softirq.
    for types, ignored in [("switch,irq_enter", "softirq_entry"),
                           ("switch,softirq_enter", "irq_handler_entry local_timer_entry")]:
        theirs = {0: "", 1: ""}
        for cpu, event, rest in log:
            word = re.search(words[event], rest)[1] if event in words else "local_timer"
            theirs[int(cpu)] += f" {word} " * (event not in ignored.split())
        events = kutap.json_lines("events", trace, "--type", types)
        for cpu in theirs:
            ours = [str(event.get("next_tid", event["name"])).split()[0] for event in events
                    if event["cpu"] == cpu and event.get("vector", 236) == 236]
            # ftrace ran longer, so ours must be one unbroken stretch of its list.
            assert len(ours) > 20 and "".join(f" {word} " for word in ours) in theirs[cpu]


def test_spinning_and_sleeping_agree_with_getrusage(counting_guest, source, trace, kutap):
    tid, used_us, elapsed_ns = numbers(counting_guest.run(
        f"work spin 1 >/dev/null; kutap record --source {source} -o /tmp/t.kutap "
        "-- work spin-and-sleep 200; mv /tmp/t.kutap ."))
    spans = kutap.json_lines("spans", trace, "--tid", tid, *fenced_window(kutap, trace, tid))
    waits = Counter()
    for span in spans:
        waits[span["name"]] += span["dur_ns"] if span["kind"] == "wait" else 0
    on_cpu_ns = total_ns(spans, "user", "syscall", "fault", "irq", "softirq")
    assert on_cpu_ns + waits["cpu"] == pytest.approx(elapsed_ns - 100 * MS, rel=0.01)
    assert total_ns(spans, "user") > 0.95 * on_cpu_ns
    assert waits["timer"] == pytest.approx(100 * MS, rel=0.01)
    assert on_cpu_ns == pytest.approx(used_us * 1000, rel=0.02)


@pytest.mark.parallel
def test_a_paused_reader_counts_what_it_loses(guest, source, share, trace, kutap):
    made = 100_000
    tid, = numbers(guest.run(BACKGROUND + f"""
        start t.kutap --source {source} --buffer 128k
        kill -STOP $recorder
        taskset 2 work calls {made}
        kill -CONT $recorder
        finish"""))
    info = kutap.json("info", trace)
    kept = sum(count_calls(kutap, trace, tid))
    lost = [span for span in cpu_spans(kutap, trace)[1] if span["kind"] == "lost"]
    assert kept < made and 2 * made <= kept + info["lost_events"]
    assert sum(span["count"] for span in lost) == next(
        row["lost_events"] for row in info["lost_by_cpu"] if row["cpu"] == 1)
    assert f"{info['lost_events']:,} lost" in (share / "t.kutap.log").read_text()
    assert "Lost time" in kutap("info", trace).stdout
    kutap("render", trace, "-o", share / "t.svg")
    assert "lost" in (share / "t.svg").read_text()


@pytest.mark.parallel
def test_kept_and_lost_calls_add_up_to_those_made(guest, share, kutap):
    """A second recording, which loses nothing, knows every call that was made in between."""
    guest.run(BACKGROUND + """
        start whole.kutap --source module --buffer 32M; whole=$recorder
        start tiny.kutap --source module --buffer 128k
        fence() { for cpu in 0 1; do taskset -c $cpu work pages 1 >$1$cpu; done; }
        fence first; kill -STOP $recorder
        work moved-calls 200000
        kill -CONT $recorder; sleep 1; fence last
        finish; finish $whole""")

    def tally_cpu(path, cpu):
        """The two recordings stamp an event apart, so only its own CPU can fence it."""
        edges = [fenced_window(kutap, path, int((share / f"{edge}{cpu}").read_text()))
                 for edge in ("first", "last")]
        window = "--cpu", cpu, "--from", edges[0][1], "--to", edges[1][1]
        calls = kutap("events", path, *window, "--type", "syscall_enter,syscall_exit", "--json")
        lost = kutap.json("info", path, *window)["lost_by_class"]
        return calls.stdout.count("\n"), sum(row["lost_events"] for row in lost
                                             if row["class"] == "syscall")

    def tally(name):
        return map(sum, zip(tally_cpu(share / name, 0), tally_cpu(share / name, 1)))

    made, none = tally("whole.kutap")
    kept, lost = tally("tiny.kutap")
    assert none == 0 and lost > 300_000
    assert kept + lost == made


def test_large_clashing_and_reused_ids_stay_distinct(guest, record, trace, kutap):
    """The recorder's helpers would take these ids: so no stacks, and it is stopped at each fork."""
    wanted = [4_100_000, 4_100_000 + 65536, 4_100_000]
    result = guest.run(f"""
        old=$(cat /proc/sys/kernel/pid_max); echo 4194304 >/proc/sys/kernel/pid_max
        {record} --without stack -- bash -c 'calls=1; for id in {" ".join(map(str, wanted))}; do
            kill -STOP $PPID; until grep -q "^State:.T" /proc/$PPID/status; do :; done
            (echo $((id - 1)) >/proc/sys/kernel/ns_last_pid; exec work calls $((calls *= 3)))
            kill -CONT $PPID
            ((calls *= 3)); sleep 0.05
        done'
        echo 1000 >/proc/sys/kernel/ns_last_pid; echo $old >/proc/sys/kernel/pid_max""")
    assert numbers(result) == wanted
    calls = Counter((event["tid"], event["thread_start_ns"])
                    for event in kutap.json_lines("events", trace, "--type", "syscall_enter")
                    if event["name"] == "prctl" and event["tid"] in wanted)
    assert [(tid, count) for (tid, _), count in calls.items()] == list(zip(wanted, [3, 9, 27]))


def test_odd_calls_keep_their_names_and_results(guest, record, source, trace, kutap):
    tid, address = numbers(guest.run(f"{record} -- work odd-calls"))
    events = own_events(kutap, trace, tid, "--type", "syscall_enter,syscall_exit")
    fence = max(i for i, event in enumerate(events) if event["name"] == "getsid")
    seen = [(event["type"][8:], event["name"], event.get("errno")) for event in events[fence + 1:]]

    def pair(name, errno=None):
        return [("enter", name, None), ("exit", name, errno)]

    wanted = pair("syscall_other", "ENOSYS") * 2 + [("exit", "getppid", "EPERM")]
    wanted += pair("kill") + pair("rt_sigreturn")
    if guest.kernel.arch == "amd64":
        # The limit that docs/tracefs.md states: there its number reads as a 64-bit call's.
        misreads_call = source == "tracefs" and guest.run(
            "grep -x ia32_sys_call /sys/kernel/tracing/available_filter_functions",
            check=False).status
        wanted += pair("dup3" if misreads_call else "inotify_add_watch", "EBADF")
    wanted += pair("mmap") + pair("write") + pair("execveat")
    assert seen[:len(wanted)] == wanted
    assert events[fence + 1]["number"] == 100000
    assert int(events[fence + len(wanted) - 4]["result"]) == address
    assert seen[-1] == ("enter", "exit_group", None)


def test_a_thread_that_execs_takes_its_leaders_id(guest, record, trace, kutap):
    leader, thread = numbers(guest.run(f"{record} -- work exec-in-thread"))
    events = kutap.json_lines("events", trace, "--pid", leader, "--type", "exec,syscall_enter")
    last_exec = [event for event in events if event["type"] == "exec"][-1]
    assert (last_exec["tid"], last_exec["old_tid"], last_exec["name"]) == (leader, thread, "true")
    assert (events[-1]["tid"], events[-1]["comm"], events[-1]["name"]) == (leader, "true",
                                                                           "exit_group")
    cpu_spans(kutap, trace)


def test_a_call_begun_before_the_recording_has_its_name(guest, record, source, trace, kutap):
    tid, = numbers(guest.run(f"""
        mkfifo /tmp/wake; exec 3<>/tmp/wake; rm /tmp/wake
        head -c 1 <&3 >/dev/null & echo $!
        # In read(0), as x86-64 or arm64 numbers it.
        until grep -qE '^(0|63) 0x0 ' /proc/$!/syscall; do sleep 0.05; done
        {record} -- sh -c 'echo >&3; sleep 0.3'; wait"""))
    spans = kutap.json_lines("spans", trace, "--tid", tid, "--kind", "user,syscall")
    call = next(span for span in spans if span["kind"] == "syscall")
    assert call["name"] == "read"
    # tracefs learns of the call at its return, too late for what came before an interrupt.
    assert all(source == "tracefs" and span["estimated"] for span in spans[:spans.index(call)])


def test_sleepers_and_spinners_leave_in_their_own_states(guest, record, trace, kutap):
    spinner, sleeper = numbers(guest.run(f"""
        work spin 1 >/dev/null
        {record} -- taskset 2 sh -c 'work spin 600 >spinner & sleep 0.2 & echo $! >sleeper
            work spin 600 >/dev/null; wait'; cat spinner sleeper"""))

    def states(tid):
        return [event["prev_state"] for event in own_events(kutap, trace, tid, "--type", "switch")]

    assert states(spinner).count("runnable") > 5 and states(spinner)[-1] == "dead"
    assert "sleeping" in states(sleeper)
    assert count_events(kutap, trace, sleeper, "wakeup", "sleep") > 0


def test_odd_thread_names_stay_text(guest, record, trace, kutap):
    tids = numbers(guest.run(f"{record} -- work odd-names"))
    names = [own_events(kutap, trace, tid)[-1]["comm"] for tid in tids]
    assert names == ["</script><b>'\"&", r"a\x09b\x0ac\x1b[31m", r"\xff\xfe café"]
    assert "\x1b" not in kutap("events", trace).stdout


@pytest.mark.parallel
def test_two_recordings_at_once_are_both_exact(guest, source, share, kutap):
    tid, = numbers(guest.run(f"""
        kutap record --source module -o a.kutap -- \\
            kutap record --source {source} -o b.kutap -- work moved-calls 20000"""))
    for name in ("a.kutap", "b.kutap"):
        assert count_calls(kutap, share / name, tid) == [20000, 20000]
