# SPDX-License-Identifier: MIT
"""What an ordinary user can and cannot do to a recording, and what a recording gives away."""

import pytest
from traces import BACKGROUND, count_calls, cpu_spans, numbers

AS_NOBODY = """
nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }
# refused SCRIPT: as an ordinary user, it must fail for want of permission.
refused() {
    if said=$(nobody bash -c "$1" 2>&1) || ! [[ $said =~ "not permitted"|"ermission denied" ]]; then
        echo "not refused: $1: $said" >&2
        return 1
    fi
}
"""


def test_an_ordinary_user_cannot_read_stop_or_corrupt_a_recording(guest, source, share, kutap):
    tid, = numbers(guest.run(BACKGROUND + AS_NOBODY + f"""
        cd /tmp; start t.kutap --source {source} --buffer 8M
        refused 'cat t.kutap'
        refused 'echo >>t.kutap'
        refused 'rm -f t.kutap'
        refused 'ls /proc/'$recorder/fd
        refused 'cat /proc/'$recorder/mem
        refused 'kill -STOP '$recorder
        refused 'echo 0 >/sys/kernel/tracing/tracing_on'
        if [ {source} = module ]; then
            refused 'exec </dev/kutap'
            refused 'echo 1 >/sys/module/kutap/parameters/memory_cap_mib'
        else
            for instance in /sys/kernel/tracing/instances/*; do
                refused "head -c1 $instance/per_cpu/cpu0/trace_pipe_raw"
                refused "echo 0 >$instance/tracing_on"
            done
        fi
        nobody misuse marks 1 2000
        work calls 100
        finish; mv t.kutap {share}; rm t.kutap.log"""))
    trace = share / "t.kutap"
    info = kutap.json("info", trace)
    assert (info["complete"], info["problems"], info["lost_events"]) == (True, [], 0)
    assert count_calls(kutap, trace, tid) == [100, 100]
    cpu_spans(kutap, trace)
    marks = kutap.json_lines("events", trace, "--type", "mark,rpc,lock,queue,message")
    assert len(marks) > 100 and {mark["comm"] for mark in marks} == {"misuse"}
    kutap("stats", trace)
    kutap("explain", trace)


def test_a_careless_mode_or_a_user_namespace_does_not_open_the_device(guest):
    guest.run(AS_NOBODY + """
        modprobe kutap; chmod 666 /dev/kutap
        refused 'exec </dev/kutap'
        nobody unshare -Ur true
        refused 'unshare -Ur sh -c "exec </dev/kutap"'
        modprobe -r kutap""")


def test_a_flood_is_reported_with_its_source(guest, source, share, kutap):
    pid, = numbers(guest.run(BACKGROUND + AS_NOBODY + f"""
        start t.kutap --source {source} --buffer 1M
        kill -STOP $recorder
        nobody taskset 2 work calls 300000
        kill -CONT $recorder
        finish"""))
    gap = max(kutap.json("info", share / "t.kutap")["gaps"], key=lambda g: g["lost_events"] or 0)
    assert (gap["cpu"], gap["busiest"]["pid"], gap["busiest"]["process"]) == (1, pid, "work")
    assert f"work/{pid} made" in kutap("info", share / "t.kutap").stdout


def test_a_cpu_without_memory_for_its_ring_still_comes_online(guest, share, kutap):
    guest.run(BACKGROUND + """
        echo 0 >/sys/devices/system/cpu/cpu1/online
        start t.kutap --source module --buffer 2M
        echo 1 >/sys/module/kutap/parameters/memory_cap_mib
        echo 1 >/sys/devices/system/cpu/cpu1/online
        taskset 2 work calls 100
        finish; modprobe -r kutap""")
    info = kutap.json("info", share / "t.kutap")
    assert info["cpu_ids"] == [0] and "memory" in " ".join(info["problems"])


@pytest.mark.slow
def test_rings_never_show_stale_kernel_memory(boot):
    # Debian's kernels clear every page by default, which would hide the fault.
    guest = boot(append="init_on_alloc=0")
    written, unwritten, names = numbers(guest.run("modprobe kutap; stale"))
    assert written >= 2 and unwritten > 100 and names > 4
