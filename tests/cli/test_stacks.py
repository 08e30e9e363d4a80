# SPDX-License-Identifier: MIT
"""Call stacks in info, trim and the exports, and the profile that those share."""

import gzip
import re
import struct
import subprocess
from collections import Counter

import pytest
from chunks import START, block, chunk, end
from test_explain_requests import MS, US, busy_loop
from test_manual import chunks

from tests.export import perfetto_file as perfetto

FRAMES, SAMPLES = 7, 8

SHOP = """
thread api 100
thread db 200
thread aide 201 pid=200 process=db
stacks min_wait=1ms period=1ms skipped=3 skipped_wait=7ms overwritten=2 not_unwound=1
frame hash +inlined object=/opt/secret/api build_id=c0ffee offset=0x40 file=secret.h line=7
frame parse object=/opt/secret/api build_id=c0ffee offset=0x40 file=secret.c line=12
frame libc function="" object=/lib/libc.so.6 offset=0x99
frame odd function="a;b\\x0ac 5"
frame ext4 +kernel function=secret_sync object=[secret]
stack parsing hash parse main
stack rendering odd +truncated
stack reading k:schedule libc fetch main
stack syncing k:schedule ext4 +no_user
stack replying k:try_to_wake_up reply main
0 0 run api
0 1 run db
0 2 run aide
1ms 0 stack sample api parsing 1ms
2ms 0 stack sample api parsing 1ms
3ms 0 stack sample api parsing 1ms
4ms 0 irq_enter 24 eth0
+1us 0 stack sample api rendering 1ms
4100us 0 irq_exit 24 eth0
5ms 0 softirq_enter 3
+1us 0 stack sample api replying 1ms
5200us 0 softirq_exit 3
6ms 0 syscall_enter read 3
6300us 0 switch idle sleeping
6300us 0 stack wait api reading 11ms
6300us 1 stack waker db replying 10ms api
16300us 1 wakeup api 0
17300us 0 switch api
17300us 0 syscall_exit read 1
17300us 0 syscall_enter futex 1
17300us 0 switch idle sleeping
17600us 1 wakeup api 0
17700us 0 switch api
17700us 0 switch idle sleeping
1ms 2 syscall_enter fsync 1
1ms 2 switch idle io
1ms 2 stack wait aide syncing 19ms
2ms 1 stack sample db replying 1ms
end 20ms
"""


@pytest.fixture(scope="module")
def shop(mktrace):
    return mktrace(SHOP)


@pytest.fixture
def folded(kutap):
    def run(trace, *options):
        lines = kutap("export", trace, "--format", "folded", "-o", "-", *options).stdout
        pairs = [line.rsplit(" ", 1) for line in lines.splitlines()]
        assert len(dict(pairs)) == len(pairs)
        return {stack: int(dur_ns) for stack, dur_ns in pairs}

    return run


def test_info_says_how_stacks_were_taken(kutap, mktrace, shop):
    assert kutap.json("info", shop)["stacks"] == {
        "waits": 2, "wakers": 1, "samples": 6, "min_wait_ns": MS, "sample_period_ns": MS,
        "kernel_only": False, "skipped": 3, "skipped_wait_ns": 7 * MS, "overwritten": 2,
        "not_unwound": 1}
    assert kutap.json("info", shop, "--comm", "db")["stacks"]["samples"] == 1
    assert "3 skipped to bound the cost, with 7.00 ms" in kutap("info", shop).stdout
    info = kutap.json("info", mktrace("fact hooks switch\nend 1ms"))
    assert info["stacks"] is None and "call stacks" in info["limitations"][0]
    limitation, = kutap.json("info", mktrace("stacks +kernel_only\nend 1ms"))["limitations"]
    assert "only the kernel's frames" in limitation


def test_samples_share_the_true_cpu_time_unless_they_are_far_too_few(folded, shop):
    assert folded(shop) == {
        "api;main;parse;hash": 4500 * US,
        "api;[unknown callers];a:b\\x0ac 5": 1500 * US,
        "api;[irq eth0]": 100 * US,
        "api;[softirq NET_RX]": 200 * US,
        "db;main;reply;try_to_wake_up": MS,
        "db;[not sampled]": 19 * MS,
        "db;aide;[not sampled]": MS,
    }
    assert folded(shop, "--cpu", 2) == {"db;aide;[not sampled]": MS}


