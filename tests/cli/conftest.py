# SPDX-License-Identifier: MIT
"""Made-up traces, whose scripts the head of mktrace.c explains, and one browser for all tests."""

import itertools
import subprocess

import pytest
from browser import Browser
from viewer import Viewer


@pytest.fixture(scope="session")
def mktrace(build_dir, tmp_path_factory):
    """mktrace(SCRIPT, zstd=False), or mktrace(events=N, cpus=, threads=, seed=, wild=): a path."""
    folder = tmp_path_factory.mktemp("traces")
    serials = itertools.count()

    def make(script="", **options):
        path = folder / f"{next(serials)}.kutap"
        flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
                 for key, value in options.items() if value is not False]
        with path.open("wb") as output:
            subprocess.run([build_dir / "tests/cli/mktrace", *flags], input=script.encode(),
                           stdout=output, check=True)
        return path

    return make


@pytest.fixture(autouse=True, scope="module")
def excuse_fontconfig(request):
    excuses = request.config.rootpath / "tests/render/leaks.supp"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LSAN_OPTIONS", f"print_suppressions=0:suppressions={excuses}")
        yield


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="session")
def shared_tab(browser):
    return Viewer(browser)


@pytest.fixture
def tab(shared_tab):
    """Fails the test on an exception, a console message, or a request for anything but a page."""
    shared_tab.resize(1632, 960)
    shared_tab.problems.clear()
    yield shared_tab
    shared_tab.evaluate("location.protocol == 'file:' && localStorage.clear()")
    shared_tab.point(0, 0)
    assert shared_tab.problems == []


@pytest.fixture
def explore(tab, kutap, tmp_path):
    """explore(TRACE, OPTION..., fragment=, size=) opens the page that `kutap render` makes."""
    def explore(*args, fragment="", size=None):
        tab.page = tmp_path / "page.html"
        kutap("render", *args, "-o", tab.page)
        if size:
            tab.resize(*size)
        tab.open(tab.page, fragment)
        return tab

    return explore
