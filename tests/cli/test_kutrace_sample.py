# SPDX-License-Identifier: MIT
"""A recording made with KUtrace, against the counts that its own rawtoevent gives."""

from collections import Counter

import pytest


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
