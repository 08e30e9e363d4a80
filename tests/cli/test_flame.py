# SPDX-License-Identifier: MIT
"""Flame graphs of traces with known stacks, and stacks in the report."""

import json
import random
import re
import subprocess
from collections import Counter

import pytest
from test_render import HOSTILE, Picture

MS = 1_000_000
LEFT, SPAN, ROW_HEIGHT = 20, 1561, 19

# api runs for 60 ms, waits 30 ms for a disk and 10 ms for a CPU. Two workers share 40 ms.
STORY = """
thread api 100
thread w1 201 name=worker
thread w2 202 name=worker
stacks period=10ms skipped=7 skipped_wait=12ms
frame hash function=hash +inlined
frame script function=JS:render +jit
frame unnamed function="" object=/lib/libz.so.1
stack parsing hash parse serve main
stack writing k:tcp_sendmsg write serve main
stack scripted script main
stack packing unnamed work
stack reading k:schedule k:io_schedule read serve main
stack waking k:try_to_wake_up complete work
0     0 run api
60ms  0 syscall_enter read 3
60ms  0 switch idle io
100ms 0 switch api
0     1 run idle
55ms  1 switch w1
75ms  1 switch w2 sleeping
90ms  1 wakeup api
95ms  1 switch idle sleeping
5ms   0 stack sample api parsing 10ms
15ms  0 stack sample api parsing 10ms
25ms  0 stack sample api parsing 10ms
35ms  0 stack sample api writing 10ms
45ms  0 stack sample api writing 10ms
55ms  0 stack sample api scripted 10ms
60ms  1 stack sample w1 packing 10ms
70ms  1 stack sample w1 packing 10ms
80ms  1 stack sample w2 packing 10ms
90ms  1 stack sample w2 packing 10ms
60ms  0 stack wait api reading 40ms
60ms  1 stack waker w2 waking 30ms api
end 100ms
"""


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


@pytest.fixture
def draw(kutap, tmp_path):
    def draw(trace, *options):
        for suffix in ("png", "svg"):
            kutap("flame", trace, *options, "-o", tmp_path / f"flame.{suffix}")
        return Picture(tmp_path / "flame")

    return draw


@pytest.fixture
def page(kutap, tmp_path):
    """The data of the page."""
    def page(trace, *options):
        kutap("flame", trace, *options, "-o", tmp_path / "flame.html")
        return json.loads(re.search(r'id="facts">(.*?)</script>',
                                    (tmp_path / "flame.html").read_text(), re.S)[1])

    return page


def paths(facts):
    """The time of each box, by the names from its process up. Checks that the boxes nest."""
    times, below = {}, []
    for label, depth, start, time, _ in facts["boxes"]:
        assert start == (below[depth][2] if depth < len(below) else below[-1][1] if depth else 0)
        assert not depth or start + time <= below[depth - 1][2]
        below[depth:] = [(facts["labels"][label]["names"][0], start, start + time)]
        times[tuple(name for name, _, _ in below[1:])] = time
    return times


def sampled(stacks):
    """A thread that runs for a period in each of these stacks, which are innermost first."""
    return "thread app 100\nstacks period=1ms\n0 0 run app\n" + "".join(
        f"stack s{i} {' '.join(stack)}\n{i}ms 0 stack sample app s{i} 1ms\n"
        for i, stack in enumerate(stacks)) + f"end {len(stacks)}ms\n"


def fill(picture, name):
    """The colour of a box, and its width in pixels."""
    text, = [text for text in picture.texts if text.words == name and text.size == 11]
    row = [picture.image.getpixel((x, text.middle - 7))
           for x in range(text.x - 4, picture.image.width)]
    return row[0], next(i for i, colour in enumerate(row) if colour != row[0])


def test_widths_and_colours(story, draw):
    picture = draw(story)
    assert picture.words[0] == "CPU time of all threads: 100 ms"
    assert picture.says("skipped 7 stacks in all, with 12.0 ms of waiting")
    for name, share in {"all": 100, "api/100": 60, "worker (2 processes)": 40, "serve": 50,
                        "hash": 30, "tcp_sendmsg": 20, "JS:render": 10, "[libz.so.1]": 40}.items():
        assert abs(fill(picture, name)[1] + 1 - SPAN * share / 100) <= 1, name
    legend = {text.words: picture.image.getpixel((text.x - 12, text.middle))
              for text in picture.texts if text.size == 12 and text.x > LEFT}
    for name, meaning in {"api/100": "process", "parse": "user code", "hash": "inlined",
                          "JS:render": "JIT-compiled code", "tcp_sendmsg": "kernel"}.items():
        colour = fill(picture, name)[0]
        assert meaning == min(legend, key=lambda key: sum(
            (a - b) ** 2 for a, b in zip(legend[key], colour)))
    assert picture.says("^parse$")[0].middle == picture.says("^serve$")[0].middle - ROW_HEIGHT


