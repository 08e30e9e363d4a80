# SPDX-License-Identifier: MIT
"""The interactive page, in a browser, on traces with known content.

Every test also fails on an exception, a console message, or a request for anything but the page.
"""

import itertools
import json
import re
import time
from urllib.parse import parse_qs

import pytest
from browser import SHIFT, Browser, Tab
from test_render import HOSTILE, STORY, Picture
from test_report import INVERSION

SUMMARY_WIDTH = 112

# writer's write() wakes reader, which then wakes logger. A timer had woken writer.
CHAIN = """
thread writer 10
thread reader 11 pid=10 process=writer
thread logger 30
0     0 run idle
50us  0 irq_enter 236 local_timer +vector
55us  0 wakeup writer
60us  0 irq_exit 236 local_timer +vector
70us  0 switch writer
200us 0 syscall_enter write 4
220us 0 wakeup reader
250us 0 syscall_exit write -11
0     1 run reader
10us  1 syscall_enter read 3
20us  1 switch logger sleeping
30us  1 syscall_enter futex
40us  1 switch idle sleeping
300us 1 switch reader
320us 1 syscall_exit read 1
400us 1 syscall_enter futex
410us 1 wakeup logger
450us 1 syscall_exit futex 1
500us 1 switch logger runnable
510us 1 syscall_exit futex 0
end 1ms
"""

# A sleep and a tick split the first read(). The second follows at once, and fsync() never returns.
SPLIT_CALLS = """
thread api 100
0     0 run api
100us 0 syscall_enter read 3
200us 0 switch idle sleeping
450us 0 switch api
500us 0 irq_enter 236 local_timer +vector
+100ns 0 irq_exit 236 local_timer +vector
600us 0 syscall_exit read 64
+100ns 0 syscall_enter read 4
700100ns 0 syscall_exit read 1
800us 0 syscall_enter fsync 5
850us 0 switch idle sleeping
end 1ms
"""

OVERLAYS = """
thread api 100
name cgroup 7 /batch.slice
0     0 run api
0     0 frequency 0 2400000
100us 0 mark request 18446744073709551615
110us 0 rpc begin 77 Lookup
150us 0 number depth 42
200us 0 lock acquired 1 cache
300us 0 lock released 1 cache
310us 0 queue in 5 inbox
400us 0 queue out 5 inbox
410us 0 rpc end 77 Lookup
500us 0 mark /request 18446744073709551615
550us 0 sample 0x4005d0 +user
600us 0 packet in 9
650us 0 frequency 0 800000
700us 0 counts 1500 3
700us 0 syscall_enter getppid
710us 0 syscall_exit getppid 1
800us 0 throttle 0 7 1
900us 0 unthrottle 0 7 1
0     1 run idle
100us 1 idle_enter 3
600us 1 idle_exit
end 1ms
"""


