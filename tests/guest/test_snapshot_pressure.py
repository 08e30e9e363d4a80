# SPDX-License-Identifier: MIT
"""Snapshots that are taken while memory is short, or while the disk hangs."""

import json
import shutil

import pytest
from flight import audit, fly, snapshots

from tools.guest import CHECKOUT
from tools.guest.kbuild import build_module

MIB = 1 << 20
slow = pytest.mark.slow

SHELL = r"""
box=/sys/fs/cgroup/pressure-$$; home=
# limit FILE VALUE: recorders will run in a child of a cgroup that has this limit.
limit() {
    test -e /sys/fs/cgroup/memory || echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p $box/inner; echo $2 >$box/$1; home=$box/inner
    test -e /sys/fs/cgroup/memory || echo +memory >$box/cgroup.subtree_control
}
printf '#!/bin/sh\ntest -z "$1" || echo $$ >$1/cgroup.procs; shift; exec kutap "$@"' >$d/enter
kutap() { if [ $1 = record ]; then exec sh $d/enter "$home" "$@"; else command kutap "$@"; fi; }
fill() { taskset 1 pressure fill $1 & taskset 2 pressure fill $1; wait $!; }
# disk MIB: a file system with a page cache, whose blocks are charged to no recorder.
disk() {
    modprobe -a loop ext4; fallocate -l $1M $d/image
    mkfs.ext4 -q -E nodiscard $d/image; mkdir $d/disk; mount -o loop $d/image $d/disk
}
kills() { grep oom_kill /proc/vmstat; }
kills_before=$(kills)
finish() {
    land; test "$(kills)" = "$kills_before"
    if [ -e $d/disk ]; then cp $d/disk/*.kutap .; umount $d/disk; rm $d/image; fi
    if [ -n "$home" ]; then rmdir $home $box; fi
}
"""


def press(guest, source, script):
    return fly(guest, source, SHELL + script, timeout=900)


def stalls_in(kutap, path):
    return [event["name"]
            for event in kutap.json_lines("events", path, "--type", "mark", "--comm", "kutap")]


def assert_cut_around_the_stall(kutap, build_dir, path):
    [problem] = kutap.json("info", path)["problems"]
    assert "left out" in problem and stalls_in(kutap, path) == ["timeout"]
    [report] = audit(build_dir, [path], sound=False)
    assert report["cpus"] == 2 and not report["holes"]


def assert_whole(build_dir, share, result, ring_mib):
    answer = json.loads(result.stdout)
    assert answer["file_bytes"] > 0.95 * 2 * ring_mib * MIB and not answer["left_out_bytes"]
    assert audit(build_dir, snapshots(share))[0]["cpus"] == 2


@slow
@pytest.mark.parametrize("limit, ring_mib, options", [
    ("memory.max 28M", 16, ""), ("memory.max 24M", 12, ""),
    ("memory.max 8M", 16, "--with sample")])
def test_rings_that_are_larger_than_the_cgroup(guest, share, build_dir, limit, ring_mib, options):
    result = press(guest, "module", f"""
        disk 64; limit {limit}; fly -S --buffer {ring_mib}M {options} -o $d/disk/t.kutap
        fill {ring_mib}; kutap snapshot --json; finish""")
    assert_whole(build_dir, share, result, ring_mib)


@slow
def test_it_stays_below_memory_high_also_when_compressing(guest, share, build_dir):
    result = press(guest, "module", """
        disk 64; limit memory.high 20M; fly -S -z --buffer 16M -o $d/disk/t.kutap
        fill 16; ask snapshot; grep high $box/memory.events; finish""")
    assert result.stdout == "high 0\n"
    assert audit(build_dir, snapshots(share))[0]["events"] > 0.9 * 32 * MIB / 56


@slow
def test_a_limit_of_cgroup_v1(boot, share, build_dir):
    guest = boot()
    if guest.run("""
            mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
            mount -t cgroup -o memory memory /sys/fs/cgroup/memory""", check=False).status:
        pytest.skip("this kernel has no memory controller for cgroup v1")
    result = press(guest, "module", """
        box=/sys/fs/cgroup/memory/box; disk 64; limit memory.limit_in_bytes 28M
        fly -S --buffer 16M -o $d/disk/t.kutap; fill 16; kutap snapshot --json; finish""")
    assert_whole(build_dir, share, result, 16)


@slow
def test_a_machine_that_has_less_left_than_the_rings(boot, share, build_dir, source):
    result = press(boot(memory_mib=640), source, """
        disk 112; fly -S --buffer 40M -o $d/disk/t.kutap
        # In steps, so that the conversion from tracefs keeps up.
        for _ in {1..42}; do fill 1; ask ping; done
        pressure leave 39 >$d/left & application=$!
        await test -s $d/left; kutap snapshot --json; kill $application; finish""")
    assert_whole(build_dir, share, result, 40)


@pytest.mark.parametrize("source, limit, options", [
    ("module", "memory.max 8M", ""),
    pytest.param("module", "memory.max max", "", marks=slow),
    pytest.param("module", "memory.max 8M", "--after 10ms --metrics $d/disk/m.prom", marks=slow),
    pytest.param("tracefs", f"memory.max +{7 * MIB}", "", marks=slow),
    pytest.param("tracefs", "memory.max max", "", marks=slow)])