def test_a_pdf_has_its_names_as_text(kutap, story, tmp_path):
    kutap("flame", story, "--theme", "dark", "--title", "Slow shop", "-o", tmp_path / "flame.pdf")
    text = subprocess.check_output(["pdftotext", tmp_path / "flame.pdf", "-"], text=True)
    assert all(words in text for words in ("Slow shop", "CPU time of all threads", "tcp_sendmsg"))


@pytest.mark.parametrize("seed", range(3))
def test_each_box_is_the_sum_of_the_stacks_through_it(mktrace, page, seed):
    rng = random.Random(seed)
    stacks = [rng.choices("abcd", k=rng.randint(1, 7)) for _ in range(200)]
    expected = Counter({(): 200 * MS})
    for stack in stacks:
        for depth in range(len(stack) + 1):
            expected[("app/100", *stack[::-1][:depth])] += MS
    assert paths(page(mktrace(sampled(stacks)))) == expected


def test_waits_and_threads(story, page):
    asleep = ("api/100", "main", "serve", "read", "io_schedule", "schedule")
    waits = paths(page(story, "--kind", "wait", "--pid", 100))
    assert (waits[()], waits[asleep], waits[(*asleep, "[waiting for a CPU]")]) == (
        40 * MS, 40 * MS, 10 * MS)
    wall = page(story, "--kind", "wall", "--comm", "api")
    assert wall["title"] == "Wall-clock time of api: 100 ms"
    assert wall["boxes"][0][3:] == [100 * MS, 60 * MS]
    assert paths(page(story, "--threads"))["worker/202", "worker/202", "work"] == 20 * MS


SERVER = """
thread web 100
stacks period=10ms
tcp s 127.0.0.1:80 127.0.0.1:50000 +accepted
stack polling k:ep_poll loop
stack answering answer loop
stack tidying tidy loop
0    0 run web
0    0 syscall_enter epoll_wait
0    0 switch idle sleeping
0    0 stack wait web polling 50ms
50ms 0 socket arrive s 100
50ms 0 wakeup web
50ms 0 switch web
50ms 0 syscall_exit epoll_wait 1
50ms 0 syscall_enter read 3
50ms 0 socket read s 100
50ms 0 syscall_exit read 100
55ms 0 stack sample web answering 10ms
65ms 0 stack sample web answering 10ms
70ms 0 syscall_enter write 3
70ms 0 socket write s 0
70ms 0 syscall_exit write 500
75ms 0 stack sample web tidying 10ms
end 80ms
"""


def test_idle_waits_are_left_out_unless_asked_for(mktrace, page):
    trace, polling = mktrace(SERVER), ("web/100", "loop", "ep_poll")
    busy = page(trace, "--kind", "wall")
    assert polling not in paths(busy) and "50.0 ms of idle waiting" in str(busy["remarks"])
    assert paths(page(trace, "--kind", "wall", "--idle"))[polling] == 50 * MS


def test_a_request_or_a_port_has_only_its_own_time(kutap, mktrace, page):
    trace = mktrace(SERVER)
    request, = kutap.json_lines("requests", trace)
    for options, title in ((("--request", request["id"]), "Wall-clock time of request"),
                           (("--port", 80), "CPU time of requests to port 80")):
        facts = page(trace, *options)
        assert facts["title"].startswith(title)
        assert paths(facts)[()] == paths(facts)["web/100", "loop", "answer"] == 20 * MS


def test_narrow_frames_share_a_box_and_deep_stacks_lose_their_middle(mktrace, draw):
    deep = ["leaf", *["again"] * 30, "main"]
    trace = mktrace(sampled([deep] * 500 + [[f"f{i}", "main"] for i in range(1500)]))
    picture = draw(trace, "--depth", 12)
    assert abs(fill(picture, "[1,500 narrow frames]")[1] - SPAN * 0.75) <= 2
    assert [text.words for text in picture.says(r"^(main|again|leaf|\[frames)")] == [
        "main", *["again"] * 3, "[frames left out]", *["again"] * 6, "leaf"]


