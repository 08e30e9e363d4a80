# SPDX-License-Identifier: MIT
"""kutap top on files: its figures, and its screen in a real terminal. Nothing here records."""

import json
import random
import re
import unicodedata

import pytest
from test_explain_requests import MS, S, US, Machine, busy_loop, event_loop

from tests.terminal import Terminal

POD = "/kubepods/pod0a1b2c3d-0000-4000-8000-000000000001/"


@pytest.fixture(scope="module")
def finish(mktrace):
    return lambda machine, end=3 * S: mktrace("\n".join([*machine.lines, f"end {end}ns\n"]))


def tick(machine, thread, end=3 * S):
    """An interval ends only at an event."""
    for time in range(100 * MS + US, end, 50 * MS):
        machine.at(time, thread, "softirq_enter 1", "softirq_exit 1")
    return machine


@pytest.fixture(scope="module")
def stalled(finish):
    """One client keeps an event loop busy from 0.1 s to 1.1 s, and two others wait."""
    return finish(tick(busy_loop(), "cache"))


def test_a_stall_is_named_while_it_lasts_and_counted_once(kutap, stalled):
    lines = kutap.json_lines("top", stalled, "-i", "500ms")
    assert [line["start_ns"] for line in lines[1:]] == [line["start_ns"] + line["dur_ns"]
                                                        for line in lines[:-1]]
    assert sum(line["dur_ns"] for line in lines) == 3 * S
    service, = lines[0]["services"]
    assert (service["service"], service["open"]) == ("cache :6000", 3)
    assert service["main_cause"]["culprit"]["name"] == "cache/100"
    worst = lines[0]["delays"][0]
    assert worst["stall"] and worst["cause"] == "running" and "10.0.0.9:50001" in worst["verdict"]
    assert sum(line["services"][0]["count"] for line in lines) == 18
    delay_ns = sum(delay["delay_ns"] for line in lines for delay in line["delays"])
    assert delay_ns == pytest.approx((1000 + 900 + 800) * MS, rel=0.01)
    assert lines[-1]["delays"] == []


def test_once_sums_a_whole_file_as_stats_does(kutap, stalled):
    line, = kutap.json_lines("top", stalled, "--once")
    row, = kutap.json("stats", stalled, "--by", "service")["service"]
    assert line["dur_ns"] == 3 * S
    for key in "count", "p50_ns", "p99_ns", "max_ns":
        assert line["services"][0][key] == row[key]
    assert len(kutap.json_lines("top", stalled, "--once", "-i", "1s")) == 1
    assert "! cache :6000 stalled." in kutap("top", stalled, "--once").stdout


def test_a_window_is_all_that_is_summed(kutap, stalled):
    line, = kutap.json_lines("top", stalled, "--once", "--from", "500ms", "--to", "900ms")
    assert (line["start_ns"], line["dur_ns"]) == pytest.approx((500 * MS, 400 * MS), rel=0.01)
    assert line["services"][0]["open"] == 3


def lock_waiters(finish, count):
    names = [f"w{i}" for i in range(count)]
    machine = Machine(holder="200 name=db", **{name: f"{201 + i} name=db"
                                               for i, name in enumerate(names)})
    for i, name in enumerate(["holder", *names]):
        machine.accepted(f"{name}_s", 5432, 50000 + i)
        machine.warm(name, f"{name}_s")
    machine.ask(95 * MS, "holder", "holder_s")
    for i, name in enumerate(names):
        machine.ask(200 * MS, name, f"{name}_s")
        machine.sleep(201 * MS, (2210 + i) * MS, name, by="holder")
        machine.write(2220 * MS, name, f"{name}_s")
    machine.write(2230 * MS, "holder", "holder_s")
    return finish(tick(machine, "holder"))


