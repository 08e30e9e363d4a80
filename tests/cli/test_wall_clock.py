# SPDX-License-Identifier: MIT
"""Times of day: across a step of the wall clock, and read back from what kutap prints."""

import csv
import itertools
import struct

import pytest
from chunks import CHUNK_HEADER_BYTES, END, NAMES, WATERMARK, chunk
from test_render import draw  # noqa: F401

S = 10**9
HOUR = 3600 * S
# The clocks of mktrace's header. That is 22:13:20 UTC.
UNIX, MONOTONIC = 1_700_000_000 * S, 1000 * S
END_BYTES = 80
FACT, CLOCK_STEP = 1, 12

# api waits for a CPU from 1 s and from 7 s.
SCRIPT = """
thread api 100
thread batch 200
0    0 run api
1s   0 switch batch runnable
2s   0 switch api sleeping
6s   0 wakeup batch
7s   0 switch batch runnable
9s   0 switch api sleeping
end 10s
"""


@pytest.fixture
def stepped(mktrace, tmp_path):
    """stepped((TIME_NS, STEP_NS)...): SCRIPT's trace, as a recorder would have written it.

    `facts` are the records of the steps. Without them, only the watermarks show a step. A snapshot
    works its start out from its end.
    """
    serials = itertools.count()

    def make(*steps, facts=True, snapshot=False):
        def offset(time):
            return UNIX - MONOTONIC + sum(step for at, step in steps if at <= time)

        def moment(time, offset):
            return struct.pack("<Qqq", time, MONOTONIC + time + offset, MONOTONIC + time)

        shift = offset(10 * S) - offset(0) if snapshot else 0
        data = mktrace(f"header later={shift}ns\n{SCRIPT}").read_bytes()
        header = data[-END_BYTES:][:48]
        data = data[:-END_BYTES - CHUNK_HEADER_BYTES]
        for scope, (at, step) in enumerate(steps if facts else []):
            text = f"{MONOTONIC + at} {offset(at) - step} {offset(at)}".encode()
            data += chunk(NAMES, struct.pack("<IIQI", FACT, scope, CLOCK_STEP, len(text)) + text)
        for time in [] if facts else range(S, 10 * S, S):
            data += chunk(WATERMARK, moment(time, offset(time)), ticks=time)
        path = tmp_path / f"stepped{next(serials)}.kutap"
        path.write_bytes(data + chunk(END, header + moment(10 * S, offset(10 * S)) + bytes(8)))
        return path

    return make


def from_ns(kutap, trace, text):
    return kutap.json("info", trace, "--from", text)["from_ns"]


def wall_offsets(kutap, trace):
    """How far each span's time of day is from what the clock at the start would give."""
    rows = csv.DictReader(kutap("export", trace, "--format", "csv", "-o", "-").stdout.splitlines())
    return {int(row["start_ns"]): int(row["start_unix_ns"]) - int(row["start_ns"]) - UNIX
            for row in rows}


@pytest.mark.parametrize("kind", [{}, {"snapshot": True}, {"facts": False}],
                         ids=["stream", "snapshot", "watermarks"])
def test_a_step_is_noted_and_times_are_right_on_both_sides(kutap, stepped, tmp_path, kind):
    trace = stepped((5 * S, HOUR), **kind)
    assert wall_offsets(kutap, trace) == {0: 0, S: 0, 2 * S: 0, 6 * S: HOUR, 7 * S: HOUR,
                                          9 * S: HOUR}
    info = kutap.json("info", trace)
    assert info["complete"] and info["start_time"] == "2023-11-14T22:13:20.000000000+00:00"
    assert info["clock_steps"] == [{"time_ns": 5 * S, "step_ns": HOUR}]
    assert "forward by 3600 s at 5.000000s" in kutap("info", trace).stdout
    for start, clock in ("1s", "(22:13:21.000)"), ("7s", "(23:13:27.000)"):
        done = kutap("explain", trace, "--tid", 100, "--from", start)
        assert clock in done.stdout
    assert "set forward by 3600 s, from 22:13:25.000 to 23:13:25.000" in done.stderr
    for text, time in [("22:13:21", S), ("23:13:27", 7 * S), ("2023-11-14T23:13:27Z", 7 * S),
                       ("22:40", 5 * S)]:
        assert from_ns(kutap, trace, text) == time

    for start, offsets in [(1, {0: S, S: S, 5 * S: HOUR + S}), (6, {0: HOUR + 6 * S})]:
        copy = tmp_path / f"from{start}.kutap"
        kutap("trim", trace, "--from", start, "-o", copy)
        assert offsets.items() <= wall_offsets(kutap, copy).items()