class Viewer(Tab):
    """Finds things as a reader does: by their names, and by where they are on the screen."""

    def box(self, selector, text=None, index=0):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".filter(e => [null, e.textContent].includes({json.dumps(text)}))"
            f"[{index}].getBoundingClientRect().toJSON()")

    def click(self, selector, text=None):
        box = self.box(selector, text)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.mouse("mouseMoved", *middle)
        self.drag(middle, middle)

    def text(self, selector):
        words = self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")
        return " ".join(words.split())

    def type(self, selector, text):
        self.evaluate(f"(e => (e.focus(), e.select()))(document.querySelector('{selector}'))")
        self.call("Input.insertText", text=text)
        self.press("Enter")
        self.evaluate("document.activeElement.blur()")

    def names(self):
        return self.evaluate("[...names.children].map(e => e.firstChild.textContent)")

    def x(self, share):
        plot = self.box("#plot")
        return plot["x"] + share * (plot["width"] - SUMMARY_WIDTH)

    def spot(self, row, share, index=0):
        """In the row's lane, that far through the view, below any label."""
        name = self.box("#names > * > :first-child", row, index)
        return self.x(share), name["y"] + name["height"] / 2 + 8

    def colour(self, row, share, index=0):
        return self.column(row, share, index)[-3]

    def column(self, row, share, index=0):
        """The colours of a lane's pixels, from the top down."""
        x, y = self.spot(row, share, index)
        lane = self.evaluate("(e => e.getBoundingClientRect().toJSON())"
                             f"(document.elementFromPoint(100, {y - 8}).closest('.name'))")
        image = self.screenshot()
        return [image.getpixel((int(x), y)) for y in range(int(lane["top"]), int(lane["bottom"]))]

    def key(self, meaning):
        css = self.evaluate(f"[...legend.querySelectorAll('span')].find(e => e.textContent == "
                            f"{json.dumps(meaning)}).firstChild.style.backgroundColor")
        return tuple(map(int, re.findall(r"\d+", css)))

    def hover(self, row, share, below=0, index=0):
        x, y = self.spot(row, share, index)
        self.mouse("mouseMoved", x, y + below)
        return self.text("#tooltip")

    def choose(self, row, share):
        self.drag(self.spot(row, share), self.spot(row, share))
        return self.text("#selection")

    def fragment(self):
        """A timer runs after any that was set before it for less long, however busy the host."""
        return self.evaluate("new Promise(done => setTimeout(() => done(location.hash), 130))")

    def view(self):
        parameters = parse_qs(self.fragment()[1:])
        return float(parameters.get("from", [0])[0]), float(parameters.get("to", [1e6])[0])

    def labels(self):
        """What a frame writes on the plot: text, left, right and middle."""
        return self.evaluate("""new Promise(done => {
          const context = plot.getContext('2d'), found = [];
          context.fillText = (text, x, y) => {
            found.push([text, x, x + context.measureText(text).width, y]);
            CanvasRenderingContext2D.prototype.fillText.call(context, text, x, y);
          };
          theme.click(), theme.click();
          requestAnimationFrame(() => (delete context.fillText, done(found)));
        })""")

    def says(self, text):
        return text in [label[0] for label in self.labels()]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def explore(browser, kutap, tmp_path):
    viewer = Viewer(browser, 1612, 900)

    def explore(*args, fragment=""):
        viewer.page = tmp_path / "page.html"
        kutap("render", *args, "-o", viewer.page)
        viewer.open(viewer.page, fragment)
        return viewer

    yield explore
    viewer.evaluate("location.protocol == 'file:' && localStorage.clear()")
    viewer.close()
    assert viewer.problems == []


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


def test_wheel_drag_and_keys_go_from_the_whole_trace_to_nanoseconds(explore, story):
    viewer = explore(story)
    viewer.mouse("mouseWheel", *viewer.spot("CPU 0", 0.2), deltaX=0, deltaY=-200)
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
    viewer.evaluate("history.back()")
    viewer.wait_for("location.hash.includes('to=700000')")
    for typed, complaint in [("soon", "'soon' is not a time"), ("5s", "holds only")]:
        viewer.type("#time", typed)
        assert complaint in viewer.text("#toast")
    assert viewer.view() == (100_000, 700_000)


def test_hovering_and_labels_give_the_details(explore, story):
    viewer = explore(story)
    assert viewer.hover("CPU 0", 0.75) == (
        "read(3) = 4096 Kind system call Lasted 100 µs Began 700.000 µs "
        "Clock 22:13:20.000700000 On CPU 0 Thread api/100 "
        "Whole call read(3) = 4096 · 700 µs · ran 200 µs")
    details = viewer.hover("api", 0.3)
    assert details.startswith("waiting for disk in read Lasted 250 µs")
    assert "Woken by the interrupt nvme0q1, on CPU 1" in details and "inferred" in details
    assert viewer.says("waiting for a CPU · 250 µs") and viewer.says("batch")


def test_each_part_of_a_system_call_shows_the_whole_that_stats_counts(explore, kutap, mktrace):
    trace = mktrace(SPLIT_CALLS)
    viewer = explore(trace)
    read = next(row for row in kutap.json("stats", trace)["syscall"] if row["name"] == "read")
    assert (read["max_ns"], read["count"]) == (500_000, 2)
    for share in (0.15, 0.3, 0.47, 0.55):
        assert "Whole call read(3) = 64 · 500 µs · ran 250 µs" in viewer.hover("api", share)
    for share in (0.05, 0.65):
        assert "Whole call" not in viewer.hover("api", share)
    assert "Whole call fsync(5) · ≥ 200 µs · ran 50.0 µs" in viewer.hover("api", 0.82)
    assert viewer.says("read(3) = 64 · 150 µs") and viewer.says("read(4) = 1")

    clipped = explore(trace, "--from", "460us", "--to", "580us")
    assert "Whole call read(3) = 64 · 500 µs · ran 250 µs" in clipped.hover("api", 0.1)


