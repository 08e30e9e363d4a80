# SPDX-License-Identifier: MIT
"""Files that are cut, damaged or not traces, and names meant to do harm."""

import bz2
import gzip
import io
import lzma
import random
import re
import tarfile

import pytest

CHUNK_MAGIC = b"\xc4KTc"
CHUNK_HEADER_BYTES = 48


@pytest.fixture(scope="module", params=[False, True], ids=["raw", "zstd"])
def trace(mktrace, request):
    return mktrace(events=40000, cpus=2, zstd=request.param)


def large_chunks(data):
    """The offsets of the chunks that hold events."""
    starts = [match.start() for match in re.finditer(CHUNK_MAGIC, data)]
    return [start for start, after in zip(starts, starts[1:]) if after - start > 4000]


def cpu_spans(kutap, path):
    """The spans of both CPUs, which must tile them."""
    spans = kutap.json_lines("spans", path, "--cpu", "0-1")
    info = kutap.json("info", path)
    reached = dict.fromkeys(info["cpu_ids"], 0)
    for span in spans:
        assert span["start_ns"] == reached[span["cpu"]]
        reached[span["cpu"]] += span["dur_ns"]
    assert set(reached.values()) == {info["duration_ns"]}
    return spans


def test_a_cut_file_opens_up_to_the_cut(kutap, trace, tmp_path):
    data = trace.read_bytes()
    whole = kutap("events", trace, "--cpu", 0).stdout
    chunk = large_chunks(data)[2]
    counts = []
    for size in (chunk, chunk + 20, chunk + 3000, len(data) - 1):
        cut = tmp_path / f"{size}.kutap"
        cut.write_bytes(data[:size])
        info = kutap.json("info", cut)
        assert info["complete"] is False and info["problems"]
        done = kutap("events", cut, "--cpu", 0)
        assert done.stderr.startswith(f"kutap: warning: {cut}: ")
        assert done.stdout and whole.startswith(done.stdout)
        counts.append(info["events"])
    assert counts == sorted(counts)
    assert counts[-1] == kutap.json("info", trace)["events"]


def test_time_beyond_a_cut_is_not_made_up(kutap, trace, tmp_path):
    data = trace.read_bytes()
    cut = tmp_path / "cut.kutap"
    cut.write_bytes(data[:large_chunks(data)[2] + 100])
    known = [s for s in cpu_spans(kutap, cut) if s["kind"] not in ("lost", "unrecorded")]
    # The workload never leaves a CPU alone for this long.
    assert max(span["dur_ns"] for span in known) < 200_000


@pytest.mark.parametrize("where", [0, 9, 30, CHUNK_HEADER_BYTES + 1000],
                         ids=["magic", "header-9", "header-30", "payload"])
def test_a_damaged_chunk_is_reported_and_shows_as_lost_time(kutap, trace, tmp_path, where):
    data = bytearray(trace.read_bytes())
    chunk = large_chunks(data)[1]
    data[chunk + where] ^= 0x10
    damaged = tmp_path / "damaged.kutap"
    damaged.write_bytes(data)

    info = kutap.json("info", damaged)
    assert info["complete"] is False
    assert any(str(chunk) in problem for problem in info["problems"])
    assert str(chunk) in kutap("spans", damaged, "--kind", "lost").stderr
    [gap] = info["gaps"]
    assert [s["start_ns"] for s in cpu_spans(kutap, damaged) if s["kind"] == "lost"] == [
        gap["start_ns"]]

    def outside_gap(path):
        return [e for e in kutap.json_lines("events", path) if e["cpu"] != gap["cpu"]
                or not 0 <= e["time_ns"] - gap["start_ns"] <= gap["dur_ns"]]

    assert outside_gap(damaged) == outside_gap(trace)
    assert kutap.json("info", damaged, "--from", "-1us")["complete"] is False


