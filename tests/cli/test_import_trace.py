# SPDX-License-Identifier: MIT
"""KUtrace's .trace files, made by hand. A tick is 20 ns, so 50 are a microsecond."""

import gzip

import pytest

from tests.export.kutrace_file import (IPC, LLC, RETURN, SWITCH, TIME_DELTA, WRAPPED, Block, base40,
                                       pack)
from tests.export.scenes import brief

READ, TIMER, RESCHEDULE, WAKEUP, MARK = 0x800, 0x5ec, 0x5fd, 0x206, 0x20a


def first_block():
    block = Block(tid=100, name="api").name(0, 0x008, 0, "read").name(0, 0x005, 0xec, "timer")
    return block.name(0, 0x005, 0xfd, "reschedule_ipi")


@pytest.fixture
def read(kutap, tmp_path):
    """read(COMMAND, BLOCK..., flags=) checks that a trimmed copy reads the same."""
    def run(command, *blocks, **options):
        (tmp_path / "t").write_bytes(pack(*blocks, **options))
        lines = kutap.json_lines(command, tmp_path / "t")
        kutap("trim", tmp_path / "t", "-o", tmp_path / "copy")
        assert kutap.json_lines(command, tmp_path / "copy") == lines
        return lines

    return run


def pick(lines, *keys):
    return [tuple(line.get(key) for key in keys) for line in lines]


@pytest.mark.parametrize("sched", [0xdff, 0x9ff])
def test_a_call_is_followed_across_switches(read, sched):
    block = first_block().put(50, READ, 3).put(100, sched).name(150, 0x002, 200, "db")
    block.put(150, SWITCH, 200).put(200, sched + RETURN).put(250, WAKEUP, 100).put(300, sched)
    block.put(350, SWITCH, 100).put(400, sched + RETURN).put(450, READ + RETURN, 65525)
    spans = read("spans", block)
    assert brief(spans) == ["0-1 user api", "1-2 syscall read", "2-3 sched sched",
                            "3-4 sched sched", "4-6 user db", "6-7 sched sched",
                            "7-8 sched sched", "8-9 syscall read"]
    assert pick([span for span in spans if "result" in span], "result", "errno") == [
        (-11, "EAGAIN")]
    assert pick([span for span in spans if span["kind"] == "wait" and span["tid"] == 100],
                "start_ns", "dur_ns", "call") == [(3000, 2000, "read"), (5000, 2000, "read")]


def test_the_scheduler_ends_an_old_reschedule_interrupt(read):
    block = first_block().put(50, RESCHEDULE).put(100, 0x9ff).put(150, 0xbff).put(200, MARK)
    assert brief(read("spans", block)) == ["0-1 user api", "1-2 irq reschedule_ipi",
                                           "2-3 sched sched", "3-4 user api"]


def test_merged_calls_and_both_banks(read):
    block = first_block().name(0, 0x00c, 3, "read32").put(50, READ, 50 << 24 | 0xfe << 16 | 7)
    block.put(150, 0xc03, 50 << 24 | 5 << 16)
    assert pick([span for span in read("spans", block) if span["kind"] == "syscall"],
                "name", "dur_ns", "arg", "result") == [("read", 1000, 7, -2),
                                                       ("read32", 1000, 0, 5)]


def test_low_interrupt_numbers_keep_their_names(read):
    block = first_block().name(0, 0x005, 11, "arch_timer").put(50, 0x50b, 50 << 24)
    assert brief(read("spans", block)) == ["0-1 user api", "1-2 irq arch_timer"]


@pytest.mark.parametrize("flags, before, inside", [
    (IPC, (1250, None), (3000, None)),
    (LLC, (None, 1024), (None, 32768)),
    (IPC | LLC, (1000, 8), (2000, 64)),
])
def test_side_blocks(read, flags, before, inside):
    blocks = first_block().put(50, READ, 50 << 24, side=0xe9), Block(200, cpu=1).put(200, MARK)
    spans = [span for span in read("spans", *blocks, flags=flags) if span["cpu"] == 0]
    assert pick(spans[:2], "ipc_milli", "llc_misses") == [before, inside]


def test_time_deltas_and_late_stores(read):
    block = first_block().put(50, MARK).put(5_000_050, TIME_DELTA, 5_000_000).put(5_000_050, MARK)
    block.put(5_000_000, MARK).put(5_900_000, MARK)
    assert pick(read("events", block), "time_ns") == [
        (1000,), (100_001_000,), (100_001_000,), (118_000_000,)]


def test_a_wrapped_file_is_put_in_order(read):
    stale = first_block().put(50, MARK, base40("stale"))
    newer = Block(10**6 + 100, tid=100, name="api").put(10**6 + 100, READ + RETURN)
    newer.words += [2**64 - 1]
    newer.put(10**6 + 200, MARK, base40("stale"))
    older = Block(10**6, tid=100, name="api").put(10**6 + 50, READ)
    assert pick(read("events", stale, newer, older, flags=WRAPPED), "time_ns", "type", "name") == [
        (1000, "syscall_enter", "read"), (2000, "syscall_exit", "read")]


