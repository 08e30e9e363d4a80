# SPDX-License-Identifier: MIT
"""The interactive page's URL, notes, saved views and copies."""

import time

import pytest
from browser import SHIFT
from test_render import HOSTILE, STORY
from viewer import Viewer


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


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
    "#from=-1e300&to=1e300&selected=0.5&scroll=1e12&focus=p99&among=nothing&search=%5B",
    "#pane=path&request=3&finding=9&step=4&service=7&sort=x&flame=x&threads=t9,x"])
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
    viewer.fill("#note", "typed without Enter")
    viewer.click("#download")
    copy, deadline = tmp_path / "page-notes.html", time.monotonic() + 60
    while not (copy.exists() and copy.stat().st_size) and time.monotonic() < deadline:
        viewer.settle()
    viewer.evaluate("localStorage.clear()")
    viewer.open(copy)
    viewer.click("#views button", "the read")
    assert viewer.text("#notes") == f"{HOSTILE} × typed without Enter ×"
    assert viewer.view() == (100_000, 300_000)


@pytest.mark.slow
def test_it_works_in_a_browser_without_storage_or_the_newest_calls(explore, browser, story):
    page, viewer = explore(story).page, Viewer(browser)
    viewer.call("Page.addScriptToEvaluateOnNewDocument", source="""delete Uint8Array.fromBase64;
        Storage.prototype.getItem = Storage.prototype.setItem = () => { throw new Error(); };""")
    viewer.open(page)
    viewer.type("#note", "here")
    assert "will not remember" in viewer.text("#toast") and "note=500000+here" in viewer.fragment()
    assert viewer.hover("CPU 0", 0.75).startswith("read(3) = 4096")
    viewer.close()
    assert viewer.problems == []


def test_two_tabs_keep_each_others_notes(explore, browser, story):
    first, second = explore(story), Viewer(browser)
    try:
        second.open(first.page)
        second.type("#note", "second")
        second.type("#view-name", "seen in the second")
        first.wait_for("views.textContent")
        first.type("#note", "first")
        second.wait_for("notes.children.length == 2")
        second.click("#notes button", "×")
        first.wait_for("notes.children.length == 1")
    finally:
        second.close()
    first.open(first.page)
    assert (first.text("#notes"), first.text("#views")) == ("first ×", "seen in the second ×")


@pytest.mark.slow
def test_a_note_goes_to_what_was_chosen_last_and_stays_readable(explore, story):
    viewer = explore(story)
    viewer.choose("api", 0.87)
    viewer.drag(viewer.spot("api", 0.452), viewer.spot("api", 0.698), modifiers=SHIFT)
    viewer.type("#note", "at the measure, with a long flag")
    viewer.choose("api", 0.05)
    viewer.type("#note", "span")
    assert "note=0+span&note=450000+at" in viewer.fragment()
    heights = {text: y for text, _, _, y in viewer.labels("axis")}
    assert abs(heights["250 µs"] - heights["at the measure, with a long flag"]) >= 16
