# SPDX-License-Identifier: MIT
"""Incremental builds of user space with the tools and libraries of older distributions."""

import hashlib
import re
from pathlib import Path

from .host import CHECKOUT, build_dir, cached, call, locked, say
from .roots import bullseye_root, inside

# Unoptimized, to save time. The protector is on in these distributions' packages.
OPTIONS = ("--werror", "-Doptimization=0", "-Ddebug=false", "-Dc_args=-fstack-protector-strong")

# From conda-forge. The versions are RHEL 8's, or the nearest. It has no libiberty, and libxxhash is
# left out as on Ubuntu 20.04.
RHEL8_PACKAGES = ("gcc_impl_linux-64=8.5", "sysroot_linux-64=2.28", "python=3.6", "pango=1.42",
                  "cairo=1.16", "json-c=0.13.1", "zstd=1.4.4", "elfutils=0.176", "libseccomp=2.4",
                  "expat", "glib", "ncurses", "sqlite", "xorg-xorgproto", "xz", "zlib")

RHEL8_NATIVE_FILE = """\
[binaries]
c = '{prefix}/bin/x86_64-conda-linux-gnu-gcc'
python = '{prefix}/bin/python3'
python3 = '{prefix}/bin/python3'

[properties]
pkg_config_libdir = ['{prefix}/lib/pkgconfig', '{prefix}/share/pkgconfig']
"""


def debian11_root() -> Path:
    listed = re.findall(r"^\[build\]\n([^[]*)", (CHECKOUT / "tests/packages.txt").read_text(), re.M)
    return bullseye_root((*re.findall(r"^[^#\s]+", listed[0], re.M), "libcmocka-dev"))


def in_debian11(build: Path, *command: str | Path) -> str:
    # Trigger rules look their cgroups up in /sys.
    return call(*inside(debian11_root(), [CHECKOUT, Path("/sys")], build), "env", "CC=gcc",
                *command, merge_stderr=True)


def build_in_debian11() -> Path:
    """Build everything, with the unit tests; return the build directory."""
    build = build_dir() / "debian11"
    with locked(build):
        build.mkdir(exist_ok=True)
        if not (build / "build.ninja").exists():
            in_debian11(build, "meson", "setup", *OPTIONS, build, CHECKOUT)
        in_debian11(build, "ninja", "-C", build, "-k0")
    return build


def _rhel8_toolchain() -> Path:
    def fill(path: Path) -> None:
        say(f"Installing RHEL 8's compiler and libc into {path}")
        call("micromamba", "create", "--yes", "--prefix", path / "prefix", "--override-channels",
             "--channel", "conda-forge", *RHEL8_PACKAGES)
        (path / "native.ini").write_text(RHEL8_NATIVE_FILE.format(prefix=path / "prefix"))

    digest = hashlib.sha256(repr((RHEL8_PACKAGES, RHEL8_NATIVE_FILE)).encode()).hexdigest()
    return cached(f"rhel8-{digest[:8]}", fill)


def build_as_on_rhel8() -> Path:
    """Build all that is installed; return the build directory. It needs micromamba."""
    toolchain = _rhel8_toolchain()
    build, libraries = build_dir() / toolchain.name, toolchain / "prefix/lib"
    with locked(build):
        if not (build / "build.ninja").exists():
            call("meson", "setup", "--native-file", toolchain / "native.ini", *OPTIONS,
                 f"-Dc_link_args=-Wl,-rpath,{libraries} -Wl,-rpath-link,{libraries}",
                 "-Dtests=false", "-Ddemangle=disabled", build, CHECKOUT)
        call("ninja", "-C", build, "-k0")
    return build