def test_each_wait_goes_to_its_own_stack_or_to_none(folded, shop):
    reading = "api;main;fetch;[libc.so.6];schedule"
    busy = {
        reading + ";[waiting for a CPU]": MS,
        "api;[short waits in futex]": 300 * US,
        "api;[waiting for a CPU]": 100 * US,
        "api;[waits in futex without a stack]": 2300 * US,
        "db;aide;[user code];secret_sync;schedule": 19 * MS,
    }
    assert folded(shop, "--kind", "wait", "--no-idle") == busy
    assert folded(shop, "--kind", "wait") == busy | {reading: 10 * MS}
    assert folded(shop, "--kind", "wall") == busy | {reading: 10 * MS} | folded(shop)
    assert folded(shop, "--kind", "wait", "--tid", 100, "--from", "16ms", "--to", "17ms") == {
        reading: 300 * US, reading + ";[waiting for a CPU]": 700 * US}


@pytest.mark.parametrize("operation, is_idle", [(0, False), (9, True)])
def test_a_condition_variable_is_idle_and_a_mutex_is_not(folded, mktrace, operation, is_idle):
    trace = mktrace("thread a 1\n0 0 run a\n1ms 0 syscall_enter futex\n"
                    f"1ms 0 futex 64 {operation}\n1ms 0 switch idle sleeping\nend 3ms")
    assert sum(folded(trace, "--kind", "wait", "--no-idle").values()) == (0 if is_idle else 2 * MS)


def test_a_service_or_a_request_has_its_own_profile(kutap, folded, mktrace):
    machine = busy_loop()
    machine.lines += ["stacks period=100ms", "stack slow keys main", "stack spare expire main",
                      "thread other 300", "0 5 run other"]
    for time_ms in range(150, 3000, 100):
        stack = "slow" if time_ms < 1100 else "spare"
        machine.at(time_ms * MS, "cache", f"stack sample cache {stack} 100ms")
    trace = mktrace("\n".join([*machine.lines, "end 3s"]))
    assert {"cache;main;expire", "other;[not sampled]"} < set(folded(trace))
    service = folded(trace, "--port", 6000)
    assert max(service.values()) == service["cache;main;keys"] == pytest.approx(1017 * MS, abs=MS)
    assert not any("expire" in stack or "other" in stack for stack in service)
    delayed, = [request for request in kutap.json_lines("requests", trace)
                if request["start_ns"] == 300 * MS]
    assert folded(trace, "--request", delayed["id"], "--kind", "wall") == {
        "cache;main;keys": delayed["dur_ns"]}
    assert "has the id 7" in kutap("export", trace, "--request", 7, "-o", "-", "--format", "folded",
                                   check=False).stderr
    assert kutap("export", trace, "--kind", "cpu", "--format", "csv", "-o", "-",
                 check=False).returncode == 2


def test_a_thread_that_owes_a_reply_is_not_idle(folded, mktrace):
    machine = busy_loop()
    machine.sleep(400 * MS, 900 * MS, "cache", call="nanosleep")
    machine.sleep(2000 * MS, 2500 * MS, "cache", call="nanosleep")
    trace = mktrace("\n".join([*machine.lines, "end 3s"]))
    asleep = "cache;[waits in nanosleep without a stack]"
    assert folded(trace, "--kind", "wait")[asleep] == 1000 * MS
    assert folded(trace, "--kind", "wait", "--no-idle")[asleep] == 500 * MS


def stats_totals(kutap, trace, *options):
    def total(table):
        return sum(row["total_ns"]
                   for row in kutap.json("stats", trace, "--by", table, *options)[table])

    return {"cpu": total("cpu"), "wait": total("wait") + total("runqueue")}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("options", [(), ("--from", "1ms", "--to", "4ms"), ("--tid", 1003)])
def test_totals_are_those_of_stats(kutap, folded, mktrace, seed, options):
    trace = mktrace(events=20000, seed=seed, stacks=True)
    for kind, total_ns in stats_totals(kutap, trace, *options).items():
        stacks = folded(trace, "--kind", kind, *options)
        assert sum(stacks.values()) == pytest.approx(total_ns, rel=0.01)
        assert sum(ns for stack, ns in stacks.items() if ";main;" in stack) > total_ns / 4