def test_a_page_that_would_be_too_large_is_made_coarser(mktrace, page):
    stacks = [[f"{'x' * 200}_{i}_{j}" for j in range(40)] for i in range(400)]
    times = paths(page(mktrace(sampled([["hot"]] * 100 + stacks))))
    assert times == {(): 500 * MS, ("app/100",): 500 * MS, ("app/100", "hot"): 100 * MS,
                     ("app/100", "[400 narrow frames]"): 400 * MS}


def test_long_names_keep_their_function(mktrace, draw):
    name = "storage::engine::BufferPool<std::allocator<Page>>::evict(Page const&, ns::Reason)"
    head = f'frame f function="{name}"\n'
    picture = draw(mktrace(head + sampled([["f"]] * 30 + [["f", "a"]] * 14 + [["f", "b"]] * 4
                                          + [["c"]] * 22)))
    assert [text.words for text in picture.says("evict")] == [
        name, "storage::engine::BufferPool::evict", "…evict"]


@pytest.mark.parametrize("script, options, words", [
    ("fact hooks sched\nfact known_hooks sched,stack\n", "", "recorded without the hook stack; a "),
    ("fact hooks sched\n", "", "an older kutap recorded it; a new recording would"),
    ("stacks period=0\n", "", "--stack-rate"),
    ("stacks\n", "--kind wait", "nothing that is selected waited"),
])
def test_with_nothing_to_draw_it_says_why(kutap, mktrace, tmp_path, script, options, words):
    trace = mktrace(f"thread app 100\n{script}0 0 run app\nend 1ms\n")
    done = kutap("flame", trace, *options.split(), "-o", tmp_path / "flame.svg", check=False)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert words in done.stderr


@pytest.fixture(scope="module")
def hostile(mktrace):
    quoted = HOSTILE.replace('"', '\\"')
    return mktrace(STORY.replace("function=hash", f'function="{quoted}" object="{quoted}"')
                   .replace("name=worker", f'name="{quoted}"')
                   .replace("JS:render", '"a\\x0a\\xff\\xe2\\x80\\xaeb"'))


def test_names_stay_text_in_pictures(hostile, draw):
    picture = draw(hostile, "--title", HOSTILE)
    assert picture.words.count(HOSTILE) == 2
    assert picture.says(r"^a\\x0a\\xff")


def test_the_report_has_a_flame_graph_only_if_there_are_samples(kutap, mktrace, story, tmp_path):
    kutap("report", story, "--pid", 100, "-o", f"{tmp_path}/with/")
    text = (tmp_path / "with/report.md").read_text()
    assert "![CPU time of process 100: 60.0 ms](flame.png)" in text
    assert re.search(r"^\| waiting for the disk.*serve \\< main \|", text, re.M)
    assert (tmp_path / "with/flame.png").read_bytes().startswith(b"\x89PNG")
    kutap("report", mktrace(re.sub(".*stack sample.*", "", STORY)), "-o", f"{tmp_path}/without/")
    assert "flame" not in (tmp_path / "without/report.md").read_text()


def test_the_page_zooms_searches_and_follows_keys(kutap, hostile, tab, tmp_path):
    kutap("flame", hostile, "-o", tmp_path / "flame.html")
    tab.open(tmp_path / "flame.html")
    plot = tab.box("#plot")

    def point(share, depth):
        spot = plot["x"] + share * plot["width"], plot["bottom"] - (depth + 0.5) * ROW_HEIGHT
        tab.mouse("mouseMoved", *spot)
        return spot

    point(0.1, 5)
    assert tab.text("#tooltip").startswith(f"{HOSTILE} Time 30.0 ms, 30.0% of all")
    tab.drag(point(0.4, 3), point(0.4, 3))
    point(0.9, 5)
    assert tab.text("#status").startswith("20.0 ms, 20.0% of all · tcp_sendmsg")

    tab.type("#search", "^(write|tcp_.*|work)$")
    assert tab.text("#matched") == "Matches 60.0 ms, 60.0% of all; 40.0% of this view"
    tab.open(tmp_path / "flame.html", tab.fragment())
    assert tab.text("#matched").endswith("40.0% of this view")
    tab.type("#search", "[libz")
    assert tab.text("#matched").startswith("Matches 40.0 ms")

    tab.press("Escape", "ArrowUp", "ArrowRight", "ArrowUp", "Enter")
    assert tab.text("#matched") == "" and "· work ·" in tab.text("#status")
    point(0.1, 3)
    assert "[libz.so.1]" in tab.text("#status")
    tab.press("Backspace")
    assert tab.fragment() == "" and tab.problems == []