def test_a_lock_has_no_culprit_until_its_holder_wakes_a_waiter(kutap, finish):
    def waits(line):
        return [delay for delay in line["delays"] if delay["provisional"]]

    first, second, third = kutap.json_lines("top", lock_waiters(finish, 2))
    for line in first, second:
        wait, = waits(line)
        assert wait["stall"] and "culprit" not in wait and wait["delay_ns"] <= 2 * S
    assert not waits(third) and third["delays"][0]["culprit"]["pid"] == 200
    assert third["delays"][0]["delay_ns"] > 4 * S
    # One alone may be a long poll.
    assert not waits(kutap.json_lines("top", lock_waiters(finish, 1))[0])


def test_a_long_poll_is_open_but_no_delay(kutap, finish):
    machine = event_loop(clock=101)
    machine.ask(100 * MS, "cache", "a")
    machine.sleep(101 * MS, 2500 * MS, "cache")
    machine.write(2501 * MS, "cache", "a")
    lines = kutap.json_lines("top", finish(tick(machine, "clock")))
    assert [line["services"][0]["open"] for line in lines] == [1, 1, 0]
    assert [line["delays"] for line in lines] == [[]] * 3


def test_sampled_delay_is_close_to_the_true_sum(kutap, finish):
    machine, rng = event_loop(clock=101), random.Random(7)
    true_ns = 0
    for time in range(S, 3 * S, MS):
        unread_ns = rng.randrange(20, 600) * US
        machine.arrive(time, "cache", "a")
        machine.read(time + unread_ns, "cache", "a")
        machine.write(time + unread_ns + 100 * US, "cache", "a")
        true_ns += unread_ns * (time >= 2 * S)
    line = kutap.json_lines("top", finish(tick(machine, "clock")))[2]
    assert line["delays"][0]["sampled"]
    assert line["services"][0]["delay_ns"] == pytest.approx(true_ns, rel=0.1)


@pytest.fixture(scope="module")
def neighbours(mktrace):
    """Two containers of one pod take a CPU from a unit, and events are lost on another."""
    return mktrace(f"""
        thread api 100 cgroup=1
        thread zip 200 cgroup=2
        thread tar 300 cgroup=3 process=圧縮\\x1b[2J
        name cgroup 1 /system.slice/api.service
        name cgroup 2 {POD}{"a" * 64}
        name cgroup 3 {POD}{"b" * 64}
        0      0 run api
        100ms  0 wakeup zip
        100ms  0 switch zip runnable
        400ms  0 wakeup tar
        400ms  0 switch tar sleeping
        600ms  0 switch api sleeping
        0      1 run idle
        500ms  1 gap
        700ms  1 run idle
        end 900ms""")


@pytest.mark.parametrize("by, rows", [
    ("process", [("api/100", "zip/200", 300), ("api/100", "/300", 200)]),
    ("container", [("api.service", "/" + "a" * 12, 300),
                   ("api.service", "/" + "b" * 12, 200)]),
    ("pod", [("api.service", "0a1b2c3d", 500)]),
])
def test_delays_are_grouped(kutap, neighbours, by, rows):
    delays = kutap.json("top", neighbours, "--by", by, "--filter", "API")["delays"]
    assert len(delays) == len(rows)
    for delay, (victim, culprit, ms) in zip(delays, rows):
        assert delay["victim"]["name"] == victim
        assert delay["delay_ns"] == pytest.approx(ms * MS, 1e-3)
        assert culprit in delay["culprit"]["name"] and delay["cause"] == "cpu_wait"


def test_losses_are_shown(kutap, neighbours):
    assert kutap.json("top", neighbours)["lost_ns"] == pytest.approx(200 * MS, 1e-3)
    assert "LOST: 11% of the CPUs' time" in kutap("top", neighbours).stdout


