# SPDX-License-Identifier: MIT
"""What sleeps were for. The truth is the kernel's own counts, and how each device was set up."""

import csv
import io

import pytest
from test_descriptors import path_in_trace

MS = 1000000
CGROUPS = "/sys/fs/cgroup"
SLOW_DISK = "modprobe null_blk gb=1 irqmode=2 completion_nsec=10000000"
NULLB = "/sys/kernel/config/nullb/nullb0"
# modprobe would unload configfs too, which on 5.10 leaves an RCU callback behind.
NO_EXT4 = f"umount /tmp/disk; rmdir {NULLB}; umount /sys/kernel/config; rmmod null_blk"
SYNC = "/tmp/syncer if=/dev/zero of=/tmp/disk/log bs=4k count=8 oflag=dsync status=none"


def ext4(queue_depth=64):
    """Mounts a slow disk on /tmp/disk. In Linux 5.10 only configfs can make it keep its data."""
    return f"""
        {SLOW_DISK} hw_queue_depth={queue_depth} nr_devices=0
        mount -t configfs configfs /sys/kernel/config; mkdir {NULLB}
        echo 1 >{NULLB}/memory_backed; echo 1 >{NULLB}/power
        # A fresh ext4 would otherwise go on initializing itself in the background.
        mkfs.ext4 -q -F -b 4096 -N 256 -J size=4 -E lazy_itable_init=0,nodiscard /dev/nullb0 64M
        mkdir -p /tmp/disk; mount /dev/nullb0 /tmp/disk"""


@pytest.fixture
def record(counting_guest, share, kutap, source):
    """Records a script, and gives its sleeps. `before` and `after` run outside the recording."""

    def run(script, before="", after=""):
        (share / "script").write_text(script)
        counting_guest.run(f"""
            cp script /tmp; for name in syncer other; do cp $(type -P dd) /tmp/$name; done
            {before}
            kutap record --source {source} -o /tmp/t.kutap -- bash -e /tmp/script
            {after}
            mv /tmp/t.kutap .""")
        table = kutap("export", share / "t.kutap", "--format", "waits-csv", "-o", "-").stdout
        waits = list(csv.DictReader(io.StringIO(table)))
        for wait in waits:
            for key in "dur_ns", "queued_ns":
                wait[key] = int(wait[key] or 0)
        return waits

    return run


def having(waits, **wanted):
    return [wait for wait in waits if wanted.items() <= wait.items()]


def total(waits, key="dur_ns"):
    return sum(wait[key] for wait in waits)


def pids(waits, comm):
    return {wait["pid"] for wait in having(waits, thread=comm)}


def disk_counts(share, name):
    """How the fields of /sys/block/*/stat, which are /proc/diskstats's, changed."""
    before, after = ([int(word) for word in line.split()]
                     for line in (share / name).read_text().splitlines())
    return [new - old for old, new in zip(before, after)]


def test_direct_reads_wait_for_the_device_as_long_as_the_kernel_says(record, share, kutap):
    waits = record("""
        cat /sys/block/nullb0/stat >/tmp/stat
        /tmp/syncer if=/dev/nullb0 of=/dev/null bs=4k count=12 iflag=direct status=none
        cat /sys/block/nullb0/stat >>/tmp/stat
        stage_io submit /dev/nullb0 3; stage_stall touch /dev/nullb0 5""",
                   SLOW_DISK, "modprobe -r null_blk; mv /tmp/stat .")
    reads = having(waits, thread="syncer", detail="block_io")
    counts = disk_counts(share, "stat")
    assert len(reads) == counts[0] == 12
    assert total(reads) == pytest.approx(counts[3] * MS, rel=0.05)
    assert total(reads, "queued_ns") < 0.01 * total(reads)
    assert {(wait["disk"], wait["blocker_pid"]) for wait in reads} == {("nullb0", "")}
    for comm, count in ("submit", 3), ("db", 5):
        assert len(having(waits, thread=comm, detail="block_io", disk="nullb0")) == count

    rows = kutap.json("stats", share / "t.kutap", "--by", "resource", "--comm", "syncer")
    disk, = having(rows["resource"], kind="device")
    assert (disk["name"], disk["count"]) == ("nullb0", 12)
    assert disk["device_ns"] == pytest.approx(12 * 10 * MS, rel=0.05)