def test_braces_in_a_name_are_no_placeholder(explore, mktrace):
    viewer = explore(mktrace("thread api 100\n0 0 run api\n100us 0 mark {thread}$& 7\n"
                             "900us 0 mark /{thread}$& 7\nend 1ms"))
    assert viewer.says("{thread}$& #7 · 800 µs")


def test_labels_never_overlap_or_leave_the_plot(explore, mktrace):
    viewer = explore(mktrace(events=20000, cpus=4, threads=12, wild=True))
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


def test_search_counts_what_the_spans_command_lists(explore, kutap, mktrace):
    trace = mktrace(events=30000, cpus=3, threads=9)
    viewer = explore(trace)
    viewer.type("#search", "^(read|write)$")
    viewer.type("#least", "300ns")
    viewer.type("#most", "0.002ms")
    lengths = [span["dur_ns"] for span in kutap.json_lines("spans", trace)
               if span["name"] in ("read", "write") and 300 <= span["dur_ns"] <= 2000]
    found = re.search(r"On a CPU Count (\S+) Total (.*?) Shortest (.*?) Longest (.*?) [A-Z]",
                      viewer.text("#matches"))

    def nanoseconds(text):
        number, unit = re.findall(r"([\d,.]+) (ns|µs|ms)", text)[-1]
        return round(float(number.replace(",", "")) * {"ns": 1, "µs": 1e3, "ms": 1e6}[unit])

    assert len(lengths) > 100 and found[1] == f"{len(lengths):,}"
    assert list(map(nanoseconds, found.groups()[1:])) == [sum(lengths), min(lengths), max(lengths)]


def test_search_greys_the_rest_and_steps_through_its_matches(explore, story):
    viewer = explore(story, "--highlight", "^re[[:alpha:]]d")
    assert viewer.colour("CPU 0", 0.15) == viewer.key("system call")
    assert viewer.colour("CPU 0", 0.05) == viewer.key("other work")
    assert "Waiting Count 2 Total 500 µs" in viewer.text("#matches")
    starts = []
    for key in "nnnnnN":
        viewer.press(key)
        starts.append(re.search(r"Began (\d+)", viewer.text("#selection"))[1])
    assert starts == ["100", "200", "450", "700", "100", "700"]
    for field, typed, complaint in [("#search", "(", "Invalid regular expression"),
                                    ("#search", "zzz", "Nothing matches"),
                                    ("#least", "long", "'long' is not a duration")]:
        viewer.type(field, typed)
        assert complaint in viewer.text("#matches")


def test_a_row_or_a_name_can_be_highlighted(explore, story):
    viewer = explore(story)
    user = viewer.key("user code")
    viewer.click("#names button", "batch")
    assert viewer.colour("CPU 0", 0.4) == user != viewer.colour("CPU 0", 0.05)
    viewer.click("#names button", "batch")
    assert viewer.colour("CPU 0", 0.05) == user
    viewer.choose("CPU 1", 0.42)
    viewer.click("#selection button", "Highlight name")
    assert "Count 1 Total 100 µs" in viewer.text("#matches")
    assert viewer.colour("CPU 0", 0.4) == viewer.key("other work")


def test_groups_collapse_and_rows_can_be_pinned(explore, mktrace):
    viewer = explore(mktrace(CHAIN), "--focus", "30")
    assert viewer.names() == ["Pinned", "logger", "CPUs", "CPU 0", "CPU 1", "Threads", "writer",
                              "writer", "reader", "logger"]
    viewer.click(".heading button", "writer")
    viewer.click(".heading button", "CPUs")
    viewer.click(".heading button", "Pinned")
    assert viewer.names() == ["Pinned", "CPUs", "All CPUs", "Threads", "writer", "logger"]
    assert "50.0% user code 50.0% idle" in viewer.hover("All CPUs", 0.1)


def test_threads_with_nothing_to_do_in_the_view_can_be_hidden(explore, mktrace):
    viewer = explore(mktrace(CHAIN), fragment="#from=100000&to=210000")
    viewer.click("#only-active")
    assert viewer.names()[3:] == ["Threads", "writer", "writer"]
    viewer.type("#least", "350us")
    viewer.type("#search", "futex")
    assert viewer.names()[-1] == "logger" and "Thread logger/30" in viewer.text("#selection")


def test_a_wakeup_is_followed_from_waker_to_waker(explore, mktrace):
    viewer = explore(mktrace(CHAIN))
    assert "Woken by reader/11 in futex, on CPU 1" in viewer.choose("logger", 0.2)
    steps = []
    for _ in range(3):
        viewer.click("#selection button", "Go to waker")
        steps.append(viewer.text("#selection"))
    assert steps[0].startswith("futex() = 1") and "reader/11" in steps[0]
    assert steps[1].startswith("write(4) = -EAGAIN") and "writer/10" in steps[1]
    assert steps[2].startswith("local_timer") and "Go to waker" not in steps[2]


