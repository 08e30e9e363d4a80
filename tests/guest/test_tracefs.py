# SPDX-License-Identifier: MIT
"""What only the tracefs source has. The tests that take `source` cover the rest."""

from collections import Counter

import pytest
from traces import BACKGROUND, count_calls, cpu_spans, fenced_window, numbers, own_events

RECORD = "kutap record --source tracefs"
TRACING = "/sys/kernel/tracing"
LEFTOVERS = f"ls {TRACING}/instances; cat {TRACING}/kprobe_events"
AWAIT_CLEAN = f"""
    for _ in {{1..1000}}; do [ -n "$({LEFTOVERS})" ] || break; sleep 0.1; done"""


def test_it_stands_in_where_unsigned_modules_are_refused(boot, share, kutap):
    result = boot(append="module.sig_enforce=1 lockdown=integrity").run(
        "kutap record -o t.kutap -- sh -c 'work calls 100; work pages 200'")
    trace = share / "t.kutap"
    caller, toucher = numbers(result)
    assert count_calls(kutap, trace, caller) == [100, 100]
    faults = own_events(kutap, trace, toucher, *fenced_window(kutap, trace, toucher),
                        "--type", "fault_enter,fault_exit")
    assert [event["type"] for event in faults] == ["fault_enter", "fault_exit"] * 200
    info = kutap.json("info", trace)
    assert (info["source"], info["lost_events"], info["complete"]) == ("tracefs", 0, True)
    assert "steal" in info["missing_hooks"]
    why, summary = result.stderr.splitlines()
    assert "costs more" in why and "signature" in why and "wrote" in summary


def test_a_module_that_is_merely_busy_is_not_passed_over(guest):
    four = "kutap record --source module --buffer 128k -o /dev/null -- " * 4
    for command, words in [(f"{four} kutap record -- true", "running already"),
                           ("kutap record --buffer 4G -- true", "module's cap")]:
        result = guest.run(command, check=False)
        assert result.status == 1 and words in result.stderr and "tracefs" not in result.stderr


def test_both_sources_tell_the_same_story(guest, share, kutap):
    """Without the module's stacks: copying one can fault, which only tracefs would record."""
    group = "/sys/fs/cgroup/story"
    shell, sleeper = numbers(guest.run(f"""
        mkdir {group}; mkfifo /tmp/go; cp $(type -P work) /tmp/work
        (echo $BASHPID >{group}/cgroup.procs; exec cat /tmp/go) & sleeper=$!
        kutap record --source module --without stack -o module.kutap -- \
            {RECORD} -o tracefs.kutap -- bash -c '
            echo $$; echo $$ >{group}/cgroup.procs; : >/tmp/go
            for job in "moved-calls 3000" odd-names "pages 50" exec-in-thread "packets 3"; do
                /tmp/work $job >/dev/null 2>&1
            done; :'
        echo $sleeper; wait; rmdir {group}; rm /tmp/go /tmp/work"""))

    def owner(event):
        """Inside exec, the sources give a thread its new id and name at different moments."""
        return (event["pid"], "") if "fault" in event["type"] else (event["tid"], event["comm"])

    def story(name):
        events = kutap.json_lines("events", share / name, "--cgroup", "/story", "--type",
                                  "syscall_enter,syscall_exit,fault_enter,fault_exit,exec,message")
        start = next(i for i, event in enumerate(events) if event["comm"] == "work")
        return Counter((*owner(event), event["pid"], event["cgroup"], event["type"],
                        event["name"], event.get("result"), event.get("hash"),
                        guest.kernel.arch == "amd64" and event.get("write"))
                       for event in events[start:] if event["tid"] > shell)

    assert story("tracefs.kutap") == story("module.kutap")
    assert len({key[0] for key in story("tracefs.kutap")}) >= 9
    theirs, ours = (own_events(kutap, share / name, sleeper, "--type", "exit")[0]
                    for name in ("module.kutap", "tracefs.kutap"))
    assert (ours["comm"], ours["cgroup"]) == ("cat", "/story")
    assert int(ours["thread_start_ns"]) == pytest.approx(int(theirs["thread_start_ns"]), abs=20e6)


@pytest.mark.parallel
def test_other_users_of_ftrace_are_undisturbed(guest):
    """Even one whose instance is named much like ours, and whose options ours would inherit."""
    state = (f"(cd {TRACING}; cat kprobe_events; for d in . instances/kutap_test; do "
             "(cd $d; cat tracing_on set_event trace_clock buffer_size_kb trace_options); done)")
    guest.run(f"""
        mkdir {TRACING}/instances/kutap_test
        echo sched_switch >{TRACING}/instances/kutap_test/set_event
        echo 'p:kutap_test/theirs io_schedule' >>{TRACING}/kprobe_events
        echo 0 >{TRACING}/options/overwrite
        {state} >/tmp/before
        {RECORD} -o t.kutap -e 'sched_switch if next_pid == 1' -- true
        {state} | diff /tmp/before - >&2
        grep -q 'next_comm=kutap' {TRACING}/instances/kutap_test/trace
        echo 1 >{TRACING}/options/overwrite; rmdir {TRACING}/instances/kutap_test
        echo -:kutap_test/theirs >>{TRACING}/kprobe_events""")
    assert not guest.run(LEFTOVERS).stdout


