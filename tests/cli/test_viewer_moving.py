# SPDX-License-Identifier: MIT
"""Getting around the interactive page: zooming, measuring, going back, and its rows."""

import re

import pytest
from browser import SHIFT
from test_containers import CART, EACH_RUNS
from test_render import STORY
from test_report import INVERSION
from viewer import CHAIN, NAMES


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


def test_wheel_drag_and_keys_go_from_the_whole_trace_to_nanoseconds(explore, story):
    viewer = explore(story)
    viewer.wheel(*viewer.spot("CPU 0", 0.2), -200)
    assert viewer.view() == pytest.approx((100_000, 600_000), abs=600)
    viewer.drag(viewer.spot("CPU 0", 0.5), viewer.spot("CPU 0", 0.3))
    assert viewer.view() == pytest.approx((200_000, 700_000), abs=1200)
    viewer.press("a")
    assert viewer.view() == pytest.approx((137_500, 637_500), abs=1200)

    viewer.type("#time", "850us")
    viewer.mouse("mouseMoved", 5, 5)
    viewer.press(*"w" * 40)
    assert viewer.view() == pytest.approx((849_995, 850_005), abs=0.01)
    assert "After 849.99 µs" in viewer.text("#above")
    viewer.press("Escape")
    assert viewer.colour("CPU 0", 0.49) == viewer.key("user code")
    assert viewer.colour("CPU 0", 0.51) == viewer.key("page fault")
    viewer.press(*"s" * 40)
    assert viewer.view() == (0, 1e6)


def test_a_time_can_be_a_range_from_the_end_or_on_the_clock(explore, story):
    viewer = explore(story)
    viewer.type("#time", "0.1ms,-300us")
    assert viewer.view() == (100_000, 700_000)
    viewer.type("#time", "22:13:20.0004")
    assert sum(viewer.view()) / 2 == 400_000
    viewer.back()
    for typed, complaint in [("soon", "'soon' is not a time"), ("5s", "holds only"),
                             ("1", "'1' is not a time")]:
        viewer.type("#time", typed)
        assert complaint in viewer.text("#toast")
    assert viewer.view() == (100_000, 700_000)


def test_a_measure_snaps_to_edges_and_can_be_zoomed_to(explore, story):
    viewer = explore(story)
    viewer.drag(viewer.spot("api", 0.452), viewer.spot("api", 0.698), modifiers=SHIFT)
    assert "Length 250 µs From 450.000 µs To 700.000 µs" in viewer.text("#measure")
    y = viewer.box("#axis")["y"] + 30
    viewer.drag((viewer.x(0.6), y), (viewer.x(0.2), y))
    length = re.search(r"Length (\d+) µs", viewer.text("#measure"))
    assert int(length[1]) == pytest.approx(400, abs=1)
    viewer.press("z")
    assert viewer.view() == pytest.approx((150_000, 650_000), abs=1500)


def test_groups_collapse_and_rows_can_be_pinned(explore, mktrace):
    viewer = explore(mktrace(CHAIN), "--focus", "30")
    assert viewer.names() == ["Pinned", "logger", "CPUs", "CPU 0", "CPU 1", "Threads", "writer",
                              "writer", "reader", "logger"]
    viewer.click(".heading button", "writer")
    viewer.click(".heading button", "CPUs")
    viewer.click(".heading button", "Pinned")
    assert viewer.names() == ["Pinned", "CPUs", "All CPUs", "Threads", "writer", "logger"]
    assert "50.0% user code 50.0% idle" in viewer.hover("All CPUs", 0.1)


def test_a_finding_shows_its_victim_and_culprits(explore, kutap, mktrace):
    trace = mktrace(INVERSION)
    stall = kutap.json("explain", trace)["stalls"][0]
    viewer = explore(trace, "--focus", "812")
    viewer.click("#findings button")
    start, end = viewer.view()
    assert 0 < start < stall["start_ns"] and stall["start_ns"] + stall["dur_ns"] < end < 80e6
    assert viewer.names()[:6] == ["Pinned", "backup", "Finding 1", "api", "flush", "backup"]
    assert viewer.colour("flush", 0.5) == viewer.key("a CPU")
    assert "38.0 ms ↳ meanwhile, flush/4301 was waiting for CPU 1" in viewer.text("#findings")
    viewer.press("Escape")
    assert viewer.names()[:3] == ["Pinned", "backup", "CPUs"]


