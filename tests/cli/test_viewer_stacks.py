# SPDX-License-Identifier: MIT
"""A span's resource and stack in the interactive page, and its flame graph of a selection."""

from collections import Counter

import pytest
from browser import SHIFT
from test_flame import STORY
from test_render import HOSTILE
from viewer import nanoseconds, quote

# Each box, as its name, depth and time, from what it says when the pointer rests on it.
BOXES = """[...document.querySelectorAll('#flame-boxes button')].map(box =>
  [...box.title.split('\\n').slice(0, 2), parseInt(box.style.bottom) / 19])"""


@pytest.fixture(scope="module")
def hostile(mktrace):
    """With a tick in the middle of api's user code, and a name for the file that it reads."""
    return mktrace(
        STORY.replace("function=hash", f"function={quote(HOSTILE)} object={quote(HOSTILE)}")
        .replace("60ms  0 switch idle io", "60ms 0 resource data\n60ms 0 switch idle io")
        .replace("thread api 100", f"thread api 100\nfile data {quote('/srv/' + HOSTILE)}")
        + "2ms 0 irq_enter 236 local_timer +vector\n+1us 0 irq_exit 236 local_timer +vector\n")


def boxes(viewer):
    times = Counter()
    for name, figures, _ in viewer.evaluate(BOXES):
        times[name] += nanoseconds(figures)
    return times


def test_a_span_shows_its_resource_and_its_stack(explore, hostile):
    viewer = explore(hostile)
    assert viewer.choose("api", 0.01).endswith(
        f"Its stack, in 3 of 6 samples {HOSTILE} parse serve main")
    details = viewer.choose("api", 0.7)
    assert details.endswith("Its stack schedule io_schedule read serve main "
                            "Its waker's stack try_to_wake_up complete work")
    assert f"File /srv/{HOSTILE}" in details
    assert "stack" not in viewer.choose("CPU 1", 0.2)
    viewer.type("#search", f"/srv/{HOSTILE}")
    assert "Its stack, in its longest wait schedule" in viewer.text("#selection")
    assert viewer.texts("#page b:not(#legend b)") == []


def test_a_drag_chooses_the_time_and_threads_of_a_flame_graph(explore, hostile):
    viewer = explore(hostile, fragment="#from=20000000&to=100000000")
    viewer.drag(viewer.spot("api", 0.125), viewer.spot("api", 0.75), modifiers=SHIFT)
    viewer.click("#measure button", "Flame graph")
    times = boxes(viewer)
    assert viewer.text("#thread-choice") == "api/100" and "work" not in times
    assert [times[name] for name in ("all", "tcp_sendmsg", "io_schedule")] == pytest.approx(
        [50e6, 20e6, 20e6], rel=0.01)

    viewer.click("#thread-choice")
    viewer.click("#thread-list label", "All threads")
    viewer.press("Escape")
    viewer.click("#flame-scope button")
    assert (boxes(viewer)["all"], boxes(viewer)[HOSTILE]) == (80e6, 10e6)
    viewer.click("#flame-boxes button[title^=work]")
    assert "api/100" not in boxes(viewer) and viewer.texts("#page b:not(#legend b)") == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cpu", "wait", "wall"])
def test_the_flame_graph_divides_time_as_the_profile_does(explore, kutap, mktrace, kind):
    trace = mktrace(events=20000, cpus=2, threads=5, stacks=True)
    end = kutap.json("info", trace)["duration_ns"]
    start, end = end // 5, end * 4 // 5
    tids = {span["tid"] for span in kutap.json_lines("spans", trace, "--to", f"{end}ns")} - {0}
    expected = Counter()
    for line in kutap("export", trace, "--format", "folded", "--kind", kind, "--from", f"{start}ns",
                      "--to", f"{end}ns", "--tid", ",".join(map(str, tids)),
                      "-o", "-").stdout.splitlines():
        stack, time = line.rsplit(" ", 1)
        for name in stack.split(";")[1:]:
            expected[name] += int(time)
        expected["all"] += int(time)
    shown = boxes(explore(trace, fragment=f"#pane=flame&flame={kind}&measure={start},{end}"))
    large = {name: time for name, time in expected.items()
             if time > expected["all"] / 50 and "/" not in name and "thread" not in name}
    assert len(large) > 3
    # Boxes under a thousandth of the width are not drawn, and the others give three digits.
    assert {name: shown[name] for name in large} == pytest.approx(large, abs=expected["all"] / 200)
