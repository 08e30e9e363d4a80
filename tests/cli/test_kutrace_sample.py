# SPDX-License-Identifier: MIT
"""Recordings made with KUtrace, against what its own tools make of them."""

import json
import subprocess
from collections import Counter

import pytest

from tests.export.scenes import assert_same_window, totals


@pytest.fixture
def desktop(samples):
    return samples / "desktop-2025.trace"


def test_counts(kutap, desktop):
    events = kutap.json_lines("events", desktop, "--type", "syscall_enter,fault_enter,wakeup")
    calls = Counter(event["name"] for event in events if event["type"] == "syscall_enter")
    wanted = dict(read=3949, close=3185, openat=3110, futex=1730, newfstatat=1631, poll=1308)
    assert {name: calls[name] for name in wanted} == wanted
    assert sum(event.get("trap") == 14 for event in events) == 1237
    assert sum(event["type"] == "wakeup" for event in events) == 4340


def test_info(kutap, desktop):
    info = kutap.json("info", desktop)
    assert (info["source"], info["cpus"], info["complete"]) == ("kutrace", 6, True)
    assert info["duration_ns"] == pytest.approx(5.4e9, abs=0.1e9)


def test_spans_tile_each_cpu(kutap, desktop):
    info = kutap.json("info", desktop)
    reached = dict.fromkeys(info["cpu_ids"], 0)
    for span in kutap.json_lines("spans", desktop):
        assert span["dur_ns"] > 0
        if span["kind"] != "wait":
            assert span["start_ns"] == reached[span["cpu"]]
            reached[span["cpu"]] += span["dur_ns"]
    assert set(reached.values()) == {info["duration_ns"]}


def test_a_cut_copy_opens(kutap, desktop, tmp_path):
    cut = tmp_path / "cut"
    cut.write_bytes(desktop.read_bytes()[:desktop.stat().st_size // 2 + 1001])
    info = kutap.json("info", cut)
    assert info["complete"] is False
    assert 0 < info["events"] < kutap.json("info", desktop)["events"]


def upstream_spans(samples):
    text = subprocess.check_output(["zstd", "-dc", samples / "desktop-2025.spans.json.zst"])
    return [dict(dur_ns=round(row[1] * 1e9), tid=row[3], event=row[5], name=row[9])
            for row in json.loads(text)["events"] if row[5] >= 0x400]


def test_times_agree_with_upstreams_spans(kutap, samples, desktop):
    """docs/kutrace.md explains the two allowances."""
    ours = kutap.json_lines("spans", desktop, "--kind", "user,syscall,fault,irq,softirq,idle")
    theirs = [span for span in upstream_spans(samples) if span["event"] != 0xdff]
    calls = totals(theirs, lambda span: span["name"] if 0x800 <= span["event"] < 0x1000 else None)
    assert len(calls) > 70
    assert totals(ours, lambda span: span["name"] if span["kind"] == "syscall" else None) == (
        pytest.approx(calls, rel=0.01))

    first_switch = next(event for event in kutap.json_lines("events", desktop, "--to", "2ms")
                        if event["type"] == "switch")
    ours = [span for span in ours if span["start_ns"] >= first_switch["time_ns"]]
    assert totals(ours, lambda span: span["tid"]) == pytest.approx(
        totals(theirs, lambda span: span["tid"]), rel=0.01)


def test_upstreams_spans_are_read_as_they_are(kutap, samples):
    ours = kutap.json_lines("spans", samples / "desktop-2025.spans.json.zst", "--kind",
                            "user,syscall,fault,irq,softirq,sched")
    theirs = upstream_spans(samples)
    assert totals(ours, lambda span: span["tid"] or None) == pytest.approx(
        totals(theirs, lambda span: span["tid"] or None), rel=0.001)


def test_a_trimmed_window_has_the_same_spans(kutap, desktop, tmp_path):
    kutap("trim", desktop, "--from", "2.4s", "--to", "2.6s", "-o", tmp_path / "out")
    assert_same_window(kutap, desktop, tmp_path / "out", 2_400_000_000, 2_600_000_000,
                       "--kind", "user,syscall,fault,irq,softirq,sched,idle")


def test_hello_world_renders_with_its_marks(kutap, samples, tmp_path):
    hello = samples / "hello_world_demo.json"
    marks = kutap.json_lines("events", hello, "--type", "mark")
    assert [(mark["name"], mark["comm"]) for mark in marks] == [
        ("hello", "hello_world_tra"), ("/hello", "hello_world_tra")]
    kutap("render", hello, "--from", "665.7ms", "--to", "666ms", "-o", tmp_path / "out.pdf")
    assert "hello · 154 µs" in subprocess.check_output(
        ["pdftotext", tmp_path / "out.pdf", "-"], encoding="utf-8")
