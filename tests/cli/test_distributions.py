# SPDX-License-Identifier: MIT
"""Building with the compilers and libraries of older distributions, and using the results."""

import re
import shutil

import pytest

from tests.conftest import Kutap
from tools.guest import CHECKOUT
from tools.guest.host import call
from tools.guest.old_systems import build_as_on_rhel8, build_in_debian11, in_debian11

pytestmark = pytest.mark.slow

TRACE = CHECKOUT / "tests/incidents/traces/table_lock.kutap"


def test_debian_11_builds_everything_and_passes_the_unit_tests():
    build = build_in_debian11()
    assert (build / "render/libkutap-render.so").exists()
    log = in_debian11(build, "meson", "test", "-C", build, "--no-rebuild", "--print-errorlogs",
                      "--timeout-multiplier", "10")
    assert int(re.search(r"^Ok: +(\d+)", log, re.M)[1]) > 30


@pytest.fixture(scope="module")
def rhel8():
    if not shutil.which("micromamba"):
        pytest.skip("RHEL 8's compiler and libc come from conda-forge, through micromamba")
    return build_as_on_rhel8()


@pytest.mark.parametrize("name", ["cli/kutap", "lib/kutap-symbols", "lib/libkutap.so",
                                  "render/libkutap-render.so"])
def test_rhel_8s_compiler_and_libc_suffice(rhel8, name):
    facts = call("readelf", "--version-info", "--string-dump=.comment", rhel8 / name)
    assert re.search(r"GCC: .* 8\.5", facts)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", facts))) <= 28


def test_an_old_build_reads_and_writes_the_same_files(rhel8, kutap, tmp_path):
    """It has its own XXH3, and the oldest json-c, zstd and Pango."""
    old = Kutap(rhel8 / "cli/kutap")
    assert "xxhash" not in call("readelf", "--dynamic", rhel8 / "lib/libkutap.so")
    assert old.json("explain", TRACE) == kutap.json("explain", TRACE)
    old("trim", TRACE, "-o", tmp_path / "copy.kutap")
    assert kutap.json("info", tmp_path / "copy.kutap")["complete"]
    spans = tmp_path / "spans.json"
    old("export", TRACE, "-o", spans)
    assert old.json("stats", spans) == kutap.json("stats", spans)
    old("render", TRACE, "-o", tmp_path / "t.png")
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
