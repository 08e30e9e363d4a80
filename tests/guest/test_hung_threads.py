# SPDX-License-Identifier: MIT
"""Threads that never run during a recording. scenes.c stages them."""

import pytest
from flight import fly, snapshots
from traces import numbers

# hang SCENE [NUMBER]: returns once its subject is in state D, and prints that thread's id.
HANG = r"""
hang() {
    setsid scenes "$@" >/dev/null & scene=$!
    until subject=$(cat /proc/$scene/task/$scene/children) && [ "$subject" ] &&
        grep -q '^State:.D' /proc/${subject% }/status; do sleep 0.1; done
    echo $subject
}
"""
END = "kill -9 -- -$scene; wait $scene || true"


def check_is_the_finding(kutap, trace, tid, call):
    stall = kutap.json("explain", trace)["stalls"][0]
    assert (stall["tid"], stall["comm"], stall["root_cause"]["call"]) == (tid, "subject", call)
    assert stall["start_ns"] + stall["dur_ns"] == kutap.json("info", trace)["duration_ns"]
    assert stall["delay_ns"] == stall["dur_ns"]
    return stall


def test_a_thread_in_state_d_throughout_is_the_finding(counting_guest, share, kutap, source):
    tid, idler = numbers(counting_guest.run(HANG + f"""
        hang hung-in-vfork 3; echo $scene
        kutap record --source {source} -d 100ms -o /tmp/t.kutap
        {END}; mv /tmp/t.kutap ."""))
    trace = share / "t.kutap"
    stall = check_is_the_finding(kutap, trace, tid, "clone")
    assert stall["start_ns"] == 0 and len(kutap.json("explain", trace)["stalls"]) == 1
    # Debian's 5.10 leaves wchan empty.
    if counting_guest.kernel.name != "5.10":
        assert stall["root_cause"]["wait_channel"] in ("kernel_clone", "wait_for_vfork_done")
        assert stall["root_cause"]["wait_channel"] in stall["verdict"]

    # Idle threads are there for whoever asks, and in nobody else's way.
    waits = kutap.json_lines("spans", trace, "--pid", idler)
    assert sorted(wait["call"] for wait in waits) == ["ppoll"] * 3 + ["wait4"]
    assert not any(span["pid"] == idler for span in kutap.json_lines("spans", trace))
    asked, = kutap.json("explain", trace, "--tid", idler)["stalls"]
    assert (asked["delay_ns"], asked["root_cause"]["cause"]) == (0, "child")

    kutap("trim", trace, "--from", "20ms", "--to", "70ms", "-o", share / "part.kutap")
    assert check_is_the_finding(kutap, share / "part.kutap", tid, "clone")["start_ns"] == 0
    kutap("trim", trace, "--redact", "-o", share / "redacted.kutap")
    redacted = kutap.json("explain", share / "redacted.kutap")["stalls"][0]
    assert redacted["tid"] == tid and redacted["comm"].startswith("task-")


def test_a_snapshot_has_a_hang_from_before_its_rings(counting_guest, share, kutap, source):
    tid, = numbers(fly(counting_guest, source, HANG + f"""
        fly -S -o $d/t.kutap --buffer 256k
        hang hung-in-vfork
        for turn in 1 2 3 4 5 6; do work calls 8000 >/dev/null; sleep 0.15; done
        ask snapshot; land
        {END}; mv $d/*.kutap ."""))
    trace = snapshots(share)[0]
    assert not kutap.json_lines("events", trace, "--tid", tid)
    check_is_the_finding(kutap, trace, tid, "clone")


def test_a_thread_that_hangs_its_files_in_proc_holds_up_nothing(guest, share, kutap, source):
    tid, = numbers(guest.run(HANG + f"""
        modprobe fuse; hang hung-in-exec
        kutap record --source {source} -d 500ms -o t.kutap
        {END}; umount -l /tmp/fuse-file"""))
    wait, = kutap.json_lines("spans", share / "t.kutap", "--tid", tid)
    assert wait["dur_ns"] == kutap.json("info", share / "t.kutap")["duration_ns"]
    assert tid in [stall["tid"] for stall in kutap.json("explain", share / "t.kutap")["stalls"]]


@pytest.mark.slow
def test_a_hung_thread_is_found_among_100000(boot, kernel, share, kutap):
    if kernel.name != "6.12":
        pytest.skip("making the threads is slow, so one kernel is enough")
    tid, idler = numbers(boot(count=True, memory_mib=6144).run(HANG + """
        sysctl -q kernel.pid_max=400000 kernel.threads-max=400000; ulimit -u 400000
        hang hung-in-vfork 100000; echo $scene; sleep 5
        for source in module tracefs; do
            kutap record --source $source -d 100ms -o /tmp/$source.kutap
        done
        mv /tmp/*.kutap .""", timeout=1800))
    for source in "module", "tracefs":
        check_is_the_finding(kutap, share / f"{source}.kutap", tid, "clone")
    assert len(kutap.json_lines("spans", share / "module.kutap", "--pid", idler)) == 100_001
