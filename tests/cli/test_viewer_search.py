# SPDX-License-Identifier: MIT
"""Whole calls in the interactive page, and searching it."""

import re
from pathlib import Path

import pytest
from test_render import STORY
from viewer import OVERLAYS, nanoseconds

TRACES = Path(__file__).parent.parent / "incidents/traces"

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


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


def test_a_search_on_the_cpus_counts_what_the_spans_command_lists(explore, kutap, mktrace):
    trace = mktrace(events=30000, cpus=3, threads=9)
    viewer = explore(trace, fragment="#among=run")
    viewer.type("#search", "^(read|write)$")
    viewer.type("#least", "300ns")
    viewer.type("#most", "0.002ms")
    lengths = [span["dur_ns"] for span in kutap.json_lines("spans", trace)
               if span["name"] in ("read", "write") and 300 <= span["dur_ns"] <= 2000]
    found = re.search(r"On a CPU Count (\S+) Total (.*?) Shortest (.*?) Longest (.*?s\)?) [a-zC]",
                      viewer.text("#matches"))

    assert len(lengths) > 100 and found[1] == f"{len(lengths):,}"
    assert list(map(nanoseconds, found.groups()[1:])) == [sum(lengths), min(lengths), max(lengths)]


def test_search_greys_the_rest_and_steps_through_its_matches(explore, story):
    viewer = explore(story, "--highlight", "^re[[:alpha:]]d")
    assert viewer.colour("CPU 0", 0.15) == viewer.key("system call")
    assert viewer.colour("CPU 0", 0.05) == viewer.key("other work")
    assert "System calls Count 1 Total 700 µs" in viewer.text("#matches")
    viewer.pick("#among", "wait")
    assert "Waiting Count 2 Total 500 µs" in viewer.text("#matches")
    viewer.type("#search", "api")
    parts = []
    for key in "nnNN":
        viewer.press(key)
        parts.append(re.search(r"This part (.*?) ·", viewer.text("#selection"))[1])
    assert parts == ["waiting for a CPU", "waiting for disk"] * 2
    for field, typed, complaint in [("#search", "[", "Invalid regular expression"),
                                    ("#search", "zzz", "Nothing matches"),
                                    ("#least", "long", "'long' is not a duration"),
                                    ("#least", "1", "'1' needs a unit, as in 1ms or 1s")]:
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


def test_each_piece_of_a_call_shows_the_whole_call_and_its_own_part(explore, mktrace):
    trace = mktrace(SPLIT_CALLS)
    viewer = explore(trace)
    whole = "read(3) = 64 Kind system call Lasted 500 µs Ran for 250 µs This part "
    for share, part in [(0.15, "on a CPU · 100 µs"), (0.3, "250 µs"), (0.55, "on a CPU · 99.9 µs")]:
        assert re.match(f"{re.escape(whole)}.*{part} Began 100.000 µs", viewer.hover("api", share))
    assert viewer.hover("api", 0.65).startswith("read(4) = 1 Kind system call Lasted 100 µs Began")
    assert viewer.hover("api", 0.82).startswith("fsync(5) Kind system call Lasted ≥ 200 µs")
    assert viewer.says("read · 150 µs of 500 µs") and viewer.says("read(4) = 1")

    details = explore(trace, "--from", "460us", "--to", "580us").hover("api", 0.1)
    assert details.startswith(whole) and "Began before 460.000 µs" in details


@pytest.mark.slow
def test_a_fault_that_slept_is_shown_whole(explore, mktrace):
    viewer = explore(mktrace("thread api 100\n0 0 run api\n100us 0 fault_enter +user\n"
                             "200us 0 switch idle io\n700us 0 switch api\n"
                             "800us 0 fault_exit +major\nend 1ms"))
    assert viewer.hover("api", 0.15).startswith("major page_fault Kind page fault Lasted 700 µs")
    viewer.type("#search", "page_fault")
    assert viewer.text("#matches").startswith("Matches Faults Count 1 Total 700 µs")


