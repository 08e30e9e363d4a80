# SPDX-License-Identifier: MIT
"""What the interactive page draws in its timeline."""

import itertools
import re

import pytest
from test_render import STORY, Picture
from viewer import CHAIN, OVERLAYS


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_time_has_its_place_and_the_colours_of_the_pictures(explore, kutap, story, tmp_path, theme):
    viewer = explore(story, "--theme", theme)
    for extension in ("png", "svg"):
        kutap("render", story, "--theme", theme, "-o", tmp_path / f"same.{extension}")
    picture = Picture(tmp_path / "same")
    for row, share, meaning in [("CPU 0", 0.05, "user code"), ("CPU 0", 0.87, "page fault"),
                                ("CPU 1", 0.42, "interrupt"), ("CPU 1", 0.2, "idle"),
                                ("api", 0.3, "disk"), ("api", 0.6, "a CPU")]:
        assert viewer.colour(row, share) == viewer.key(meaning) == picture.key(meaning), meaning
    assert "soft interrupt" not in viewer.text("#legend")
    x, y = viewer.spot("CPU 0", 0.4)
    owner = picture.image.getpixel((picture.x(0.4), picture.row("CPU 0") - 16))
    assert viewer.screenshot().getpixel((int(x), int(y) - 8 - 17)) == owner


def test_a_pixel_shows_true_proportions_at_every_zoom(explore, mktrace):
    ticks = "".join(f"{start}ns 0 irq_enter 24 eth0\n+25ns 0 irq_exit 24 eth0\n"
                    for start in range(0, 4_000_000, 500))
    viewer = explore(mktrace(f"thread api 100\n0 0 run api\n{ticks}end 4ms"))
    user, interrupt = viewer.key("user code"), viewer.key("interrupt")
    for keys in ["", "w", "w"]:
        viewer.press(*keys)
        red = sum(pixel[0] - user[0] for pixel in viewer.column("CPU 0", 0.37))
        assert red / (interrupt[0] - user[0]) / 28 == pytest.approx(0.05, abs=0.015)
    viewer.press("0")
    assert re.search(r"in this pixel 9[45]\.\d% user code [45]\.\d% interrupt",
                     viewer.hover("CPU 0", 0.5))


def test_hovering_and_labels_give_the_details(explore, story):
    viewer = explore(story)
    assert viewer.hover("CPU 0", 0.75) == (
        "read(3) = 4096 Kind system call Lasted 700 µs Ran for 200 µs This part on a CPU · 100 µs "
        "Began 100.000 µs Clock 22:13:20.000100000 On CPU 0 Thread api/100")
    details = viewer.hover("api", 0.3)
    assert "This part waiting for disk · 250 µs" in details
    assert "Woken by the interrupt nvme0q1, on CPU 1" in details and "inferred" in details
    assert viewer.says("waiting for a CPU · 250 µs") and viewer.says("batch")


def test_braces_in_a_name_are_no_placeholder(explore, mktrace):
    viewer = explore(mktrace("thread api 100\n0 0 run api\n100us 0 mark {thread}$& 7\n"
                             "900us 0 mark /{thread}$& 7\nend 1ms"))
    assert viewer.says("{thread}$& #7 · 800 µs")


def test_labels_never_overlap_or_leave_the_plot(explore, mktrace):
    viewer = explore(mktrace(events=20000, cpus=4, threads=12, wild=True),
                     fragment="#pane=timeline")
    seen = 0
    for _ in range(6):
        labels = viewer.labels()
        seen += len(labels)
        assert all(0 <= left and right <= viewer.box("#plot")["width"]
                   for _, left, right, _ in labels)
        for a, b in itertools.combinations(labels, 2):
            assert abs(a[3] - b[3]) >= 11 or a[2] <= b[1] or b[2] <= a[1], (a, b)
        viewer.press(*"wwww")
    assert seen > 200


def test_every_overlay_shows_and_can_be_switched(explore, mktrace):
    viewer = explore(mktrace(OVERLAYS), "--show", "idle-states")
    for row, share, words in [("request", 0.3, "request #18446744073709551615 Lasted 400 µs"),
                              ("cache", 0.25, "api holds cache Lasted 100 µs"),
                              ("inbox", 0.35, "inbox #5 Lasted 90.0 µs"),
                              ("/batch.slice", 0.85, "throttled on CPU 0 Lasted 100 µs"),
                              ("#77", 0.25, "Request Lookup #77")]:
        assert words in viewer.hover(row, share)
    assert "state 3 Lasted 500 µs" in viewer.hover("CPU 1", 0.3, index=1)
    assert viewer.hover("api", 0.15, below=10).startswith("depth = 42 At 150.000 µs")
    assert viewer.says("packet in") and not viewer.says("0x4005d0")

    viewer.click("#layers summary")
    for layer in ("samples", "packets", "locks", "frequency", "ipc", "idle-states"):
        viewer.click(f"input[name={layer}]")
    viewer.click("#title")
    assert viewer.says("0x4005d0") and not viewer.says("packet in")
    assert "Locks" not in viewer.names()
    assert "Value 800 MHz" in viewer.hover("CPU 0", 0.9, index=1) and viewer.says("peak 2.4 GHz")
    assert viewer.says("peak 1.50")


