# SPDX-License-Identifier: MIT
"""kutap trim. tests/export has the property tests."""

import subprocess

import pytest

from tests.export.scenes import (NESTED_MARKS, REQUEST, RESOURCES, TRACEPOINTS, assert_same_window,
                                 brief, slowest_interval)

MARKS = """
thread a 1
thread b 2
0 0 run a
0 1 run b
1us 0 mark req 7
2us 1 mark req 8
3us 0 mark /req 8
4us 1 mark /req 7
5us 0 mark /req 7
6us 1 mark done
end 10us
"""


@pytest.fixture(scope="module")
def trace(mktrace):
    return mktrace(REQUEST)


@pytest.fixture
def trim(kutap, tmp_path):
    def run(*args):
        kutap("trim", *args, "-o", tmp_path / "out")
        return tmp_path / "out"

    return run


@pytest.mark.parametrize("from_ns, to_ns", [(0, 60000), (7001, 41000), (32500, 45000)])
def test_the_window_has_the_same_spans(kutap, trace, trim, from_ns, to_ns):
    copy = trim(trace, "--from", f"{from_ns}ns", "--to", f"{to_ns}ns")
    assert_same_window(kutap, trace, copy, from_ns, to_ns)
    info = kutap.json("info", copy)
    assert (info["complete"], info["duration_ns"]) == (True, to_ns - from_ns)
    assert info["start_time"] == f"2023-11-14T23:13:20.{from_ns:09}+01:00"
    assert copy.stat().st_mode & 0o077 == 0


def test_it_is_smaller_and_may_replace_its_source(kutap, mktrace, trim, tmp_path):
    trace = mktrace(events=50000)
    size, events = trace.stat().st_size, kutap.json("info", trace)["events"]
    copy = trim(trace)
    assert copy.stat().st_size < size * 0.7 and kutap.json("info", copy)["events"] == events
    assert trim(copy, "--to", "1ms").stat().st_size < size / 10


def test_cpus(kutap, trace, trim):
    copy = trim(trace, "--cpu", "1")
    assert kutap.json("info", copy)["cpu_ids"] == [1]
    assert brief(kutap.json_lines("spans", copy), 1) == brief(kutap.json_lines("spans", trace), 1)


@pytest.mark.parametrize("options, from_us, to_us", [
    ("--from-mark req --to-mark /req", 1, 4.001),
    ("--from-mark req --to-mark /req --comm a", 1, 5.001),
    ("--from-mark req --to-mark /req --from 1.5us", 2, 3.001),
    ("--from-mark req --to-mark done --comm b", 2, 6.001),
    ("--from-mark req --to-mark req", 1, 2.001),
    ("--from-mark done", 6, 10),
    ("--to-mark /req", 0, 3.001),
])
def test_between_marks(kutap, mktrace, trim, options, from_us, to_us):
    info = kutap.json("info", trim(mktrace(MARKS), *options.split()))
    assert (info["start_time"][20:29], info["duration_ns"], info["threads"]) == (
        f"{from_us * 1000:09}", round((to_us - from_us) * 1000), 2)


def test_it_keeps_the_interval_that_explain_calls_slowest(kutap, mktrace, trim):
    trace = mktrace(NESTED_MARKS)
    start_ns, dur_ns = slowest_interval(kutap, trace, "req")
    copy = trim(trace, "--from-mark", "req", "--to-mark", "/req")
    assert (start_ns, kutap.json("info", copy)["duration_ns"]) == (1000, dur_ns + 1)
    assert slowest_interval(kutap, copy, "req") == (0, dur_ns)


@pytest.mark.parametrize("options, status, message", [
    ("--from-mark nope", 1, "no mark 'nope': 'kutap events --type mark'"),
    ("--from-mark done --to-mark req", 1, "no mark 'req' after"),
    ("--tid 1", 2, "keeps every thread"),
])
def test_a_failure_leaves_the_old_file(kutap, mktrace, tmp_path, options, status, message):
    (tmp_path / "out").write_text("old")
    done = kutap("trim", mktrace(MARKS), *options.split(), "-o", tmp_path / "out", check=False)
    assert done.returncode == status and message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


FIRING = """
fact firing_rule secret>1ms
fact firing_thread secret-api
fact firing "14000 21000 100 100 0 0"
"""