def test_steps_that_cancel_out_are_both_followed(kutap, stepped):
    trace = stepped((3 * S // 2, HOUR), (8 * S, -HOUR))
    assert wall_offsets(kutap, trace) == {0: 0, S: 0, 2 * S: HOUR, 6 * S: HOUR, 7 * S: HOUR,
                                          9 * S: 0}
    assert from_ns(kutap, trace, "22:13:29") == 9 * S


def test_a_time_that_came_twice_is_refused_with_both_meanings(kutap, stepped):
    trace = stepped((5 * S, -3 * S))
    done = kutap("info", trace, "--from", "22:13:23", check=False)
    assert done.returncode == 2 and "3.000000000s or 6.000000000s" in done.stderr
    assert [from_ns(kutap, trace, text) for text in ("22:13:21", "22:13:26")] == [S, 9 * S]


def test_pictures_follow_a_step(draw, stepped, mktrace):  # noqa: F811
    trace = stepped((5 * S, HOUR))
    picture = draw(trace, "--from", "6s")
    assert picture.says("2023-11-14 23:13:26.000") and picture.says("clock was set forward")
    # This one begins after the step, while the first is still being recorded.
    picture = draw(trace, mktrace(f"header later={HOUR + 6 * S}ns\n{SCRIPT}"), "--from", "6s")
    assert picture.says("^After 23:13:2") and picture.says("^\\+?10 s$")


def test_the_viewer_follows_a_step(explore, stepped):
    viewer = explore(stepped((5 * S, HOUR)))
    assert "Clock 22:13:21.000000000" in viewer.hover("CPU 0", 0.15)
    assert "Clock 23:13:27.000000000" in viewer.hover("CPU 0", 0.8)
    viewer.type("#time", "22:13:21,23:13:27")
    assert viewer.view() == (S, 7 * S)


@pytest.mark.parametrize("text", [
    "2023-11-14T23:43:21.500000000+01:30", "2023-11-14 23:43:21.500 +01:30",
    "2023-11-14T22:13:21.500000000Z", "2023-11-14 22:13:21.500 UTC", "2023-11-14T23:43:21.5",
    "2023-11-14T17:13:21.5-0500", "22:13:21.5Z", "1700000001500000000", "1.500000s", "1.50 s",
])
def test_times_are_read_in_every_form_that_is_printed(kutap, mktrace, text):
    trace = mktrace("header utc_offset_s=5400\n" + SCRIPT)
    assert from_ns(kutap, trace, kutap.json("info", trace)["start_time"]) == 0
    assert from_ns(kutap, trace, text) == 3 * S // 2


@pytest.mark.parametrize("text, complaint", [
    ("2023-11-15T22:13:21Z", "from 2023-11-14T22:13:20"), ("2023-02-30T22:13:21Z", "not a time"),
    ("9999-11-14T22:13:21Z", "not a time"), ("2023-11-14T22:13:21+25:00", "not a time"),
])
def test_a_wrong_date_is_refused(kutap, mktrace, text, complaint):
    done = kutap("info", mktrace(SCRIPT), "--from", text, check=False)
    assert done.returncode == 2 and complaint in done.stderr
