# SPDX-License-Identifier: MIT
"""KUtrace's span JSON and its HTML pages."""

import gzip
import json
import subprocess

import pytest

from tests.export.scenes import brief

CLEAN = """\
  {
 "Comment" : "V2 with IPC field",
 "flags" : 131,
 "hostName" : "box",
 "tracebase" : "2021-10-28_14:01:00",
 "version" : 3,
"events" : [
[ 49.00000000, 0.00000001, 0, 100, 0, 526, 0, 0, 0, "sh+it's.100"],
[ 49.00000000, 0.00000100, 0, 100, 0, 65636, 0, 0, 8, "sh.100"],
[ 49.00000000, 0.00000300, 1, 0, 0, 65536, 0, 0, 0, "-idle-"],
[ 49.00000100, 0.00000001, 0, 100, 0, 522, 39187408, 0, 0, "mark_a=hello"],
[ 49.00000101, 0.00000099, 0, 100, 0, 65636, 0, 0, 8, "sh.100"],
[ 49.00000200, 0.00000100, 0, 100, 0, 2048, 3, 0, 0, "read"],
[ 49.00000300, 0.00000100, 0, 100, 0, 2559, 0, 0, 0, "-sched-"],
[ 49.00000300, 0.00000100, 1, 0, 0, 1535, 3, 0, 0, "BH:rx"],
[ 49.00000400, 0.00000100, 1, 0, 0, 1317, 0, 0, 0, "eth0"],
[ 49.00000400, 0.00000600, 0, 0, 0, 65536, 0, 0, 0, "-idle-"],
[ 49.00000401, 0.00000149, -1, 100, 0, 781, 0, 0, 0, "wait_net"],
[ 49.00000500, 0.00000100, 1, 0, 0, 1535, 0, 0, 0, "BH:hi"],
[ 49.00000550, 0.00000001, 1, 0, 0, 518, 100, 0, 0, "runnable.100"],
[ 49.00000550, 0.00000150, 1, 0, 0, -3, 1.5, 100, 0, "-wakeup-"],
[ 49.00000600, 0.00000100, 1, 0, 0, 3583, 0, 0, 0, "-sched-"],
[ 49.00000700, 0.00000100, 1, 100, 0, 2048, 0, 65525, 0, "read"],
[ 49.00000800, 0.00000100, 1, 100, 0, 65636, 0, 65525, 0, "it's.100"],
[ 49.00000800, 0.00000050, 1, 100, 0, 640, 0, 0, 0, "PC=memcpy"],
[999.0, 0.0, 0, 0, 0, 0, 0, 0, 0, ""]
]}
"""


def page(text):
    return ("<!DOCTYPE html>\n<script>" + "// padding\n" * 7000 + "var myString = '"
            + text.replace("\n", " ") + "';\nvar data = JSON.parse(myString);</script>")


def through(*command):
    return lambda text: subprocess.check_output(command, input=text.encode())


def reordered(text):
    whole = json.loads(text)
    views = [["a", {"events": [1], "points": None}]]
    return json.dumps({"events": whole.pop("events")[::-1], "savedview": views, **whole})


@pytest.fixture
def file(tmp_path):
    def write(data):
        (tmp_path / "in").write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / "in"

    return write


def test_spans_and_waits_are_rebuilt(kutap, file):
    spans = kutap.json_lines("spans", file(CLEAN))
    assert brief(spans, 0) == [
        "0-2 user sh", "2-3 syscall read", "3-4 sched sched", "4-10 idle idle"]
    assert brief(spans, 1) == ["0-3 idle idle", "3-4 softirq NET_RX", "4-5 irq eth0",
                               "5-6 softirq NET_RX", "6-7 sched sched", "7-8 syscall read",
                               "8-9 user it's", "9-10 unrecorded unrecorded"]
    assert brief(spans, None)[:2] == ["4-5.5 wait network", "5.5-7 wait cpu"]
    assert spans[0]["ipc_milli"] == 1000
    assert [(span.get("arg"), span.get("result")) for span in spans if span["name"] == "read"] == [
        (3, None), (None, -11)]


def test_events_and_facts(kutap, file):
    events = kutap.json_lines("events", file(CLEAN), "--type", "mark,sample,syscall_enter")
    assert [(event["time_ns"], event["name"]) for event in events] == [
        (1000, "hello"), (2000, "read"), (8500, "memcpy")]
    info = kutap.json("info", file(CLEAN))
    assert (info["source"], info["host"], info["complete"]) == ("kutrace", "box", True)
    assert info["file_bytes"] == len(CLEAN)
    assert kutap.json_lines("spans", file(CLEAN), "--from", "14:01:49.000009", "--cpu", "0")[0][
        "start_ns"] == 9000


@pytest.mark.parametrize("change", [
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("49.00000100", "4.9000000999999997E+1"),
    through("jq", "-S", "."),
    through("jq", "-c", "."),
    through("zstd", "-c"),
    reordered,
    page,
    lambda text: gzip.compress(text.encode()),
    lambda text: gzip.compress(page(text).encode()),
], ids="bom crlf exponent jq jq-compact zstd reordered html gzip html-gzip".split())
def test_other_forms_read_the_same(kutap, file, change):
    wanted = [kutap(command, file(CLEAN), "--json").stdout for command in ("spans", "events")]
    path = file(change(CLEAN))
    assert [kutap(command, path, "--json").stdout for command in ("spans", "events")] == wanted


def test_rows_from_before_the_ipc_field(kutap, file):
    old = '{"events": [[1.0, 0.5, 0, 7, 0, 65543, 0, 0, "a.7"]]}'
    assert brief(kutap.json_lines("spans", file(old))) == ["0-500000 user a"]


