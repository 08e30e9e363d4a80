# SPDX-License-Identifier: MIT
"""Exports for KUtrace's tools: what they need of a file, its limits, and reading it back."""

import json
import re

import pytest

from tests.export.kutrace_file import RETURN, SCHED, SWITCH, base40, checked_entries
from tests.export.scenes import REQUEST, RESOURCES, TRACEPOINTS, brief

FORMATS = ["kutrace", "kutrace-json"]


@pytest.fixture
def export(kutap, mktrace, tmp_path):
    """export(SCRIPT or trace, FORMAT, OPTION...): the result, whose `path` is the file."""
    def run(trace, name="kutrace", *options, check=True):
        trace = mktrace(trace) if isinstance(trace, str) else trace
        done = kutap("export", trace, "--format", name, "-o", tmp_path / name, *options,
                     check=check)
        done.path = tmp_path / name
        return done

    return run


def entries_of(done):
    return checked_entries(done.path.read_bytes())


def names_of(entries, kind):
    return {entry.arg: entry.payload.rstrip(b"\0").decode() for entry in entries
            if entry.event & ~0xf0 == kind}


@pytest.mark.parametrize("name", FORMATS)
def test_sockets_and_files_are_left_out_with_a_note(export, name):
    plain = export(REQUEST, name)
    wanted, done = plain.path.read_bytes(), export(REQUEST + RESOURCES, name)
    assert done.path.read_bytes() == wanted
    assert "names of files" in done.stderr and "names of files" not in plain.stderr


def test_entries_for_kutraces_tools(export):
    entries = entries_of(export(REQUEST))
    start = entries[0].ticks
    events = [((entry.ticks - start) / 80, entry.event, entry.arg & 0xffff) for entry in entries
              if entry.cpu == 0 and entry.event >= 0x200]
    for run in [
        [(13.9875, SCHED, 0), (14, SWITCH, 9), (14.0125, SCHED + RETURN, 0)],
        [(31, 0x5ff, 3), (32, 0x529, 41), (33.0125, 0x5ff, 3), (34, 0x214, 0x5678),
         (35, 0x206, 100), (36, 0x7ff, 0)],
        [(42, 0xa00, 65525), (44, 0x40e, 1), (48, 0x280, 0), (50, 0x201, 0),
         (52, 0x20a, base40("/secre") & 0xffff), (60, SCHED, 0)],
    ]:
        assert events[events.index(run[0]):][:len(run)] == run
    assert names_of(entries, 0x005) == {41: "secret-eth", 255: "BH"}
    assert names_of(entries, 0x008) == {0: "read", 1: "write", 1535: "-sched-"}
    assert names_of(entries, 0x003) == {77: "SecretMethod"}
    assert names_of(entries, 0x002)[65535] == "-lost-"


def test_a_trace_reads_back_whole(kutap, mktrace, export):
    trace = mktrace(REQUEST)
    copy = export(trace).path
    lost_keys = {"cgroup", "cgroup_id", "irq", "vector", "last_cpu"}

    def lines(command, path):
        return sorted(json.dumps({key: value for key, value in line.items()
                                  if key not in lost_keys})
                      for line in kutap.json_lines(command, path)
                      # From KUtrace's files, no wait is guessed before a thread is first seen.
                      if line.get("kind") != "wait" or line["start_ns"])

    assert lines("events", copy) == lines("events", trace)
    # In the copy, a call that resumes still has its argument.
    lost_keys.add("arg")
    assert lines("spans", copy) == lines("spans", trace)


@pytest.mark.parametrize("options", [dict(events=30000), dict(events=30000, wild=True, seed=4)])
def test_random_machines_suit_kutraces_tools(mktrace, export, options):
    assert len(entries_of(export(mktrace(**options), "kutrace", "--to", "900s"))) > 1000


def test_it_says_that_extra_tracepoints_are_left_out(export):
    assert "tracepoints and their counters are left out" in export(REQUEST + TRACEPOINTS).stderr


def test_counts_go_to_side_blocks(kutap, export):
    script = ("thread t 5\n0 0 run t\n1us 0 counts 1300 70\n1us 0 syscall_enter read 0\n"
              "2us 0 counts 400 0\n2us 0 syscall_exit read 0")
    for name in FORMATS:
        assert [(span["ipc_milli"], span["llc_misses"])
                for span in kutap.json_lines("spans", export(script, name).path)[:2]] == [
            (1000, 64), (0, 0)]


def test_long_spans_are_split_only_for_kutrace(kutap, export):
    done = export("thread t 5\n0 0 run t\nend 60s")
    times = [entry.ticks for entry in entries_of(done) if entry.event >= 0x200]
    assert max(b - a for a, b in zip(times, times[1:])) < 8 * 80_000_000
    assert brief(kutap.json_lines("spans", done.path)) == ["0-6e+07 user t"]
    assert "checktrace will fail this for having no page fault" in done.stderr