@pytest.mark.parametrize("words, hint", [
    ("FILE --buffer 1M", "does not go with a file"),
    ("FILE -i 1us", "at least 10ms"),
    ("FILE --by thread", "choose from process, container, pod"),
    ("--from 1s --source module --buffer 1", "for playing a file"),
    ("-i 1h --source module --buffer 1", "between 100ms and a minute"),
])
def test_misuse(kutap, stalled, words, hint):
    done = kutap("top", *[stalled if word == "FILE" else word for word in words.split()],
                 check=False)
    assert done.returncode == 2 and hint in done.stderr


def test_keys(kutap, stalled):
    with Terminal(kutap.path, "top", stalled) as terminal:
        terminal.wait_for(r"^\[playing\]")
        terminal.press("Space", "Left", "Left", "Left")
        screen = terminal.wait_for(r"^\[paused\](?s:.*)^>!cache :6000 .* 3  running cache/100")
        assert "\x1b[31m" in terminal.screen("-e")
        terminal.press("Tab")
        terminal.wait_for(r"VICTIM.*\n>!cache :6000")
        terminal.press("Enter")
        terminal.wait_for(r"unread in a socket of cache :6000|cache/100 was running(?s:.*)q back")
        terminal.press("q", "s", "b")
        terminal.wait_for("by container, sorted by rate")
        terminal.press("/", "nothing", "Enter")
        terminal.wait_for(r"\[only 'nothing'\](?s:.*)q quit", without="cache :6000")
        terminal.press("Escape")
        terminal.wait_for("cache :6000")
        terminal.press("Right", "Right", "Right", "Right")
        terminal.wait_for(r"^\[the end\]", without="stalled")
        terminal.press("Left", "Left", "w", "b", "b", "s", "s", "s", "s", "Up")
        first_interval = re.escape("\n".join(screen.split("\n")[1:5]))
        terminal.wait_for(rf"\A.*\n{first_interval}\n(?s:.*)file already")
        terminal.press("?")
        terminal.wait_for("Sort by delay")
        terminal.press("q", "q")
        terminal.wait_for("^status 0")


def test_any_size_without_colour_or_utf8(kutap, neighbours):
    def width(line):
        return sum(1 + (unicodedata.east_asian_width(char) == "W") for char in line)

    with Terminal("env", "NO_COLOR=1", kutap.path, "top", neighbours) as terminal:
        assert re.search(r"圧縮\\x1b\[2J/300", terminal.wait_for("LOST"))
        assert not re.search(r"\x1b\[(\d+;)*3[0-7]m", terminal.screen("-e"))
        for columns, rows in (1, 1), (7, 3), (200, 60), (36, 10):
            terminal.resize(columns, rows)
        screen = terminal.wait_for(r"\A.{35}~\n(?s:.*)api/100 +cpu_wait +zip/200")
        assert max(map(width, screen.splitlines())) <= 36
        terminal.press("C-c")
        terminal.wait_for("^status 0")
    with Terminal("env", "LC_ALL=C", "TERM=dumb", kutap.path, "top", neighbours) as terminal:
        screen = terminal.wait_for("^status 0")
        assert "check TERM" in screen and "??\\x1b" in screen and screen.isascii()


def test_a_long_request_without_a_cause_gets_no_all_clear(kutap, pytestconfig):
    screen = kutap("top", "--once", pytestconfig.getoption("--traces") / "full_pool.kutap").stdout
    assert "stands out" not in screen and re.search(r"A request to .* took 1\.\d+ s", screen)


def test_a_filter_that_leaves_nothing_says_so(kutap, pytestconfig):
    screen = kutap("top", "--once", "--filter", "zzz",
                   pytestconfig.getoption("--traces") / "keys.kutap").stdout
    assert "No service matches the filter." in screen


def test_a_services_delays_add_up_over_the_intervals(kutap, pytestconfig):
    def total(*options):
        lines = kutap("top", "--json", *options,
                      pytestconfig.getoption("--traces") / "table_lock.kutap").stdout.splitlines()
        return sum(service["delay_ns"] for line in map(json.loads, lines)
                   for service in line["services"])

    assert total() == pytest.approx(total("--once"), rel=0.05)