@pytest.mark.parametrize("content, cause", [
    (b"", "empty"),
    (b"localhost\n" * 1000, "not a"),
    (b"\x89PNG\r\n\x1a\n" + bytes(100), "not a"),
    (bytes(65536), "not a"),
    (random.Random(1).randbytes(131072), "not a"),
    (None, "No such file"),
    ("folder", "directory|folder"),
], ids=["empty", "text", "png", "zeros", "noise", "missing", "folder"])
def test_what_is_not_a_trace_gets_one_message(kutap, tmp_path, content, cause):
    path = tmp_path / "input"
    if content == "folder":
        path.mkdir()
    elif content is not None:
        path.write_bytes(content)
    for command in ("info", "events", "spans"):
        done = kutap(command, path, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert done.stderr.count("\n") == 1 and done.stderr.count(str(path)) == 1
        assert re.search(cause, done.stderr.replace(str(path), ""))


def tar(name):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as file:
        file.addfile(tarfile.TarInfo(name))
    return archive.getvalue()


FTRACE_LINE = b"          <idle>-0       [003] d..2.  1234.567890: sched_switch: prev_pid=0\n"
FOREIGN = {
    "trace.dat": (b"\x17\x08\x44tracing7\0" + bytes(99), "trace.dat.*trace-cmd report"),
    "ftrace": (b"# tracer: nop\n#\n", "ftrace.*kutap record"),
    "trace_pipe": (FTRACE_LINE * 99, "ftrace.*kutap record"),
    "trace-cmd-report": (b"cpus=4\n" + FTRACE_LINE, "ftrace"),
    "perf.data": (b"PERFILE2" + bytes(99), "perf.data.*perf report"),
    # It begins as JSON might, with a newline and a brace.
    "pftrace": ((b"\n{" + bytes(123)) * 99, "Perfetto.*ui.perfetto.dev"),
    "ctf": (b"\xc1\x1f\xfc\xc1" + bytes(99), "LTTng.*babeltrace2"),
    "xz": (lzma.compress(b"x"), "xz -d"),
    "bzip2": (bz2.compress(b"x"), "bzip2 -d"),
    "zip": (b"PK\3\4" + bytes(99), "unzip"),
    "tar": (tar("{a}.kutap"), "tar -xf"),
    "tar.gz": (gzip.compress(tar("a.kutap")), "tar -xf"),
    "gz.gz": (gzip.compress(gzip.compress(b"x")), "compressed twice"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named_with_what_to_do(kutap, tmp_path, kind):
    content, advice = FOREIGN[kind]
    (tmp_path / "f").write_bytes(content)
    done = kutap("info", "f", check=False, cwd=tmp_path)
    assert done.returncode == 1 and re.search(advice, done.stderr)


@pytest.mark.parametrize("command, what", [
    ("export --format perfetto", "Perfetto"), ("export --format csv", "kutap's CSV"),
    ("render --format html", "page that kutap"), ("report --format html", "page that kutap"),
    ("render --format svg", "SVG"), ("render --format pdf", "PDF"),
])
def test_our_own_outputs_are_named(kutap, mktrace, tmp_path, command, what):
    kutap(*command.split(), mktrace(events=100), "-o", "f", cwd=tmp_path)
    done = kutap("info", "f", check=False, cwd=tmp_path)
    assert done.returncode == 1 and what in done.stderr


def test_a_file_name_cannot_steer_the_terminal(kutap, tmp_path):
    assert "\x1b" not in kutap("info", tmp_path / "\x1b[2J", check=False).stderr


@pytest.mark.parametrize("name, shown", [
    (b"</script><b>'\"&", "</script><b>'\"&"),
    (b"\x1b[2J\r\n\t\x7f", r"\x1b[2J\x0d\x0a\x09\x7f"),
    (b"\xff\xc0\xaf\xed\xa0\x80", r"\xff\xc0\xaf\xed\xa0\x80"),
    (b"\xc2\x9b31m", r"\xc2\x9b31m"),
    (b"cut \xe6\x97", r"cut \xe6\x97"),
    ("naïve 日本".encode(), "naïve 日本"),
    (b"%s%n a=b", "%s%n a=b"),
])
def test_names_stay_text(kutap, mktrace, name, shown):
    text = "".join(f"\\x{byte:02x}" for byte in name)
    trace = mktrace(f"""
        fact host {text}
        name cgroup 1 {text}
        thread evil 10 name={text} cgroup=1
        0 0 run idle
        1us 0 switch evil
        2us 0 mark {text}
        3us 0 irq_enter 24 {text}
        end 4us""")
    switch, mark, irq = kutap.json_lines("events", trace)
    assert {switch["next_comm"], mark["name"], mark["comm"], mark["process"], mark["cgroup"],
            irq["name"], kutap.json("info", trace)["host"]} == {shown}
    for command in ("info", "events", "spans"):
        output = kutap(command, trace).stdout
        assert shown in output
        assert output.replace("\n", "").isprintable()
    assert kutap("events", trace).stdout.count("\n") == 4