def test_rpcs_locks_queues_and_packets(kutap, file):
    points = [(0x201, 7, 0, "Get.7"), (0x210, 5, 7, "try_a_lock"), (0x21a, 2, 7, "enq(2)"),
              (0x201, 0, 7, ".0"), (0x21b, 2, 0, "deq(2)"), (0x203, 7, 0, "Get.7"),
              (0x214, -2, 7, "rx.0001"), (0x20d, 40, 7, "mark_d")]
    rows = [[1, 1, 0, 9, 0, 65545, 0, 0, 0, "a.9"]] + [
        [1.1 + i / 10, 1e-8, 0, 9, rpc, event, arg, 0, 0, name]
        for i, (event, arg, rpc, name) in enumerate(points)]
    keys = "type", "name", "step", "direction", "id", "hash", "value"
    assert [tuple(event[key] for key in keys if key in event)
            for event in kutap.json_lines("events", file(json.dumps({"events": rows})))] == [
        ("rpc", "Get", "begin", "7"), ("lock", "a_lock", "contended", "5"),
        ("queue", "queue_2", "in", "7"), ("rpc", "", "switch", "0"),
        ("queue", "queue_2", "out", "7"), ("rpc", "Get", "switch", "7"),
        ("packet", "packet", "in", "0xfffffffe"), ("mark", "mark", 40)]


@pytest.mark.parametrize("form, where", [
    (str, "line 14, column 8 "), (page, "line 7002, column ")])
def test_a_cut_gives_the_spans_before_it(kutap, file, form, where):
    text = form(CLEAN)
    done = kutap("spans", file(text[:text.index("00300, 0.00000100, 0")]), "--json")
    assert brief(map(json.loads, done.stdout.splitlines())) == ["0-2 user sh", "2-3 syscall read"]
    assert f"cut short at {where}" in done.stderr


def test_a_cut_compressed_file_is_incomplete(kutap, file):
    assert kutap.json("info", file(gzip.compress(CLEAN.encode())[:-60]))["complete"] is False


def test_a_small_file_cannot_fill_the_disk(kutap, file):
    done = kutap("info", file(gzip.compress(bytes(2**20)) * 300), check=False)
    assert done.returncode == 1 and "more than 200 times its size" in done.stderr


@pytest.mark.parametrize("data, message", [
    (CLEAN[:60], "cut short at line 4, column"),
    (CLEAN.replace('"read"],', '"read"]', 1), "wrong at line 14, column 1 "),
    (CLEAN.replace("2048, 3", "2048, null"), "line 13, column 48 (offset 527): a span must be"),
    (CLEAN.replace(', "eth0"', ""), "line 16"),
    (CLEAN.replace("49.00000200", "1e300"), "too large"),
    (CLEAN.replace("0, 100, 0, 2048", "9999, 100, 0, 2048"), "CPU 9999, beyond the limit"),
    (CLEAN.replace("131", '"131"'), '"flags" must be a number'),
    (CLEAN + CLEAN, "trailing garbage"),
    (CLEAN.encode("utf-16"), "iconv -f UTF-16"),
    ('{"title": "Disk/SSD read", "points": [[0.1, 0]]}', "plot of disk times"),
    (page('{"events": [[1.0, 1.1, 1.2, 1.3, "a:1", "b:2", 7.2]]}'), "log of RPCs"),
    (CLEAN.replace('"version"', '"presorted": 1, "version"'), "spantoprof"),
    ('{"traceEvents": []}', "Chrome's format"),
    ('{"name": "kutap"}', 'no "events" array'),
    ('{"events": []}', "no span of any CPU"),
    ("[1, 2]", "a JSON array"),
    ("<html>hello</html>", "holds no trace"),
    ('{"a": ' + "[" * 1000, "nested too deeply"),
    ('{"a": "' + "x" * 2_000_000, "far too long"),
    (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "compressed data is damaged"),
    (gzip.compress(b"hello"), "not a kutap or KUtrace trace"),
], ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "")
def test_bad_input_is_explained(kutap, file, data, message):
    done = kutap("spans", file(data), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


PROFILE = """{"tracebase" : "2021-10-28_14:01:00", "unsorted" : 1, "events" : [
[ 0.0, 0.5, 0, -1, -1, 65636, 0, 0, 0, "sh.100"],
[ 0.5, 0.2, 0, -1, -1, 2048, 0, 0, 0, "read"],
[ 0.0, 0.5, -1, 100, -1, 65636, 0, 0, 0, "sh.100"],
[999.0, 0.0, 0, 0, 0, 0, 0, 0, 0, ""]]}"""


@pytest.mark.parametrize("data", [
    PROFILE, page(PROFILE), PROFILE.replace('"unsorted" : 1,', ""),
    PROFILE.replace(" 0, -1, -1,", " -1, 7, -1,"),
], ids=["json", "page", "no-key", "threads-only"])
def test_a_profile_is_refused_as_one(kutap, file, data):
    done = kutap("info", file(data), check=False)
    assert done.returncode == 1 and "profile" in done.stderr and "sums" in done.stderr


def test_a_trace_that_is_only_unsorted_is_read(kutap, file):
    expected = kutap("spans", file(CLEAN)).stdout
    assert kutap("spans", file(CLEAN.replace('"version"', '"unsorted": 1, "version"'))
                 ).stdout == expected


def test_the_kernels_own_errors_have_names(kutap, file):
    trace = file(CLEAN.replace("65525", str(65536 - 516)))
    assert "read: ERESTART_RESTARTBLOCK" in kutap("stats", trace, "--by", "errno").stdout
