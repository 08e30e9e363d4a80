# SPDX-License-Identifier: MIT
"""What `meson install` lays down, and building against it."""

import re
import shutil

import pytest

from tools.guest import CHECKOUT
from tools.guest.host import call


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Always of the plain build: a sanitizer's cannot be linked statically."""
    stage = tmp_path_factory.mktemp("stage")
    call("meson", "install", "-C", CHECKOUT / "build", "--no-rebuild", "--destdir", stage)
    return next(stage.glob("**/bin/kutap")).parents[1]


@pytest.fixture(scope="module")
def version(kutap):
    return kutap("--version").stdout.split()[1]


@pytest.mark.parametrize("path, pattern", [
    ("module/version.h", r'KUTAP_MODULE_VERSION "(.*)"'),
    ("module/dkms.conf", r'PACKAGE_VERSION="(.*)"'),
    ("debian/changelog", r"kutap \((.*)\)"),
    ("packaging/kutap.spec", r"Version: +(.*)"),
])
def test_every_part_has_the_same_version(version, path, pattern):
    assert re.search(pattern, (CHECKOUT / path).read_text())[1] == version


def test_it_installs_each_part(prefix, version):
    for pattern in ("include/kutap/mark.h", "include/kutap/render.h", "lib*/**/libkutap.a",
                    "lib*/**/libkutap-render.so.1", "lib*/**/kutap-render.pc",
                    "lib/systemd/system/kutap.service", "libexec/kutap/dkms-build",
                    "share/bash-completion/completions/kutap",
                    "share/zsh/site-functions/_kutap", "share/man/man1/kutap-record.1",
                    "share/man/man3/libkutap.3", "share/man/man5/kutap.5",
                    "share/doc/kutap/installing.md", f"src/kutap-{version}/dkms.conf",
                    f"src/kutap-{version}/uapi/kutap.h"):
        assert list(prefix.glob(pattern)), pattern
    dynamic = call("readelf", "--dynamic", prefix / "bin/kutap")
    assert not re.search(f"cairo|render|{re.escape(str(CHECKOUT))}", dynamic)


def flags(prefix, *words):
    folder = next(prefix.glob("**/pkgconfig"))
    return call("env", f"PKG_CONFIG_PATH={folder}", "pkg-config",
                f"--define-variable=prefix={prefix}", *words).split()


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
@pytest.mark.parametrize("compiler", ["gcc -std=c99 -x c", "g++ -std=c++11 -x c++"])
def test_the_example_builds_with_pkg_config(prefix, mktrace, tmp_path, compiler, static):
    shutil.copy(CHECKOUT / "examples/count_kinds.c", tmp_path)
    linking = flags(prefix, *["--static"] * static, "--cflags", "--libs", "kutap")
    assert not re.search("cairo|pango", " ".join(linking))
    # All of the static library, so that each of its dependencies is put to the test.
    if static:
        at = linking.index("-lkutap")
        linking[at:at + 1] = ["-static", "-Wl,--whole-archive,-lkutap,--no-whole-archive"]
    call(*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", "count_kinds.c", *linking,
         cwd=tmp_path)

    run = ["env", f"LD_LIBRARY_PATH={next(prefix.glob('**/pkgconfig')).parent}"]
    trace = mktrace("thread api 100\n0 0 run api\n10us 0 syscall_enter read 3\n"
                    "30us 0 syscall_exit read 1\nend 100us")
    words = call(*run, tmp_path / "a.out", trace).split()
    assert words[:2] == ["user", "80000"] and words[words.index("syscall") + 1] == "20000"
    if static:
        assert "NEEDED" not in call("readelf", "--dynamic", tmp_path / "a.out")
    else:
        libraries = call(*run, "ldd", tmp_path / "a.out")
        assert f"libkutap.so.1 => {prefix}" in libraries and "cairo" not in libraries


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -x c", "g++ -std=c++11 -x c++"])
def test_each_header_stands_alone(prefix, tmp_path, compiler):
    sources = []
    for header in prefix.glob("include/kutap/*.h"):
        sources.append(tmp_path / f"{header.stem}.c")
        sources[-1].write_text(f"#include <kutap/{header.name}>\n")
    call(*compiler.split(), "-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror",
         *flags(prefix, "--cflags", "kutap-render"), *sources)