def test_a_finding_shows_its_victim_and_culprits(explore, kutap, mktrace):
    trace = mktrace(INVERSION)
    stall = kutap.json("explain", trace)["stalls"][0]
    viewer = explore(trace)
    viewer.click("#findings button")
    start, end = viewer.view()
    assert 0 < start < stall["start_ns"] and stall["start_ns"] + stall["dur_ns"] < end < 80e6
    assert viewer.names()[:4] == ["Pinned", "api", "flush", "backup"]
    assert viewer.colour("flush", 0.5) == viewer.key("a CPU")
    assert "38.0 ms ↳ meanwhile, flush/4301 was waiting for CPU 1" in viewer.text("#findings")
    assert "Length 43.0 ms" in viewer.text("#measure")


def test_the_report_shows_its_pictures_and_fetches_nothing(explore, kutap, mktrace, story):
    viewer = explore(story)
    kutap("report", mktrace(INVERSION), "--title", HOSTILE, "-o", viewer.page)
    viewer.open(viewer.page)
    assert viewer.text("h1") == HOSTILE
    assert viewer.evaluate("[...document.images].map(image => image.naturalWidth)") == [2200] * 3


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


def test_a_url_restores_the_whole_view(explore, story):
    viewer = explore(story)
    viewer.type("#time", "150us,800us")
    viewer.type("#search", "read")
    viewer.drag(viewer.spot("api", 0.3), viewer.spot("api", 0.6), modifiers=SHIFT)
    viewer.click(".heading button", "CPUs")
    viewer.choose("api", 0.2)
    viewer.type("#note", "slow, & 100% sure")
    viewer.click("#theme")

    def appearance():
        return (viewer.evaluate("[plot, axis, overview].map(canvas => canvas.toDataURL())"),
                viewer.names(), viewer.text("#side"), viewer.evaluate("search.value"))

    fragment, before = viewer.fragment(), appearance()
    assert all(words in before[2] for words in ("Began", "Measure", "Matches", "100% sure"))
    viewer.evaluate("localStorage.clear()")
    viewer.open(viewer.page)
    assert all(now != then for now, then in zip(appearance(), before))
    viewer.open(viewer.page, fragment)
    assert appearance() == before and viewer.fragment() == fragment


@pytest.mark.parametrize("fragment", [
    "#from=9&to=3&selected=1e9&measure=a,b&scroll=x&pinned=zz&theme=7&note=x&toggled=%22%5D",
    "#from=-1e300&to=1e300&selected=0.5&scroll=1e12&focus=p99&among=nothing&search=%5B"])
def test_a_mangled_url_gives_the_whole_trace(explore, story, fragment):
    viewer = explore(story, fragment=fragment)
    assert viewer.view() == (0, 1e6) and viewer.hover("CPU 0", 0.87).startswith("page_fault")


def test_notes_and_views_are_kept_and_go_with_a_copy(explore, browser, story, tmp_path):
    viewer = explore(story)
    viewer.type("#time", "100us,300us")
    viewer.type("#view-name", "the read")
    viewer.type("#note", HOSTILE)
    viewer.type("#note", "a mistake")
    viewer.click("#notes li:last-child button", "×")
    viewer.open(viewer.page)
    assert viewer.text("#notes") == f"{HOSTILE} ×" and viewer.view() == (0, 1e6)

    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    viewer.click("#download")
    copy, deadline = tmp_path / "page-notes.html", time.monotonic() + 60
    while not (copy.exists() and copy.stat().st_size) and time.monotonic() < deadline:
        viewer.settle()
    viewer.evaluate("localStorage.clear()")
    viewer.open(copy)
    viewer.click("#views button", "the read")
    assert viewer.text("#notes") == f"{HOSTILE} ×" and viewer.view() == (100_000, 300_000)


