# SPDX-License-Identifier: MIT
"""The interactive page as a file: what it holds, and its limits."""

import re

import pytest
from test_render import HOSTILE, STORY
from test_report import INVERSION
from viewer import quote


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


def test_the_report_shows_its_pictures_and_fetches_nothing(explore, kutap, mktrace, story):
    viewer = explore(story)
    kutap("report", mktrace(INVERSION), "--title", HOSTILE, "-o", viewer.page)
    viewer.open(viewer.page)
    assert viewer.text("h1") == HOSTILE
    assert viewer.evaluate("[...document.images].map(image => image.naturalWidth)") == [1800] * 3


def test_names_stay_text(explore, mktrace):
    quoted = quote(HOSTILE)
    viewer = explore(mktrace(f"thread odd 100 name={quoted}\nfact host {quoted}\n0 0 run odd\n"
                             f"100us 0 mark {quoted}\n200us 0 mark \"<!--<script>\"\nend 1ms"),
                     "--title", HOSTILE + "\u2028\udcff", "--highlight", HOSTILE)
    assert HOSTILE in viewer.names() and viewer.says(HOSTILE)
    assert viewer.evaluate("document.title") == viewer.text("#title") == HOSTILE + "\ufffd\ufffd"
    assert f"Thread {HOSTILE}/100" in viewer.choose(HOSTILE, 0.5)
    assert viewer.evaluate("document.scripts.length") == 5
    assert viewer.evaluate("document.querySelectorAll('b:not(#legend b)').length") == 0


def test_selectors_make_a_smaller_page_that_still_says_who_ran(explore, story):
    viewer = explore(story, "--comm", "api", "--from", "150us", "--to", "750us")
    assert viewer.names() == ["CPUs", "CPU 0", "CPU 1", "Threads", "api"]
    assert "Thread batch/200" in viewer.hover("CPU 0", 0.5)
    assert viewer.colour("CPU 0", 0.5) == viewer.key("other work")
    assert "This part on a CPU · ≥ 50.0 µs" in viewer.hover("api", 0.02)
    assert "CPU 1" not in explore(story, "--cpu", "0").names()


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


def test_a_firings_thread_need_not_be_in_the_trace(kutap, mktrace, tmp_path):
    trace = mktrace('fact firing_rule "oncpu>100us"\nfact firing_thread gone\n'
                    'fact firing "450000 250000 7777 7777 0 0"\n' + STORY)
    assert kutap.json("explain", trace)["stalls"][0]["tid"] == 7777
    kutap("render", trace, "-o", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().rstrip().endswith("</html>")
