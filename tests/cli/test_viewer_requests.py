# SPDX-License-Identifier: MIT
"""Requests in the interactive page: their latency, their list, their paths and their causes."""

import json
import re
from pathlib import Path

import pytest
from test_explain_requests import busy_loop
from test_render import HOSTILE
from test_report import INVERSION
from viewer import CHAIN, nanoseconds, quote

TRACES = Path(__file__).parent.parent / "incidents/traces"
SMALL = (1280, 720)

# back's write() runs the soft interrupt that wakes front.
LOOPBACK = """
thread front 100
thread back 200
tcp calling 127.0.0.1:40000 127.0.0.1:6000 +connected
tcp called 127.0.0.1:6000 127.0.0.1:40000 +accepted
0    0 run front
2ms  0 syscall_enter read 3
+1us 0 switch idle sleeping
6100us 0 switch front
+1us 0 syscall_exit read 10
0    1 run back
6ms  1 syscall_enter write 4
+1us 1 socket write called
+1us 1 softirq_enter 3
+1us 1 socket arrive calling 10
+1us 1 wakeup front
+1us 1 softirq_exit 3
+1us 1 syscall_exit write 10
end 8ms
"""


def script_of(machine):
    return "\n".join([*machine.lines, "end 3s\n"])


def column(viewer, key):
    return viewer.texts(f"#request-list td.{key}")


def follow_to_cause(viewer):
    """The threads that it passes."""
    threads = []
    while not viewer.evaluate("document.querySelector('#selection .actions button').disabled"):
        viewer.click("#selection .actions button")
        threads.append(re.search(r"Thread (\S+)", viewer.text("#selection"))[1])
        assert len(threads) < 20
    return threads


def check_the_way_to_redis(viewer, kutap, trace):
    """On a page of nginx, Node.js and Redis, which has just been opened."""
    stall = kutap.json("explain", trace)["stalls"][0]
    truth = json.loads(trace.with_suffix(".json").read_text())
    redis = f"redis-server/{truth['culprit']['pid']}"
    frames = [frame["function"] for frame in stall["root_cause"]["stack"] if frame["function"]]
    assert viewer.text("#waterfall h2") == stall["title"]
    assert [name.split()[0] for name in viewer.texts(".who b")[:3]] == [
        "nginx", "node", "redis-server"]
    assert viewer.text(".culprit").startswith(f"culprit{redis} in ")
    assert viewer.is_in_sight(".culprit") and viewer.is_in_sight(".usual")
    assert viewer.is_in_sight("#selection .stack li")
    assert frames and set(frames) <= set(viewer.texts("#selection .stack li"))

    viewer.click(".bars button[aria-label^='waiting for a reply from node']")
    assert "Thread nginx/" in viewer.text("#selection")
    assert follow_to_cause(viewer)[-1] == redis
    viewer.click("#selection button", "Flame graph")
    assert frames[0] in viewer.evaluate(
        "[...document.querySelectorAll('#flame-boxes button')].map(e => e.title.split('\\n')[0])")

    viewer.click("#timeline-tab")
    viewer.choose("nginx", 0.5)
    threads = follow_to_cause(viewer)
    assert threads[0].startswith("node/") and threads[-1] == redis
    assert viewer.text("#selection h2").startswith("the cause")


def test_a_stalled_chain_opens_at_the_culprits_stack(explore, kutap):
    trace = TRACES / "chain_lua_loop.kutap"
    check_the_way_to_redis(explore(trace, size=SMALL), kutap, trace)


def check_the_latency_chart(viewer):
    """On a page of busy_loop(), whose slowest request began at 100 ms, and the next at 200 ms."""
    strip = viewer.box("#latency canvas")
    spot = viewer.x(100 / 3000) - 1, strip["y"] + 5
    viewer.point(*spot)
    assert "to cache :6000 Took 1.00 s" in viewer.text("#tooltip")
    viewer.drag(spot, spot)
    assert "1.00 s" in viewer.text("#waterfall h2") and viewer.is_in_sight("#waterfall .usual")
    ring = viewer.box(".ring")
    assert (ring["x"] + 6, ring["y"] + 6) == pytest.approx(spot, abs=3)


def test_a_click_on_a_slow_request_in_the_chart_opens_it(explore, mktrace):
    viewer = explore(mktrace(script_of(busy_loop())), fragment="#pane=timeline", size=SMALL)
    check_the_latency_chart(viewer)
    viewer.back()
    assert viewer.is_in_sight("#plot")


def check_the_list(viewer):
    """On a page of busy_loop()."""
    viewer.click("#requests-tab")
    assert column(viewer, "length")[:4] == ["1.00 s", "901 ms", "802 ms", "1.00 ms"]
    assert column(viewer, "cause")[1] == "cache/100 was running, on a request from 10.0.0.9:50001"
    viewer.click("th button", "Began")
    assert column(viewer, "start") == sorted(column(viewer, "start"))
    viewer.click("th button", "Unread")
    assert column(viewer, "peer")[:2] == ["10.0.0.9:50002", "10.0.0.9:50003"]
    viewer.type("#filter", "10.0.0.9:50003")
    assert viewer.text("#request-sums").startswith("6 requests")
    viewer.type("#slower", "10ms")
    name, = column(viewer, "id")
    viewer.click("#request-list td.cause")
    assert viewer.text("#path-tab") == f"Request {name}"
    assert "802 ms" in viewer.text("#waterfall h2")