@pytest.mark.parallel
@pytest.mark.slow
def test_the_stall_outlasts_a_disk_that_hangs(guest, share, kutap, source, limit, options):
    """A limit after + is beyond what the start took, which with tracefs depends on the kernel."""
    limit, _, more = limit.partition(" +")
    result = press(guest, source, f"""
        disk 32; limit {limit}{" max" * bool(more)}
        fly --trigger mark:timeout --buffer 2M {options} -o $d/disk/t.kutap
        [ -z "{more}" ] || echo $(($(<$box/memory.current) + {more or 0})) >$box/memory.max
        fill 2
        fsfreeze -f $d/disk; kutap mark timeout; await grep -q fired $d/log
        sleep 5 & hang=$!; fill 3; wait $hang
        fsfreeze -u $d/disk; await grep -q wrote $d/log; kutap status --json; finish""")
    assert stalls_in(kutap, share / "t.000001.kutap") == ["timeout"]
    info = kutap.json("info", share / "t.000001.kutap")
    assert info["complete"] and not info["problems"]
    if "max max" not in limit:
        assert "newer events were lost" in result.stderr
    elif source == "module":
        assert json.loads(result.stdout)["lost_events"] == 0


@slow
@pytest.mark.parallel
def test_so_does_one_that_comes_while_another_snapshot_hangs(guest, share, kutap, source):
    press(guest, source, """
        disk 32; fly --trigger mark:first --trigger mark:second -o $d/disk/t.kutap
        fsfreeze -f $d/disk; kutap mark first; sleep 1; fill 2; sleep 1
        kutap mark second; sleep 1; fill 2; fill 2
        fsfreeze -u $d/disk; await test -e $d/disk/t.000002.kutap; finish""")
    assert [stalls_in(kutap, path) for path in snapshots(share)] == [["first"], ["second"]]


@slow
def test_a_hanging_log_and_metrics_file_cost_no_stall(guest, share, kutap):
    press(guest, "module", """
        disk 32; ln -sf $d/disk/log $d/log
        fly --trigger mark:timeout --metrics $d/disk/m.prom -o $d/disk/t.kutap
        await test -e $d/disk/m.prom; fsfreeze -f $d/disk; sleep 16
        kutap mark timeout; sleep 1; fill 2
        fsfreeze -u $d/disk; await test -e $d/disk/t.000001.kutap; finish""")
    assert stalls_in(kutap, share / "t.000001.kutap") == ["timeout"]


@slow
def test_a_file_in_memory_is_compressed_and_then_cut_to_fit(guest, share, kutap, build_dir):
    result = press(guest, "module", """
        limit memory.max 28M; fly --trigger mark:timeout --buffer 16M -o $d/t.kutap
        fill 16; ask snapshot; mv $d/t.000001.kutap .
        echo $(( $(<$box/memory.current) + (4 << 20) )) >$box/memory.max
        kutap mark timeout; await grep -q 'wrote.*000002\\|no snapshot' $d/log
        mv $d/t.000002.kutap .; finish""")
    whole, cut = snapshots(share)
    assert audit(build_dir, [whole])[0]["events"] > 0.9 * 32 * MIB / 56
    assert_cut_around_the_stall(kutap, build_dir, cut)
    assert "left out" in result.stderr


@slow
def test_an_older_modules_rings_are_cut_to_fit(kernel, boot, share, kutap, build_dir, tmp_path):
    source = shutil.copytree(CHECKOUT / "module", tmp_path / "older")
    device = source / "device.c"
    device.write_text(device.read_text().replace(
        ".features = ", ".features = (KUTAP_FEATURE_OVERWRITE | KUTAP_FEATURE_TRIGGERS) & "))
    guest = boot(module=build_module(kernel, source, output=tmp_path / "module"))
    result = press(guest, "module", """
        limit memory.max 16M; fly --trigger mark:timeout --after 1h --buffer 16M -o t.kutap
        fill 4; kutap mark timeout; fill 8; kutap snapshot --json 2>said; finish""")
    assert json.loads(result.stdout)["left_out_bytes"] > 16 * MIB
    assert "left out" in (share / "said").read_text()
    assert_cut_around_the_stall(kutap, build_dir, share / "t.000002.kutap")


@slow
def test_it_says_when_the_rings_no_longer_reach_the_stall(guest):
    result = press(guest, "module", """
        fly --trigger mark:timeout --after 1h --buffer 256k; kutap mark timeout; fill 1; finish""")
    assert "on 2 CPUs it begins after the stall did" in result.stderr


def test_tracefs_rings_that_cannot_fit_the_cgroup_are_refused(guest):
    result = press(guest, "tracefs", """
        limit memory.max 24M
        (kutap record -S --source tracefs --buffer 12M -d 1ms) 2>&1 || echo $?
        rmdir $home $box""")
    assert result.stdout.endswith("\n1\n") and "too large for this cgroup" in result.stdout
    assert "/memory.max" in result.stdout


@slow
def test_the_default_tracefs_rings_fit_the_cgroup(guest, share, kutap, build_dir):
    instance_mib = 10 if guest.kernel.name in ("5.10", "6.1", "6.1-arm64") else 0
    result = press(guest, "tracefs", f"""
        disk 32; limit memory.max {16 + instance_mib}M; buffer=; fly -S -o $d/disk/t.kutap
        for _ in {{1..10}}; do fill 1; ask ping; done; ask snapshot; kutap status --json; finish""")
    assert MIB < json.loads(result.stdout)["buffer_bytes"] < 6 * MIB
    audit(build_dir, snapshots(share), "tracefs")
    # Reading the kernel's symbols would not fit beside them. On 5.10 tracefs gives no stacks.
    limitations = kutap.json("info", snapshots(share)[0])["limitations"]
    says_so = "call stacks lack the names of functions, because memory was short" in limitations
    assert says_so == (guest.kernel.name != "5.10")