def test_pprof_has_mappings_inlined_lines_and_labels(kutap, shop):
    data = gzip.decompress(kutap("export", shop, "--format", "pprof", "-o", "-", text=False).stdout)

    def every(message, wanted):
        return [value for number, value in perfetto.repeated(message) if number == wanted]

    def by_id(wanted):
        return {perfetto.fields(message)[1]: message for message in every(data, wanted)}

    strings = [text.decode() for text in every(data, 6)]
    assert [strings[perfetto.fields(kind)[1]] for kind in every(data, 1)] == [
        "samples", "cpu", "wait", "wall"]
    sample, = [sample for sample in every(data, 2) if every(sample, 2)[0] == 3]
    assert every(sample, 2) == [3, 4500 * US, 0, 4500 * US]
    labels = {strings[label[1]]: label.get(3) or strings[label[2]]
              for label in map(perfetto.fields, every(sample, 3))}
    assert labels == {"process": "api", "thread": "api", "activity": "running", "pid": 100,
                      "tid": 100}
    inner, _ = (by_id(4)[number] for number in every(sample, 1))
    mapping = perfetto.fields(by_id(3)[perfetto.fields(inner)[2]])
    assert (strings[mapping[5]], strings[mapping[6]], perfetto.fields(inner)[3]) == (
        "/opt/secret/api", "c0ffee", 0x40)
    lines = [(perfetto.fields(by_id(5)[line[1]]), line[2])
             for line in map(perfetto.fields, every(inner, 4))]
    assert [(strings[function[2]], strings[function[4]], line) for function, line in lines] == [
        ("hash", "secret.h", 7), ("parse", "secret.c", 12)]


@pytest.mark.slow
def test_go_tool_pprof_agrees_with_stats(kutap, mktrace, shop, tmp_path, pytestconfig):
    def pprof(*options):
        return subprocess.run(["go", "tool", "pprof", "-unit=ns", *options, tmp_path / "t.pprof"],
                              check=True, capture_output=True, text=True).stdout

    kept = pytestconfig.getoption("--traces")
    for trace in (mktrace(events=50000, seed=3, stacks=True),
                  kept / "java_reentrant_lock.kutap", kept / "keys.kutap"):
        kutap("export", trace, "-o", tmp_path / "t.pprof")
        assert "Type: cpu" in pprof("-top")
        for kind, total_ns in stats_totals(kutap, trace).items():
            total = re.search(r"of (\d+)ns total", pprof("-top", f"-sample_index={kind}"))[1]
            assert int(total) == pytest.approx(total_ns, rel=0.01)
    assert "keysCommand" in pprof("-top", "-cum")
    kutap("export", shop, "-o", tmp_path / "t.pprof")
    assert re.search(r"4500000ns .* hash secret.h:7 \(inline\)",
                     pprof("-top", "-lines", "-tagfocus=process=api"))


def test_perfetto_has_samples_waits_and_wakers(kutap, shop):
    data = kutap("export", shop, "--format", "perfetto", "-o", "-", text=False).stdout
    found = perfetto.PerfettoTrace(data)
    wait, = [piece for piece in found.slices if piece.track == (100, "stacks")]
    assert wait[1:] == ("[libc.so.6]", 6300 * US, 17300 * US,
                        {"stack": b"schedule < [libc.so.6] < fetch < main"})
    assert ((200, "stacks"), "reply", 16300 * US) in found.instants

    interned, samples = {}, Counter()
    for packet in (perfetto.fields(packet) for _, packet in perfetto.repeated(data)):
        for table, entry in perfetto.repeated(packet.get(12, b"")):
            interned[table, perfetto.fields(entry)[1]] = entry
        if 66 in packet:
            sample = perfetto.fields(packet[66])
            frames = [perfetto.fields(interned[6, frame])
                      for number, frame in perfetto.repeated(interned[7, sample[4]]) if number == 2]
            assert all((19, frame[3]) in interned for frame in frames)
            samples[sample[3], b";".join(perfetto.fields(interned[5, frame[2]])[2]
                                         for frame in frames)] += 1
    assert samples[100, b"main;parse;hash"] == 3 and samples.total() == 6
    assert any(entry.endswith(b"\xc0\xff\xee") for entry in interned.values())


def contents(path):
    """Of the chunks, decompressed."""
    return b"".join(payload for *_, payload in chunks(path.read_bytes()))