def test_the_list_sorts_filters_and_opens(explore, kutap, mktrace):
    trace = mktrace(script_of(busy_loop()))
    viewer = explore(trace, size=SMALL)
    check_the_list(viewer)
    first = kutap.json_lines("requests", trace)[0]["id"]
    viewer.click("#timeline-tab")
    viewer.type("#search", f"request #{first}")
    assert viewer.text("#path-tab") == f"Request {first}" and viewer.is_in_sight("#waterfall h2")


@pytest.mark.parametrize("name, window", [
    ("chain_lua_loop-snapshot", []),
    *(pytest.param(*case, marks=pytest.mark.slow) for case in [
        ("http2", []), ("redis_replica", []), ("count_tls", []), ("table_lock-tracefs", []),
        ("table_lock", ["--from", "1s", "--to", "2.8s"]), ("full_pool", ["--comm", "postgres"])])])
def test_the_figures_of_every_service_are_those_of_stats(explore, kutap, name, window):
    trace = TRACES / f"{name}.kutap"
    rows = kutap.json("stats", trace, "--by", "service", *window)["service"]
    viewer = explore(trace, *window)
    assert len(viewer.texts(".strip button")) == len(rows) > 0
    for row in rows:
        label = ("calls to " if row["side"] == "client" else "") + row["name"]
        viewer.evaluate("[...document.querySelectorAll('.strip button')]"
                        f".find(e => e.textContent == {json.dumps(label)}).click()")
        viewer.settle()
        text = viewer.text("#request-sums")
        counts = [int(re.search(rf"([\d,]+) {noun}|$", text)[1].replace(",", "")
                      if noun in text else 0) for noun in ("request", "unfinished", "of doubtful")]
        times = viewer.evaluate("[...document.querySelectorAll('#request-sums [title]')]"
                                ".map(e => e.title)")
        assert counts == [row["count"], row["unfinished"], row["unsure"]]
        assert list(map(nanoseconds, times[::2])) == [row["total_ns"], row["max_ns"]][:len(times)]


@pytest.mark.slow
def test_of_many_requests_the_slow_ones_have_paths(explore, mktrace):
    viewer = explore(mktrace(events=60000, connections=100, cpus=2))
    viewer.click("#requests-tab")
    viewer.click("#request-list tr:nth-child(15) td.peer")
    assert viewer.texts(".who b")
    viewer.click("#requests-tab")
    viewer.click("th button", "Took")
    viewer.click("#request-list td.peer")
    assert re.search(r"kutap explain FILE --request \d+", viewer.text("#waterfall"))


def test_a_marked_request_leads_to_its_cause_and_not_to_its_waker(explore, mktrace):
    viewer = explore(mktrace(INVERSION))
    viewer.choose("request", 0.3)
    assert follow_to_cause(viewer)[-1] == "flush/4301"
    assert viewer.text("#selection h2") == "the causewaiting for CPU 1 behind backup/812"


def test_a_waker_is_found_through_a_local_socket(explore, mktrace):
    viewer = explore(mktrace(LOOPBACK))
    assert "Other end back/200" in viewer.choose("front", 0.5)
    viewer.click("#selection button", "Go to waker")
    assert viewer.text("#selection h2") == "write(4) = 10"
    assert "Thread back/200" in viewer.text("#selection")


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


def test_names_in_requests_stay_text(explore, mktrace):
    pod = "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab"
    script = re.sub(r"tcp (\w) \S+ \S+:(\d+)", lambda m: f"unix {m[1]} {m[2]} 1{m[2]} path="
                    + quote(f"/{HOSTILE}"), script_of(busy_loop()))
    viewer = explore(mktrace(
        script.replace("thread cache 100", f"thread cache 100 name={quote(HOSTILE)} cgroup=5")
        + f"name cgroup 5 /kubepods/pod{pod}/{'a' * 64}\nname pod {pod} {quote(HOSTILE)} scope=1\n"
        f"stacks\nframe odd function={quote(HOSTILE)}\nstack busy odd main\n"
        + "".join(f"{time}ms 0 stack sample cache busy 10ms\n" for time in range(105, 1100, 10))),
        fragment="#pane=requests")
    assert set(column(viewer, "service")) == {f"{HOSTILE} unix:/{HOSTILE}"}
    viewer.click("#request-list td.peer")
    assert viewer.texts("#selection .stack li") == [HOSTILE, "main"]
    assert HOSTILE in viewer.text("#waterfall h2") and f"Pod {HOSTILE}" in viewer.text("#selection")
    for pane in ("timeline", "flame"):
        viewer.click(f"#{pane}-tab")
    assert viewer.evaluate("document.scripts.length") == 5
    assert not viewer.evaluate("[...document.querySelectorAll('b')]"
                               """.some(e => e.textContent.startsWith(`'"&`))""")