@pytest.mark.parametrize("name", FORMATS)
def test_too_long_a_trace_is_refused_with_a_window_that_fits(export, tmp_path, name):
    (tmp_path / name).write_text("old")
    script = "thread t 5\n0 0 run t\nend 2000s"
    done = export(script, name, check=False)
    assert done.returncode == 1 and done.path.read_text() == "old"
    assert "--to 978s" in done.stderr
    assert export(script, name, "--to", "978s").path.stat().st_size > 100


def test_too_many_cpus(export):
    script = "".join(f"0 {cpu} run idle\n" for cpu in range(100)) + "end 1us"
    done = export(script, check=False)
    assert done.returncode == 1 and "--cpu 0-79" in done.stderr
    done = export(script, "kutrace", "--cpu", "0,90-91")
    assert re.findall(r"CPU \d+ is CPU \d+", done.stderr) == ["CPU 90 is CPU 1", "CPU 91 is CPU 2"]
    assert {entry.cpu for entry in entries_of(done)} == {0, 1, 2}


@pytest.mark.parametrize("name, tids", [
    ("kutrace", [5, 65541, 131072, 70000]), ("kutrace-json", [5, 65535, 65534, 4464])])
def test_clashing_thread_ids_stay_apart(kutap, export, name, tids):
    done = export("thread a 5\nthread b 65541\nthread c 131072\nthread d 70000\n0 0 run a\n"
                  "1us 0 switch b runnable\n2us 0 switch c runnable\n3us 0 switch d runnable\n"
                  "end 4us", name)
    assert "thread 65541 (b) has id 65535, since 5 is taken" in done.stderr
    assert "thread 131072 (c) has id 65534" in done.stderr
    assert "modulo 65536 (threads: 1)" in done.stderr
    spans = kutap.json_lines("spans", done.path, "--kind", "user")
    assert [(span["name"], span["tid"]) for span in spans] == list(zip("abcd", tids))


def test_more_interrupts_than_slots(kutap, export):
    done = export("0 0 run idle\n" + "".join(
        f"+1us 0 irq_enter {irq} dev{irq}\n+1us 0 irq_exit {irq} dev{irq}\n"
        for irq in range(200, 500)))
    assert [span["name"] for span in kutap.json_lines("spans", done.path, "--kind", "irq")] == [
        f"dev{irq}" for irq in range(200, 435)] + ["irq_other"] * 65
    assert "irq_other" in done.stderr


def test_json_layout(export):
    lines = export(REQUEST, "kutrace-json", "--title", "A test").path.read_bytes().splitlines()
    assert lines == sorted(lines)
    assert (lines[0], lines[-2], lines[-1]) == (
        b"  {", b'[999.0, 0.0, 0, 0, 0, 0, 0, 0, 0, ""]', b"]}")
    whole = json.loads(b"\n".join(lines))
    assert (whole["title"], whole["tracebase"]) == ("A test", "2023-11-14_23:13:00")
    for row in [
        [20.000012, 2e-6, 0, 100, 77, 0x800, 3, 0, 0, "read"],
        [20.000014, 21e-6, -1, 100, 77, 0x30d, 0, 0, 0, "wait_net"],
        [20.000008, 3e-6, 0, 100, 0, -3, 1, 200, 0, "-wakeup-"],
        [20.000031, 1e-6, 0, 0, 0, 0x5ff, 3, 0, 0, "BH:rx"],
        [20.000002, 1e-8, 0, 100, 0, 0x20a, base40("secret") - 2**32 * (base40("secret") >> 31),
         0, 0, "mark_a=secret-step"],
        [20.00002, 2e-6, -1, -1, 77, 0x21a, 1, 77, 0, "secret-queue"],
        [20.000025, 35e-6, 1, 0, 0, 0x209, 2400, 0, 0, "-freq-"],
    ]:
        assert row in whole["events"]
    assert {"~secret-lock", "=secret-lock", "PC=secret_function", "mark_a=lost"} <= {
        row[9] for row in whole["events"]}


def test_json_has_a_span_for_each_nested_lock(export):
    done = export("""
        thread a 1
        0 0 run a
        1us 0 lock acquired 1 outer
        2us 0 lock acquired 2 inner
        3us 0 lock released 2 inner
        5us 0 lock released 1 outer
        end 6us
    """, "kutrace-json")
    rows = json.loads(done.path.read_text())["events"]
    assert {row[9]: row[1] for row in rows if row[5] == 0x282} == {"=outer": 4e-6, "=inner": 1e-6}


def test_json_reads_back(kutap, mktrace, export):
    trace = mktrace(REQUEST)
    copy = export(trace, "kutrace-json").path
    assert brief(kutap.json_lines("spans", copy)) == [
        line.replace("kernel", "user") for line in brief(kutap.json_lines("spans", trace))]
    assert kutap.json("info", copy)["start_time"] == kutap.json("info", trace)["start_time"]


@pytest.mark.parametrize("name", FORMATS)
def test_names_cannot_break_out_of_a_page(export, name):
    done = export('thread t 5 "name=\'\\"</script>\\x01"\n0 0 run t\nend 1us', name)
    assert b"___/script__x01" in done.path.read_bytes()
    assert "replaced by '_'" in done.stderr