def test_marks(read):
    block = first_block().put(50, MARK, 0x0255f3d0).put(100, 0x20b, base40("/hello"))
    block.put(150, 0x20c, base40("a-9.z/")).put(200, 0x20d, 4_000_000_000)
    assert pick(read("events", block), "name", "value") == [
        ("hello", None), ("/hello", None), ("a-9.z/", None), ("mark", 4_000_000_000)]


def test_rpcs_have_the_method_that_their_id_had_then(read):
    block = first_block().name(50, 0x003, 7, "Get").put(50, 0x201, 80 << 16 | 7).put(100, 0x201, 0)
    block.name(150, 0x003, 7, "Put").put(150, 0x202, 7).put(200, 0x203, 9).put(250, 0x203, 0)
    assert pick(read("events", block), "step", "id", "name") == [
        ("begin", "7", "Get"), ("switch", "0", ""), ("response", "7", "Put"),
        ("switch", "9", ""), ("switch", "0", "")]
    assert pick(read("spans", block), "rpc_id") == [(None,), ("7",), (None,), ("7",), ("9",)]


def test_locks_and_queues(read):
    block = first_block().name(0, 0x007, 5, "table.cc:42").name(0, 0x105, 2, "work")
    block.put(10, 0x210, 5).put(20, 0x211, 5).put(30, 0x212, 5)
    block.put(40, 0x201, 7).put(50, 0x21a, 2).put(60, 0x201, 0).put(70, 0x21b, 2).put(80, 0x201, 7)
    events = [event for event in read("events", block) if event["type"] != "rpc"]
    assert pick(events, "name", "step", "direction", "id") == [
        ("table.cc:42", "contended", None, "5"), ("table.cc:42", "acquired", None, "5"),
        ("table.cc:42", "released", None, "5"), ("work", None, "in", "7"),
        ("work", None, "out", "7")]


def test_packets_and_messages(read):
    block = first_block()
    for event in range(0x214, 0x218):
        block.put(event, event, 0xdeadbeef)
    assert pick(read("events", block), "type", "direction", "hash") == [
        (kind, direction, "0xdeadbeef") for kind in ("packet", "message")
        for direction in ("in", "out")]


def test_samples_frequency_ipis_and_idle_states(read):
    block = first_block().put(10, 0x280, 3400, 0xffffffff81000000).put(20, 0x101, 0, 0x401000)
    block.put(30, 0x21c, 800).put(40, 0x207, 3).put(50, 0x21e, 2).put(60, 0x208, 0x20)
    keys = "address", "user", "khz", "target_cpu", "idle_state"
    assert [(event["type"], *(event[key] for key in keys if key in event))
            for event in read("events", block.put(70, 0x21f))] == [
        ("sample", "0xffffffff81000000"), ("frequency", 3_400_000, 0),
        ("sample", "0x401000", True), ("frequency", 800_000, 0), ("ipi", 3), ("ipi", 2),
        ("idle_enter", 32), ("idle_exit",)]


def test_renames_long_ids_and_named_idle_threads(read):
    block = first_block().name(50, 0x002, 100, "ls").put(100, 0xdff)
    block.name(100, 0x002, 70000 % 65536, "db").put(100, SWITCH, 70000).put(100, 0xfff)
    block.put(150, 0xdff).name(150, 0x002, 11, "idle: cpu0").put(150, SWITCH, 11).put(150, 0xfff)
    spans = [span for span in read("spans", block.put(200, TIMER)) if span["kind"] != "wait"]
    assert pick(spans, "name", "tid") == [("api", 100), ("ls", 100), ("db", 70000), ("idle", 0)]


def test_it_may_be_compressed(kutap, tmp_path):
    data = pack(first_block().put(50, READ, 50 << 24))
    (tmp_path / "t").write_bytes(gzip.compress(data[:999]) + gzip.compress(data[999:]))
    assert brief(kutap.json_lines("spans", tmp_path / "t")) == ["0-1 user api", "1-2 syscall read"]


def test_an_old_version_is_refused(kutap, tmp_path):
    (tmp_path / "t").write_bytes(pack(first_block(), version=2))
    done = kutap("info", tmp_path / "t", check=False)
    assert done.returncode == 1 and "older than format version 3" in done.stderr


@pytest.mark.parametrize("number, name", [(512, "ERESTARTSYS"), (516, "ERESTART_RESTARTBLOCK"),
                                          (524, "ENOTSUPP"), (528, "EJUKEBOX")])
def test_the_kernels_own_errors_have_names(read, number, name):
    block = first_block().put(50, READ, 3).put(100, READ + RETURN, 65536 - number)
    assert pick(read("events", block)[-1:], "result", "errno") == [(-number, name)]
