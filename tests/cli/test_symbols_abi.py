# SPDX-License-Identifier: MIT
"""The binary interface: a library exports what its version script and its headers list."""

import re

import pytest

from tools.guest import CHECKOUT
from tools.guest.host import call

pytestmark = pytest.mark.parametrize("folder, name", [("lib", "libkutap"),
                                                      ("render", "libkutap-render")])


def without_comments(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def listed(folder, name):
    """Each symbol of the version script, with its version."""
    script = without_comments(CHECKOUT / folder / f"{name}.map")
    return {symbol: version
            for version, body in re.findall(r"([\w.]+)\s*\{\s*global:(.*?)(?:local:|\})", script,
                                            re.S)
            for symbol in re.findall(r"(\S+);", body)}


def test_the_exports_are_those_of_the_version_script(build_dir, folder, name):
    table = call("nm", "--dynamic", "--defined-only", build_dir / folder / f"{name}.so")
    assert dict(re.findall(r" [^A] (\w+)@*(\S*)", table)) == listed(folder, name)


def test_the_version_script_lists_what_the_headers_declare(folder, name):
    declared = {symbol for header in (CHECKOUT / folder).glob("include/kutap/*.h")
                for symbol in re.findall(r"\nKUTAP_API[^(]*?(\w+)\(", without_comments(header))}
    assert declared == set(listed(folder, name))


def test_debian_knows_each_version(folder, name):
    known = re.findall(r"\(symver\)(\S+)", (CHECKOUT / f"debian/{name}1.symbols").read_text())
    assert set(known) == set(listed(folder, name).values())