def test_a_tracepoint_shows_its_fields(explore, mktrace):
    fields = "".join(f"field:{field};offset:{offset};size:{size};signed:{signed};\\x0a"
                     for field, offset, size, signed in [("char comm[4]", 0, 4, 0),
                                                         ("short code", 4, 2, 1),
                                                         ("u16 pair[2]", 6, 4, 0)])
    viewer = explore(mktrace(
        f'thread api 100\nname tracepoint 9 a:b\nname tracepoint 9 "{fields}" scope=1\n'
        '0 0 run api\n500us 0 tracepoint 9 "</a>\\xfe\\xff\\x01\\x01\\x02\\x01"\nend 1ms'))
    details = viewer.hover("api", 0.5, below=10)
    assert details.startswith("a:b") and details.endswith("Fields comm=</a> code=-2 pair=257,258")


def test_wakeup_arrows_can_be_switched_off(explore, mktrace):
    viewer = explore(mktrace(CHAIN))
    with_arrow = viewer.column("reader", 0.22)
    viewer.click("#layers summary")
    viewer.click("input[name=wakeups]")
    assert min(map(sum, with_arrow)) < 200 < min(map(sum, viewer.column("reader", 0.22)))


def test_losses_are_hatched_and_stated(explore, mktrace):
    viewer = explore(mktrace("thread api 100\n0 0 run api\n400us 0 gap\n600us 0 lost syscall 1234\n"
                             "600us 0 run api\nend 1ms"))
    assert "Events were lost over 200 µs" in viewer.text("#remarks")
    assert viewer.says("1,234 events lost · 200 µs") and viewer.says("100% busy")
    assert len(set(viewer.column("CPU 0", 0.41))) == 2


def test_two_hosts_share_an_axis(explore, story):
    viewer = explore(story, story, "--offset", "1ms")
    assert viewer.hover("CPU 0", 0.375).startswith("read(3) = 4096")
    assert viewer.hover("CPU 0", 0.375, index=1) == ""
    assert "Began 1.100000 ms" in viewer.hover("CPU 0", 0.875, index=1)


def test_a_host_may_have_nothing_in_the_window(explore, story):
    viewer = explore(story, story, "--offset", "5ms", "--to", "1ms")
    assert "Nothing was recorded in this window" in viewer.text("#remarks")
    assert viewer.hover("CPU 0", 0.75).startswith("read(3) = 4096")


@pytest.mark.parametrize("one_thread", [False, True])
def test_the_sum_of_the_cpus_agrees_with_the_spans(explore, kutap, mktrace, one_thread):
    trace = mktrace(events=20000, cpus=5, threads=4, wild=True)
    spans = kutap.json_lines("spans", trace)
    start = spans[len(spans) // 2]["start_ns"]
    selectors = ["--tid", max(span["tid"] for span in spans)] if one_thread else []
    viewer = explore(trace, *selectors,
                     fragment=f"#toggled=g0.cpus&from={start}&to={start + 1_000_000}")
    pixel = 1e6 / (viewer.x(1) - viewer.x(0))
    for column in range(0, 900, 100):
        left = start + column * pixel
        idle = sum(max(min(span["start_ns"] + span["dur_ns"], left + pixel)
                       - max(span["start_ns"], left), 0)
                   for span in spans if span["kind"] == "idle")
        viewer.mouse("mouseMoved", viewer.x(0) + column, viewer.spot("All CPUs", 0)[1])
        shown = re.search(r"([\d.]+)% idle|$", viewer.text("#tooltip"))[1] or 0
        assert float(shown) == pytest.approx(100 * idle / pixel / 5, abs=0.06)


@pytest.mark.slow
def test_the_whole_legend_shows_in_a_small_window(explore, mktrace):
    viewer = explore(mktrace(events=3000, cpus=2, threads=4, wild=True), size=(1100, 720),
                     fragment="#pane=timeline")
    keys = viewer.texts("#legend div > span")
    assert len(keys) > 10
    for key in keys:
        box = viewer.box("#legend div > span", key)
        assert box["right"] <= viewer.box("main")["right"] and box["bottom"] <= 720, key
