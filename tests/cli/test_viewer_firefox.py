# SPDX-License-Identifier: MIT
"""The main paths through the interactive page, in Firefox."""

import pytest
from browser import SHIFT
from firefox import Firefox
from test_explain_requests import busy_loop
from test_render import STORY
from test_viewer_requests import (SMALL, TRACES, check_the_latency_chart, check_the_list,
                                  check_the_way_to_redis, script_of)
from viewer import Reader

pytestmark = pytest.mark.slow


class FirefoxViewer(Reader, Firefox):
    pass


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    firefox = FirefoxViewer(tmp_path_factory.mktemp("profile"), *SMALL)
    yield firefox
    firefox.close()


@pytest.fixture
def tab(firefox):
    yield firefox
    assert firefox.problems == []


def test_a_stalled_chain_opens_at_the_culprits_stack(explore, kutap):
    trace = TRACES / "chain_lua_loop.kutap"
    check_the_way_to_redis(explore(trace), kutap, trace)


def test_requests_open_from_the_chart_and_the_list(explore, mktrace):
    viewer = explore(mktrace(script_of(busy_loop())))
    check_the_latency_chart(viewer)
    check_the_list(viewer)


def test_the_timeline_zooms_searches_measures_and_keeps_notes(explore, mktrace):
    viewer = explore(mktrace(STORY))
    assert viewer.hover("CPU 0", 0.75).startswith("read(3) = 4096 Kind system call Lasted 700 µs")
    viewer.wheel(*viewer.spot("CPU 0", 0.2), -200)
    assert viewer.view()[1] < 1e6
    viewer.back()
    assert viewer.view() == (0, 1e6)
    viewer.drag(viewer.spot("api", 0.452), viewer.spot("api", 0.698), modifiers=SHIFT)
    assert "Length 250 µs" in viewer.text("#measure")
    viewer.type("#search", "read")
    assert viewer.text("#match-number") == "1 of 1"
    viewer.type("#note", "here")
    viewer.open(viewer.page)
    assert viewer.text("#notes") == "here ×"