def test_names_and_the_firing_come_along(kutap, mktrace, trim):
    copy = trim(mktrace(REQUEST + FIRING), "--from", "10us")
    firing = kutap.json("info", copy)["firing"]
    assert (firing["rule"], firing["start_ns"]) == ("secret>1ms", 4000)
    sample, = kutap.json_lines("events", copy, "--type", "sample", "--cgroup", "/secret.slice")
    assert sample["name"] == "secret_function"


def test_extra_tracepoints_come_along_unless_redacted(kutap, mktrace, trim):
    trace, types = mktrace(REQUEST + TRACEPOINTS), ("--type", "tracepoint,counter")
    window = "--from", "10us", "--to", "50us"
    wanted = kutap.json_lines("events", trace, *types, *window)
    assert [event["time_ns"] for event in wanted] == [43000, 43000]
    assert kutap.json_lines("events", trim(trace, *window), *types) == [
        event | {"time_ns": 33000} for event in wanted]
    assert kutap.json_lines("events", trim(trace, "--redact"), *types) == []


@pytest.fixture(params=["cut", "corrupt"])
def damaged(request, mktrace, tmp_path):
    data = bytearray(mktrace(events=6000).read_bytes())
    if request.param == "cut":
        del data[-9000:]
    else:
        data[len(data) // 2] ^= 0xff
    (tmp_path / "damaged").write_bytes(data)
    return tmp_path / "damaged"


def test_a_copy_of_a_damaged_file_says_so(kutap, trim, damaged):
    wanted, got = (kutap.json("info", path) for path in (damaged, trim(damaged)))
    assert wanted["problems"]
    assert got["problems"] == [f"in the original, {problem}" for problem in wanted["problems"]]
    assert got["events"] == wanted["events"]
    assert got["unrecorded_ns"] == wanted["unrecorded_ns"]
    assert got["unrecorded_ns"] + got["lost_ns"] > 0
    again = kutap.json("info", trim(trim(damaged), "--to", "1us"))
    assert again["problems"] == got["problems"]
    redacted = kutap.json("info", trim(damaged, "--redact"))
    assert [info["complete"] for info in (wanted, got, again, redacted)] == [False] * 4


@pytest.mark.parametrize("script, options, problem", [
    ('fact warning "secret went wrong"', [], "secret went wrong"),
    ('fact warning "secret went wrong"', ["--redact"], "has problems, whose texts are redacted: 1"),
    ("59us 0 lost nmi 7", ["--to", "20us"], "counts 7 lost events without saying when"),
    ("", ["--cpu", "1"], "trim left out 1 of 2 CPUs"),
], ids=["warning", "redacted", "loss", "cpus"])
def test_a_copy_hides_no_problem(kutap, mktrace, trim, script, options, problem):
    found, = kutap.json("info", trim(mktrace(REQUEST + script), *options))["problems"]
    assert problem in found


SLEEPS = """
thread db 100
thread api 200
thread worker 300
thread hog 400
0 0 run db in=fsync
0 1 run api
1ms 0 switch worker io
2ms 0 syscall_enter ioctl 3
3ms 0 switch hog blocked
4ms 1 syscall_enter epoll_wait 5
5ms 1 switch idle sleeping
80ms 1 irq_enter 236 local_timer +vector
81ms 1 wakeup api 0
82ms 1 irq_exit 236 local_timer +vector
90ms 0 syscall_enter close 3
91ms 0 wakeup worker 1
92ms 1 switch worker
95ms 0 switch api runnable
end 100ms
"""


@pytest.mark.parametrize("from_ms, to_ms", [(0, 50), (20, 100), (20, 50), (85, 90)])
def test_a_wait_that_is_cut_keeps_its_reason(kutap, mktrace, trim, from_ms, to_ms):
    def findings(path, *options):
        return [(stall["tid"], stall["delay_ns"], stall["parts"][0]["text"])
                for stall in kutap.json("explain", path, "--min-delay", "4ms", *options)["stalls"]]

    trace, window = mktrace(SLEEPS), ("--from", f"{from_ms}ms", "--to", f"{to_ms}ms")
    copy = trim(trace, *window)
    for _ in "a copy", "a copy of that":
        assert {span["name"] for span in kutap.json_lines("spans", copy, "--kind", "wait")} >= {
            "disk", "lock", "timer" if from_ms < 80 else "cpu"}
        assert_same_window(kutap, trace, copy, from_ms * 1_000_000, to_ms * 1_000_000)
        assert findings(copy) == findings(trace, *window)
        assert len(kutap.json_lines("events", copy)) == len(
            kutap.json_lines("events", trace, *window))
        copy = trim(copy)


def test_thousands_of_cut_waits_keep_their_reasons(kutap, mktrace, trim):
    script = "0 0 run idle\n0 1 run idle\n"
    for i in range(3000):
        script += f"thread t{i} {1000 + i}\n{i}us {i % 2} switch t{i} io in=fsync\n"
        script += f"{9000 + i}us {i % 2} wakeup t{i}\n"
    trace = mktrace(script)
    assert_same_window(kutap, trace, trim(trace, "--from", "5ms", "--to", "6ms"), 5000000, 6000000)


def raw_chunks(data):
    """Each chunk's payload as it is after zstd, with the byte planes of entries made words."""
    at = 16
    while at < len(data):
        codec, stored = data[at + 7], int.from_bytes(data[at + 8:at + 12], "little")
        payload = data[at + 48:at + 48 + stored]
        if codec:
            payload = subprocess.check_output(["zstd", "-dc"], input=payload)
        words = len(payload) // 8
        yield b"".join(payload[i::words] for i in range(words)) if codec == 2 else payload
        at += 48 + stored


@pytest.mark.parametrize("window", ["0", "13us", "32.5us"])
def test_redacting_leaves_nothing_in_the_bytes(mktrace, trim, window):
    trace = mktrace(REQUEST + FIRING + TRACEPOINTS)
    secrets = [b"ecre", b"\x44\x33\x22\x11", b"\x99\x88\x77\x66", b"\x78\x56\x34\x12"]

    def found(*options):
        data = b"".join(raw_chunks(trim(trace, "--from", window, *options).read_bytes()))
        return [secret for secret in secrets if secret in data]

    assert len(found()) >= 3
    assert found("--redact") == []


def test_redacting_hides_paths_and_addresses_but_keeps_them_apart(kutap, mktrace, trim):
    trace = mktrace(REQUEST + RESOURCES + "tcp back 203.0.113.9:50000 198.51.100.7:443\n"
                    "tcp own 127.0.0.2:1 0.0.0.0:0\n55us 0 resource back\n56us 0 resource own\n"
                    "57us 0 resource log\n58us 0 kernel_lock mutex 0x1234 secret_mutex")
    secrets = [b"/srv/", b"/run/", b"tex\0", bytes([198, 51, 100, 7]), bytes([203, 0, 113, 9]),
               b"\x2a\x00\x11\x22"]
    for options, wanted in ([], secrets), (["--redact"], []):
        data = b"".join(raw_chunks(trim(trace, *options).read_bytes()))
        assert [secret for secret in secrets if secret in data] == wanted
    copy = trim(trace, "--redact")
    served = "240.0.0.1:443 240.0.0.2:50000"
    assert [event["name"] or f"{event['local']} {event['peer']}"
            for event in kutap.json_lines("events", copy, "--type", "socket,resource")] == [
        served, served, "[2001:db8::3]:50001 [::1]:53", served, "/file-1", "/socket-2",
        "240.0.0.2:50000 240.0.0.1:443", "127.0.0.2:1 0.0.0.0:0", "/file-1"]
    # The write has no count of its own.
    assert kutap.json_lines("events", copy, "--type", "syscall_exit")[0]["result"] == 100000


def test_redacting_keeps_what_explains_a_delay(kutap, trace, trim):
    copy = trim(trace, "--redact")
    spans = kutap.json_lines("spans", copy)
    assert [(span.get("arg"), span.get("result")) for span in spans
            if span["kind"] == "syscall"] == [(0, 0), (0, None), (None, -11)]
    assert {span["name"] for span in spans} >= {
        "task-1", "kworker/", "device-1", "read", "NET_RX", "network"}
    events = kutap.json_lines("events", copy)
    assert [(event["name"], event.get("id"), event.get("value")) for event in events
            if event["type"] == "mark"] == [
        ("label-1", "1", None), ("label-5", None, 0), ("/label-1", "1", None)]
    assert len(events) == len(kutap.json_lines("events", trace))
    info = kutap.json("info", copy)
    assert (info["host"], info["kernel"]) == ("", "6.12.9")
