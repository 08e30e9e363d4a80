# SPDX-License-Identifier: MIT
"""What holds for the output of every command that reads a trace."""

import os
import shutil

import pytest

from tests.export.scenes import REQUEST

WRITERS = pytest.mark.parametrize("command", [
    "export --format perfetto", "export --format csv", "render --format svg",
    "render --format html", "report --format html", "trim --redact"])


@pytest.fixture
def trace(mktrace, tmp_path):
    return shutil.copyfile(mktrace(REQUEST), tmp_path / "t.kutap")


def assert_refused(kutap, trace, *words, **options):
    before = trace.read_bytes(), trace.stat().st_ino
    done = kutap(*words, check=False, cwd=trace.parent, **options)
    assert done.returncode == 2 and "is the same file as" in done.stderr
    assert (trace.read_bytes(), trace.stat().st_ino) == before


@WRITERS
def test_an_output_may_not_be_its_input(kutap, trace, tmp_path, command):
    os.link(trace, tmp_path / "hard")
    os.symlink(trace, tmp_path / "soft")
    os.symlink(".", tmp_path / "here")
    for source, output in [("t.kutap", "t.kutap"), ("t.kutap", "hard"), ("t.kutap", "soft"),
                           ("soft", trace), ("t.kutap", "here/t.kutap")]:
        # That asks trim to work in place, which test_trim.py covers.
        if source != output or not command.startswith("trim"):
            assert_refused(kutap, trace, *command.split(), source, "-o", output)


@WRITERS
def test_nor_through_a_redirection(kutap, trace, command):
    with trace.open("r+b") as file:
        for source in ("-", "/dev/stdin"):
            assert_refused(kutap, trace, *command.split(), source, "-o", trace, stdin=file)
        for output in ("-", "/dev/stdout"):
            assert_refused(kutap, trace, *command.split(), trace, "-o", output, stdout=file)


def test_nor_any_of_several_inputs(kutap, mktrace, trace):
    assert_refused(kutap, trace, "render", mktrace(REQUEST), trace, "--format", "png", "-o", trace)


def test_nor_a_file_of_a_reports_folder(kutap, trace, tmp_path):
    trace = trace.rename(tmp_path / "report.md")
    assert_refused(kutap, trace, "report", trace, "-o", tmp_path)
    assert list(tmp_path.iterdir()) == [trace]


@pytest.mark.parametrize("command, name", [
    ("render", "a.png"), ("render", "a.html"), ("report", "a.html"), ("report", "a.pdf"),
    ("report", "folder"), ("export", "a.csv"), ("trim", "a.kutap")])
def test_what_shows_a_trace_is_as_private_as_the_trace(kutap, trace, tmp_path, command, name):
    path = tmp_path / name
    kutap(command, trace, "-o", path, umask=0)
    assert {made.stat().st_mode & 0o077 for made in [path, *path.glob("*")]} == {0}