@pytest.mark.slow
def test_a_neighbour_that_fills_no_queue_is_not_blamed_for_a_slow_disk(record, kernel, source):
    waits = record(f"""
        /tmp/other if=/dev/nullb0 of=/dev/null bs=4k count=40 skip=50000 iflag=direct status=none &
        {SYNC} count=12; wait""", ext4(), NO_EXT4)
    own = having(waits, thread="syncer", disk="nullb0")
    assert {wait["detail"] for wait in own} == {"block_io", "journal"}
    assert total(own) >= 8 * 2 * 10 * MS
    if source == "module":
        assert having(own, resource=path_in_trace(kernel, "/tmp/disk/log", "/tmp/disk")) == own
    else:
        # A file has its name only once the recorder has looked it up.
        named = having(own, resource="/tmp/disk/log")
        assert named == own[-len(named):] and total(named) >= 8 * 2 * 10 * MS
    assert total(own, "queued_ns") < 0.05 * total(own)
    assert not any(wait["blocker_pid"] for wait in waits)


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["none", "mq-deadline"])
def test_the_program_that_fills_the_queue_is_blamed_also_through_the_journal(record, scheduler):
    waits = record("""
        for i in {1..16}; do
            /tmp/other if=/dev/zero of=/dev/nullb0 bs=4k seek=$((50000 + i * 1000)) count=40 \\
                oflag=direct status=none &
        done
        sleep 0.05
        /tmp/syncer if=/dev/nullb0 of=/dev/null bs=4k count=2 iflag=direct status=none &
        # Several commits, as one may by luck find a tag free and wait in no queue.
        for i in {1..5}; do /tmp/syncer if=/dev/null of=/tmp/disk/$i conv=fsync status=none; done
        wait""",
                   f"""{ext4(4)}; touch /tmp/disk/old; sync
                       echo {scheduler} >/sys/block/nullb0/queue/scheduler""", NO_EXT4)
    for detail in "block_io", "journal":
        own = having(waits, thread="syncer", disk="nullb0", detail=detail)
        assert total(own, "queued_ns") > 0.3 * total(own) > 0
        assert {wait["blocker_pid"] for wait in own} - {""} <= pids(waits, "other")
        assert total([wait for wait in own if wait["blocker_pid"]]) > 0.5 * total(own)


@pytest.mark.slow
def test_partitions_and_mapped_devices_name_the_disk_that_was_waited_for(record):
    waits = record("""
        read="of=/dev/null bs=4k count=5 iflag=direct status=none"
        /tmp/syncer if=/dev/dm-0 $read; /tmp/other if=/dev/dm-1 $read""", f"""
        {SLOW_DISK}; modprobe -a brd dm-delay; addpart /dev/nullb0 1 4096 8192
        dmsetup create linear --noudevsync --table '0 8192 linear /dev/nullb0p1 0'
        dmsetup create delayed --noudevsync --table '0 8192 delay /dev/ram0 0 20'""",
                   "dmsetup remove_all --noudevsync; modprobe -r null_blk brd dm-delay")
    for comm, disk, least_ns in ("syncer", "nullb0", 10 * MS), ("other", "dm-1", 15 * MS):
        reads = having(waits, thread=comm, detail="block_io")
        assert [wait["disk"] for wait in reads] == 5 * [disk]
        assert total(reads) > 0.95 * 5 * least_ns
        assert total(reads, "queued_ns") < 0.01 * total(reads)


