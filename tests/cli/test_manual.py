# SPDX-License-Identifier: MIT
"""The manual pages agree with the program, the headers and the format."""

import re

import pytest

from tools.guest import CHECKOUT
from tools.guest.host import call


@pytest.fixture(scope="module")
def page(build_dir):
    """A page as its reader sees it, on one line."""
    def read(name):
        text = call("mandoc", "-T", "utf8", build_dir / "man" / name)
        return " ".join(re.sub(".\b", "", text).split())

    return read


def test_every_page_is_sound_roff(build_dir):
    call("mandoc", "-T", "lint", "-W", "warning", *build_dir.glob("man/*.[135]"))


def test_each_command_has_a_page_with_all_of_its_help(kutap, page):
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", kutap("--help").stdout, re.M)
    assert "doctor" in commands
    overview = page("kutap.1")
    for command in commands:
        assert f"kutap-{command}(1)" in overview
        text = page(f"kutap-{command}.1")
        for part in re.split(r"^Usage:|^\w[^.\n]*:$|\n\n", kutap(command, "--help").stdout,
                             flags=re.M):
            assert " ".join(part.split()) in text


def test_the_library_page_has_every_function(page):
    headers = "".join(path.read_text() for path in CHECKOUT.glob("[lr]*/include/kutap/*.h"))
    functions = set(re.findall(r"\bkutap_\w+\(", headers))
    assert len(functions) > 50
    assert functions <= set(re.findall(r"\bkutap_\w+\(", page("libkutap.3")))


def format_constants():
    """Such as "0x206 WAKEUP", as the page heads its paragraphs."""
    uapi = (CHECKOUT / "module/uapi/kutap.h").read_text()
    for name, value in re.findall(r"#define KUTAP_(?:ENTRY|RECORD)_(\w+) (\w+)", uapi):
        if name not in ("SHIFT", "RETURN", "MAX_PAYLOAD", "ARG_MASK"):
            yield f"{value} {name}"
    layout = re.sub(r"/\*.*?\*/", "", (CHECKOUT / "lib/format/file.h").read_text(), flags=re.S)
    for body in re.findall(r"enum \w+ \{(.*?)\}", layout, re.S):
        value = -1
        for name, given in re.findall(r"KT_[A-Z]+_(\w+)(?: = (\d+))?,", body):
            value = int(given) if given else value + 1
            yield f"{value} {name}"


def test_the_format_page_has_every_constant():
    constants = set(format_constants())
    assert len(constants) > 60
    assert constants <= set(re.findall(r"^\.B (.*)", (CHECKOUT / "man/kutap.5.in").read_text(), re.M))