def test_trim_keeps_the_stacks_of_its_window_and_no_other_frames(kutap, folded, shop, tmp_path):
    window = "--from", "6ms", "--to", "17ms"
    kutap("trim", shop, *window, "-o", tmp_path / "t")
    assert folded(tmp_path / "t", "--kind", "wall") == folded(shop, "--kind", "wall", *window)
    assert (kutap.json("info", tmp_path / "t")["stacks"]
            == kutap.json("info", shop, *window)["stacks"])
    assert b"fetch" in contents(tmp_path / "t") and b"parse" not in contents(tmp_path / "t")
    kutap("trim", shop, "--cpu", 2, "-o", tmp_path / "t")
    stacks = kutap.json("info", tmp_path / "t")["stacks"]
    assert (stacks["waits"], stacks["wakers"], stacks["samples"]) == (1, 0, 0)


def test_a_whole_copy_has_the_same_profile(kutap, folded, mktrace, tmp_path):
    trace = mktrace(events=20000, seed=4, stacks=True)
    kutap("trim", trace, "-o", tmp_path / "t")
    assert folded(tmp_path / "t", "--kind", "wall") == folded(trace, "--kind", "wall")


def test_redaction_leaves_only_the_kernels_own_functions(kutap, folded, shop, tmp_path):
    kutap("trim", shop, "--redact", "-o", tmp_path / "t")
    for secret in b"secret", b"c0ffee", b"parse", b"libc", b"main", b"aide":
        assert secret in contents(shop) and secret not in contents(tmp_path / "t")
    redacted = folded(tmp_path / "t", "--kind", "wall")
    assert sorted(redacted.values()) == sorted(folded(shop, "--kind", "wall").values())
    assert any(re.fullmatch(r"task-\d;function-\d;function-\d;\[object-\d\];schedule", stack)
               for stack in redacted)
    assert kutap.json("info", tmp_path / "t")["stacks"] == kutap.json("info", shop)["stacks"]


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def record(kind, *fields):
    """As kutap(5) has it."""
    body = b"".join(varint(field) if isinstance(field, int) else field for field in fields)
    return varint(kind) + varint(len(body)) + body


THREAD = record(6, 100, struct.pack("<IHhQQ16s16s", 100, 0, 120, 1, 0, b"api", b"api"))


def wait(node):
    return record(7, 0, 0, 1, 0, node << 4, 0, 50)


@pytest.fixture
def write(tmp_path):
    def make(frames, samples):
        (tmp_path / "t").write_bytes(START + block(0, 0) + chunk(FRAMES, frames, compress=True)
                                     + chunk(SAMPLES, samples, cpu=1, compress=True) + end(100))
        return tmp_path / "t"

    return make


def test_later_records_and_fields_are_skipped(kutap, write):
    frames = (record(99, b"later") + record(3, 1, 0, 5, b"later") + record(5, 1, 1, 1)
              + record(4, 1, 0, 1, b"\4main", b"\0", 3, b"later"))
    trace = write(frames, record(99) + THREAD + record(7, 9, 0, 1, 0, 16, 0, 50) + wait(1))
    info = kutap.json("info", trace)
    assert info["complete"] and info["stacks"]["waits"] == 1
    data = kutap("export", trace, "--format", "perfetto", "-o", "-", text=False).stdout
    assert [piece.name for piece in perfetto.PerfettoTrace(data).slices
            if piece.track == (100, "stacks")] == ["main"]


@pytest.mark.parametrize("frames, samples", [
    (record(5, 1, 0, 1), b""),  # its own caller
    (record(5, 1 << 24, 1, 1), b""),
    (record(3, 1 << 21, 0, 0), b""),
    (record(1, 1 << 18, 0, b"\0\0"), b""),
    (record(4, 1, 0, 17, bytes(51)), b""),
    (record(2, 1, 200), b""),
    (b"\xff" * 11, b""),
    (b"", wait(1)),
    (b"", THREAD + wait(1 << 24)),
    (b"", THREAD + wait(1)[:-1]),
])
def test_a_malformed_record_is_damage(kutap, write, frames, samples):
    info = kutap.json("info", write(frames, samples))
    assert not info["complete"] and info["problems"][0].startswith("damaged stacks at offset")


@pytest.mark.slow
def test_a_small_file_cannot_ask_for_endless_frames(kutap, write, tmp_path):
    nodes = range(1, 70000)
    trace = write(b"".join(record(5, node, 1, 1) for node in nodes),
                  THREAD + b"".join(map(wait, nodes)))
    assert kutap.json("info", trace)["stacks"]["waits"] == len(nodes)
    assert "512 MiB, the limit" in kutap("export", trace, "-o", tmp_path / "t.pprof",
                                         check=False).stderr