@pytest.mark.slow
def test_throttled_writers_and_writeback_are_charged_to_the_dirtier(record, source):
    waits = record("""
        /tmp/other if=/dev/zero of=/tmp/disk/big bs=64k count=600 status=none &
        sleep 0.3; /tmp/syncer if=/dev/zero of=/tmp/disk/small bs=4k count=200 status=none
        wait""", f"""
        {ext4(2)}; echo 64 >/sys/block/nullb0/queue/max_sectors_kb
        ratio=$(</proc/sys/vm/dirty_ratio); echo 4000000 >/proc/sys/vm/dirty_bytes""",
                   f"echo $ratio >/proc/sys/vm/dirty_ratio; {NO_EXT4}")
    hog = having(waits, thread="other", detail="dirty_pages")
    assert total(hog) > 0.5 * total(having(waits, thread="other"))
    assert {(wait["disk"], wait["blocker_pid"]) for wait in hog} == {("nullb0", "")}
    blamed = {wait["blocker_pid"] for wait in having(waits, thread="syncer", detail="dirty_pages")}
    assert blamed == (pids(waits, "other") if source == "module" else {""})


def test_memory_high_names_the_ancestor_that_has_the_limit(record, share, kutap):
    group = f"{CGROUPS}/tight"
    waits = record(f"""
        (echo $BASHPID >{group}/inner/cgroup.procs
         exec /tmp/syncer if=/dev/zero of=/dev/null bs=5M count=1 status=none)""", f"""
        echo +memory >{CGROUPS}/cgroup.subtree_control
        mkdir -p {group}/inner; echo +memory >{group}/cgroup.subtree_control
        echo 4M >{group}/memory.high""", f"cp {group}/memory.events .; rmdir {group}/inner {group}")
    events = dict(line.split() for line in (share / "memory.events").read_text().splitlines())
    asleep = having(waits, thread="syncer", detail="memory_high")
    assert 0 < len(asleep) <= int(events["high"])
    assert {(wait["reason"], wait["resource"], wait["cgroup_limit"]) for wait in asleep} == {
        ("memory", "/tight", "memory.high")}
    assert not having(waits, thread="syncer", reason="timer")
    reclaims = kutap.json_lines("events", share / "t.kutap", "--type", "reclaim_limit")
    assert len(reclaims) == int(events["high"])


def test_every_thread_of_a_stopped_process_names_the_sender(record, share, kutap):
    waits = record("""
        stage_stall work pool 3 100 10 10000 >/dev/null & target=$!
        until [[ $(cat /proc/$target/task/*/comm) == *pool*pool*pool* ]]; do sleep 0.01; done
        kill -URG $target; /tmp/stopper -STOP $target; sleep 0.1; kill -CONT $target
        wait -f $target""", "cp $(type -P kill) /tmp/stopper")
    signals = kutap.json_lines("events", share / "t.kutap", "--type", "signal")
    assert [event["comm"] for event in signals] == ["stopper", "bash"]
    stopped = having(waits, reason="stopped")
    assert len({wait["tid"] for wait in stopped}) >= 3
    assert {wait["blocker_pid"] for wait in stopped} == {str(signals[0]["pid"])}


def test_kernel_locks_are_named_without_their_addresses(record, kernel, source):
    """A direct write to a file holds its inode's rwsem. Moving to a cgroup takes cgroup_mutex."""
    if kernel.name == "5.10":
        pytest.skip("it has no tracepoints for contention")
    waits = record("""
        write="if=/dev/zero of=/tmp/disk/shared bs=4k count=4 oflag=direct,append conv=notrunc"
        /tmp/other $write status=none & /tmp/syncer $write status=none; wait
        # At a real-time priority the second gets its turn before RCU lets the first go on.
        chrt -f -p 1 $$
        for name in a b; do (echo $BASHPID >/sys/fs/cgroup/cgroup.procs) & done; wait""",
                   f"{ext4()}; touch /tmp/disk/shared", NO_EXT4)
    locked = having(waits, detail="kernel_lock")
    writers = [wait for wait in locked if wait["thread"] in ("syncer", "other")]
    name, = {wait["resource"] for wait in writers if wait["dur_ns"] > 5 * MS}
    kind, number = name.split()
    assert kind == ("rt_mutex" if kernel.name.endswith("-rt") else "rwsem")
    assert int(number, 16) < 1 << 32
    assert total(writers) > 3 * 10 * MS
    if source == "module" and "CONFIG_KALLSYMS_ALL=y" in (kernel.headers / ".config").read_text():
        assert having(locked, resource="cgroup_mutex")
    elif source == "module":
        assert any(wait["resource"].startswith("mutex ") for wait in having(locked, thread="bash"))