def test_a_bound_applies_to_whole_calls(explore, mktrace):
    viewer = explore(mktrace(SPLIT_CALLS))
    viewer.type("#search", "read")
    viewer.type("#least", "300us")
    assert viewer.text("#matches").startswith("Matches System calls Count 1 Total 500 µs")
    assert viewer.colour("api", 0.15) == viewer.key("system call") != viewer.colour("api", 0.65)
    viewer.type("#least", "0")
    viewer.type("#most", "300us")
    assert viewer.text("#matches").startswith("Matches System calls Count 1 Total 100 µs")
    assert viewer.text("#match-number") == "1 of 1"


# Types each name in turn, and reads the figures of its system calls.
TALLY_EACH = """(async names => {
  const found = {};
  for (const name of names) {
    search.value = `^${name}$`;
    search.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'}));
    await new Promise(done => requestAnimationFrame(() => done()));
    const title = [...matches.querySelectorAll('h3')].find(e => e.textContent == 'System calls');
    found[name] = [...title.nextSibling.rows].map(row => row.cells[1].textContent);
  }
  return found;
})"""


@pytest.mark.parametrize("source, window", [
    ({"seed": 1}, []),
    pytest.param({"seed": 1}, ["--from", "200us", "--to", "900us"], marks=pytest.mark.slow),
    *(pytest.param(source, [], marks=pytest.mark.slow) for source in
      ["table_lock", "chain_lua_loop", "table_lock-tracefs", "java_synchronized-two_cpus",
       *({"seed": seed, "wild": True} for seed in range(2))])])
def test_the_figures_of_every_call_are_those_of_stats(explore, kutap, mktrace, source, window):
    trace = (TRACES / f"{source}.kutap" if isinstance(source, str)
             else mktrace(events=10000, cpus=3, threads=9, **source))
    rows = kutap.json("stats", trace, "--by", "syscall", "--top", 1000, *window)["syscall"]
    viewer = explore(trace, *window, fragment="#pane=timeline")
    shown = viewer.evaluate(f"{TALLY_EACH}({[row['name'] for row in rows]})")
    assert len(rows) > 3
    for row in rows:
        count, total, _, longest = shown[row["name"]]
        assert (count, nanoseconds(total), nanoseconds(longest)) == (
            f"{row['count']:,}", row["total_ns"], row["max_ns"]), row["name"]


def test_a_search_leaves_the_figures_of_rows_alone(explore, story):
    viewer = explore(story)

    def figures():
        return [text for text, left, *_ in viewer.labels() if left > viewer.x(1) - viewer.x(0)]

    before = figures()
    assert "no CPU 250 µs" in before
    viewer.type("#search", "page_fault")
    viewer.press("0")
    assert figures() == before


def test_a_search_finds_things_as_the_page_prints_them(explore, mktrace):
    viewer = explore(mktrace(OVERLAYS + "thread other 1000\n700us 1 switch other\n"
                             "710us 1 mark request 2\n720us 1 mark /request 2\n"
                             "730us 1 mark request 22\n760us 1 mark /request 22\n"))
    for text, found in [("request #2", "Intervals Count 1 Total 10.0 µs"),
                        ("request #22", "Intervals Count 1 Total 30.0 µs"),
                        ("other/1000", "On a CPU Count 1 Total 300 µs"),
                        ("getppid() = 1", "System calls Count 1"),
                        ("api holds cache", "Intervals Count 1 Total 100 µs"),
                        ("depth = 42", "Events Count 1"),
                        ("Lookup #77", "On a CPU Count 1 Total 300 µs"),
                        ("other/100", "Nothing matches")]:
        viewer.type("#search", text)
        assert viewer.text("#matches").startswith(f"Matches {found}"), text


def test_stepping_through_matches_keeps_its_controls_and_details_in_sight(explore, story):
    viewer = explore(story, size=(1280, 720))
    viewer.evaluate("download.scrollIntoView()")
    viewer.fill("#search", "api")
    place = viewer.box("#next")
    viewer.press("Enter")
    assert viewer.is_in_sight("#matches h3")
    viewer.press("n", "Enter")
    viewer.click("#next")
    assert viewer.text("#match-number") == "4 of 5" and viewer.evaluate("search.value") == "api"
    assert viewer.box("#next") == place and viewer.is_in_sight("#selection h2")