@pytest.mark.slow
def test_hundreds_of_cpus_and_threads_scroll(explore, mktrace):
    viewer = explore(mktrace(events=30000, cpus=200, threads=600))
    assert viewer.names()[:2] == ["CPUs", "All CPUs"]
    viewer.click(".heading button", "CPUs")
    for _ in range(10):
        if "Threads" not in viewer.names():
            viewer.press("PageDown")
    assert "CPU 199" in viewer.names() and "CPU 0" not in viewer.names()
    assert "On CPU 199" in viewer.hover("CPU 199", 0.5, below=-6)


def test_back_undoes_each_way_of_zooming_and_leaves_the_settings(explore, story):
    viewer = explore(story)
    strip = viewer.box("#overview")["y"] + 8
    for zoom in [lambda: viewer.wheel(*viewer.spot("CPU 0", 0.2), -200),
                 lambda: viewer.click("#zoom-in"),
                 lambda: viewer.drag((viewer.x(0.2), strip), (viewer.x(0.4), strip)),
                 lambda: viewer.type("#time", "100us,200us")]:
        zoom()
        assert "to=" in viewer.evaluate("location.hash")
        viewer.click("#theme")
        colour = viewer.key("idle")
        viewer.back()
        assert "to=" not in viewer.evaluate("location.hash") and viewer.key("idle") == colour
    assert viewer.evaluate("back.disabled")


@pytest.mark.slow
def test_z_zooms_to_what_was_chosen_last(explore, mktrace):
    viewer = explore(mktrace(INVERSION))
    viewer.click("#findings button")
    viewer.press("0")
    viewer.choose("backup", 0.3)
    viewer.press("z")
    assert viewer.view() == (18.75e6, 31.25e6)
    y = viewer.box("#axis")["y"] + 30
    viewer.drag((viewer.x(0.2), y), (viewer.x(0.4), y))
    assert "meanwhile, flush/4301" in viewer.text("#findings")
    viewer.press("z")
    assert viewer.view() == pytest.approx((20.94e6, 24.06e6), abs=30e3)


@pytest.mark.slow
def test_pinned_rows_stay_in_sight(explore, mktrace):
    threads = "".join(f"thread t{i} {100 + i}\n{i}ms 0 switch t{i} sleeping\n" for i in range(40))
    viewer = explore(mktrace(f"{threads}end 40ms"), "--focus", "103", size=(1280, 720))
    before = viewer.box(NAMES, "t3"), viewer.colour("t3", 3.5 / 40)
    viewer.press("PageDown", "PageDown")
    assert "CPU 0" not in viewer.names()
    assert (viewer.box(NAMES, "t3"), viewer.colour("t3", 3.5 / 40)) == before
    assert "Thread t3/103" in viewer.choose("t3", 3.5 / 40)


def test_only_active_threads_follows_the_view(explore, mktrace):
    viewer = explore(mktrace(CHAIN), fragment="#from=100000&to=210000")
    viewer.click("#only-active")
    assert viewer.names()[3:] == ["Threads", "writer", "writer"]
    viewer.type("#time", "310us,400us")
    assert viewer.names()[3:] == ["Threads", "writer", "writer", "reader"]
    viewer.type("#least", "350us")
    viewer.type("#search", "futex")
    assert viewer.names()[-1] == "logger" and "Thread logger/30" in viewer.text("#selection")


def test_rows_group_by_pod_container_and_process(explore, mktrace):
    viewer = explore(mktrace(EACH_RUNS))
    rows = "|".join(viewer.names())
    assert f"|shop/{CART}|sidecar|proxy|redis|redis" in rows
    assert "|batch|hog: nightly report" in rows and f"|{'d' * 12}|stray" in rows
    assert f"Container sidecar Pod shop/{CART}" in viewer.hover("proxy", 0.15)
    viewer.click(".heading button", f"shop/{CART}")
    assert not {"sidecar", "redis"} & set(viewer.names())


def test_escape_closes_a_menu_before_anything_else(explore, story):
    viewer = explore(story)
    viewer.choose("api", 0.05)
    viewer.click("#layers summary")
    viewer.press("Escape")
    assert not viewer.evaluate("layers.open") and viewer.text("#selection")