def kill_recorders(guest, rounds):
    """At every stage of their start, and in the last round while recording."""
    guest.run(BACKGROUND + f"""
        for ((round = 1; round < {rounds}; round++)); do
            {RECORD} --buffer 128k -e sched_process_fork -o /dev/null 2>/dev/null &
            sleep $((round % 3)).$((round * 37 % 100)); kill -9 $!; wait $! || :
        done
        start t.kutap --source tracefs --buffer 128k -e sched_process_fork
        command=$(pgrep -P $recorder -x 'sh|sleep')
        test $(ls {TRACING}/instances | grep -c _${{recorder}}_) = 2
        kill -9 $recorder $command; wait $recorder || :
        {AWAIT_CLEAN}""", timeout=180 + 5 * rounds)
    assert not guest.run(LEFTOVERS).stdout


def test_a_killed_recorder_leaves_nothing(guest):
    kill_recorders(guest, 2)


@pytest.mark.slow
def test_100_killed_recorders_leave_nothing(counting_guest):
    kill_recorders(counting_guest, 100)


def test_the_next_run_clears_up_if_the_cleanup_helper_died_too(guest):
    guest.run(BACKGROUND + f"""
        start t.kutap --source tracefs
        children=$(pgrep -P $recorder); instance={TRACING}/instances/$(ls {TRACING}/instances)
        kutap record --source module -o /dev/null -- true
        test $(cat $instance/tracing_on) = 1
        kill -STOP $recorder; kill -9 $children $recorder; wait $recorder || :
        test $(cat $instance/tracing_on) = 0
        test $(cut -d' ' -f1 $instance/buffer_size_kb) -lt 64
        grep -q kutap {TRACING}/kprobe_events
        kutap record --source module -o /dev/null -- true""")
    assert not guest.run(LEFTOVERS).stdout


@pytest.mark.parametrize("before, words", [
    (f"umount {TRACING}", f"sudo mount -t tracefs nodev {TRACING}"),
    (f"mount -o remount,bind,ro {TRACING}", "read-only"),
])
def test_a_tracefs_that_cannot_be_used_gets_the_fix(guest, share, before, words):
    result = guest.run(f"unshare -m sh -c '{before}; {RECORD} -- touch ran'", check=False)
    assert result.status == 1 and words in result.stderr and not list(share.iterdir())


def test_an_ordinary_user_is_told_to_use_sudo(guest):
    for command in (f"{RECORD} -- true", "kutap record -- true", "kutap record --list"):
        result = guest.run(command, check=False, user="nobody")
        assert result.status == 1 and "sudo" in result.stderr


@pytest.mark.slow
def test_a_confidential_kernel_gives_both_reasons(boot):
    result = boot(append="lockdown=confidentiality").run("kutap record -- true", check=False)
    assert result.status == 1 and "lockdown=integrity" in result.stderr
    assert "Nor can the module" in result.stderr


@pytest.mark.slow
def test_a_cpu_that_is_offline_is_unrecorded(boot, share, kutap):
    online = "/sys/devices/system/cpu/cpu1/online"
    tid, = numbers(boot(append="maxcpus=1").run(f"""
        {RECORD} -o t.kutap -- sh -ec '
            echo 1 >{online}; taskset 2 work calls 100; echo 0 >{online}; sleep 1
            echo 1 >{online}; sleep 0.3'"""))
    assert count_calls(kutap, share / "t.kutap", tid) == [100, 100]
    kinds = [span["kind"] for span in cpu_spans(kutap, share / "t.kutap")[1]]
    assert kinds[0] == "unrecorded" and kinds.count("unrecorded") == 2


@pytest.mark.slow
def test_optional_hooks_and_those_that_it_lacks(guest, kernel, share, kutap):
    result = guest.run(f"{RECORD} --with ipi,frequency,sample -o t.kutap -- work moved-calls 5000")
    has_ipis = kernel.name not in ("5.10", "6.1")
    assert result.stderr.splitlines()[0].endswith(": sample" if has_ipis else ": sample,ipi")
    ipis = kutap.json_lines("events", share / "t.kutap", "--type", "ipi")
    assert {event["target_cpu"] for event in ipis} == ({0, 1} if has_ipis else set())


@pytest.mark.slow
def test_namespaces_change_neither_ids_nor_times(guest, share, kutap):
    guest.run("unshare --pid --time --monotonic 5000 --fork --mount-proc "
              f"{RECORD} -e sched_process_exec -o t.kutap -- work calls 100")
    event, = kutap.json_lines("events", share / "t.kutap", "--type", "tracepoint", "--comm", "work")
    fork, = own_events(kutap, share / "t.kutap", event["tid"], "--type", "fork")
    assert event["tid"] > 10
    assert count_calls(kutap, share / "t.kutap", fork["child_tid"]) == [100, 100]


@pytest.mark.slow
def test_a_32_bit_program_has_its_own_calls(guest, kernel, share, kutap):
    if kernel.arch != "amd64":
        pytest.skip("the arm64 guest has no compiler")
    (share / "old.s").write_text("""
        .globl _start
        _start: mov $20, %eax; int $0x80; mov $1, %eax; int $0x80\n""")
    guest.run("as --32 old.s -o old.o; ld -m elf_i386 old.o -o old\n"
              f"{RECORD} -o t.kutap -- ./old")
    calls = kutap.json_lines("events", share / "t.kutap", "--comm=old", "--type=syscall_enter")
    assert [(call["name"], call["compat"]) for call in calls] == [("getpid", True), ("exit", True)]