def test_names_stay_text(explore, mktrace):
    quoted = '"' + HOSTILE.replace('"', '\\"') + '"'
    viewer = explore(mktrace(f"thread odd 100 name={quoted}\nfact host {quoted}\n0 0 run odd\n"
                             f"100us 0 mark {quoted}\n200us 0 mark \"<!--<script>\"\nend 1ms"),
                     "--title", HOSTILE + "\u2028\udcff", "--highlight", HOSTILE)
    assert HOSTILE in viewer.names() and viewer.says(HOSTILE)
    assert viewer.evaluate("document.title") == viewer.text("#title") == HOSTILE + "\ufffd\ufffd"
    assert f"Thread {HOSTILE}/100" in viewer.choose(HOSTILE, 0.5)
    assert viewer.evaluate("document.scripts.length") == 4
    assert viewer.evaluate("document.querySelectorAll('b:not(#legend b)').length") == 0


def test_losses_are_hatched_and_stated(explore, mktrace):
    viewer = explore(mktrace("thread api 100\n0 0 run api\n400us 0 gap\n600us 0 lost syscall 1234\n"
                             "600us 0 run api\nend 1ms"))
    assert "Events were lost over 200 µs" in viewer.text("#remarks")
    assert viewer.says("1,234 events lost · 200 µs") and viewer.says("100% busy")
    assert len(set(viewer.column("CPU 0", 0.41))) == 2


def test_selectors_make_a_smaller_page_that_still_says_who_ran(explore, story):
    viewer = explore(story, "--comm", "api", "--from", "150us", "--to", "750us")
    assert viewer.names() == ["CPUs", "CPU 0", "CPU 1", "Threads", "api"]
    assert "Thread batch/200" in viewer.hover("CPU 0", 0.5)
    assert viewer.colour("CPU 0", 0.5) == viewer.key("other work")
    assert "Lasted ≥ 50.0 µs" in viewer.hover("api", 0.02)
    assert "CPU 1" not in explore(story, "--cpu", "0").names()


def test_two_hosts_share_an_axis(explore, story):
    viewer = explore(story, story, "--offset", "1ms")
    assert viewer.hover("CPU 0", 0.375).startswith("read(3) = 4096")
    assert viewer.hover("CPU 0", 0.375, index=1) == ""
    assert "Began 1.700000 ms" in viewer.hover("CPU 0", 0.875, index=1)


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
def test_it_works_in_a_browser_without_storage_or_the_newest_calls(explore, story):
    viewer = explore(story)
    viewer.call("Page.addScriptToEvaluateOnNewDocument", source="""delete Uint8Array.fromBase64;
        Storage.prototype.getItem = Storage.prototype.setItem = () => { throw new Error(); };""")
    viewer.open(viewer.page)
    viewer.type("#note", "here")
    assert "will not remember" in viewer.text("#toast") and "note=500000+here" in viewer.fragment()
    assert viewer.hover("CPU 0", 0.75).startswith("read(3) = 4096")


@pytest.mark.slow
def test_hundreds_of_cpus_and_threads_scroll(explore, mktrace):
    viewer = explore(mktrace(events=30000, cpus=200, threads=600))
    assert viewer.names()[:2] == ["CPUs", "All CPUs"]
    viewer.click(".heading button", "CPUs")
    viewer.press(*["PageDown"] * 5)
    assert "CPU 199" in viewer.names() and "CPU 0" not in viewer.names()
    assert "On CPU 199" in viewer.hover("CPU 199", 0.5, below=-6)


@pytest.mark.slow
def test_the_kutrace_sample_opens(explore, samples):
    viewer = explore(samples / "desktop-2025.trace")
    assert "gnome-shell" in viewer.names() and "zoom in to see" in viewer.text("#legend")


@pytest.mark.parametrize("options, complaint", [
    (["--from", "2ms"], "--from"), (["--comm", "nobody"], "no such thread")])
def test_an_empty_selection_is_an_error(kutap, story, tmp_path, options, complaint):
    done = kutap("render", story, *options, "-o", tmp_path / "x.html", check=False)
    assert done.returncode and complaint in done.stderr and not list(tmp_path.iterdir())


def test_a_full_disk_is_an_error(kutap, story):
    done = kutap("render", story, "--format", "html", "-o", "/dev/full", check=False)
    assert done.returncode == 1 and "No space left" in done.stderr


@pytest.mark.slow
def test_past_its_limit_it_says_how_to_select_less(kutap, mktrace, tmp_path):
    trace = mktrace(events=11_000_000, cpus=8, threads=50)
    done = kutap("render", trace, "-o", tmp_path / "x.html", check=False)
    assert done.returncode == 1 and not list(tmp_path.iterdir())
    assert re.search(r"at most 10,000,000 spans.* first [\d.]+ s .*--from and --to", done.stderr)
    kutap("render", trace, "--to", "50ms", "-o", tmp_path / "x.html")
