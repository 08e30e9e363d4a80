# SPDX-License-Identifier: MIT
"""Unpacked Debian systems, for what the host's own files cannot do."""

import os
from pathlib import Path

from .archive import confine_links, open_archive
from .host import CHECKOUT, build_dir, cached, call, locked, say
from .kernels import BOOKWORM

SHELL_TOOLS = ("base-files", "base-passwd", "bash", "coreutils", "dash", "diffutils",
               "findutils", "grep", "kmod", "libc-bin", "mawk", "sed")
GUEST_TOOLS = ("gzip", "iproute2", "mount", "procps", "util-linux")
LIBRARIES = ("libc6-dev", "libdw-dev", "libelf-dev", "libiberty-dev", "libseccomp-dev",
             "libstdc++6", "libxxhash-dev", "libjson-c-dev",
             "libzstd-dev", "zlib1g-dev")

CROSS_FILE = """\
[constants]
root = '{root}'
flags = ['--sysroot=' + root]

[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = root
pkg_config_libdir = [root / 'usr/lib/aarch64-linux-gnu/pkgconfig', root / 'usr/share/pkgconfig']

[built-in options]
c_args = flags
c_link_args = flags

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def _unpacked(name: str, suites: tuple[str, ...], arch: str, packages: tuple[str, ...]) -> Path:
    def fill(root: Path) -> None:
        say(f"Unpacking a small Debian {suites[0]} {arch} system into {root}")
        with open_archive(suites, arch) as archive:
            archive.unpack(packages, root, closure=True)
        confine_links(root)
        # No maintainer script ran; these are the effects that matter.
        (root / "usr/bin/awk").symlink_to("mawk")
        for table in ("passwd", "group"):
            (root / "etc" / table).symlink_to(f"../usr/share/base-passwd/{table}.master")

    return cached(name, fill)


def compiler_root(suite: str, compiler: str) -> Path:
    """A system in which the kbuild programs of a newer Debian run."""
    return _unpacked(f"root-{suite}", (suite,), "amd64",
                     (*SHELL_TOOLS, compiler, "make", "libc6-dev", "libelf1", "libdw1"))


def arm64_root() -> Path:
    """Both the sysroot of the cross build and the root of arm64 guests."""
    root = _unpacked("root-arm64", BOOKWORM, "arm64", (*SHELL_TOOLS, *GUEST_TOOLS, *LIBRARIES))
    # The cached root may be older than the list.
    with locked(root):
        missing = tuple(name for name in LIBRARIES
                        if not os.path.lexists(root / "usr/share/doc" / name))
        if missing:
            with open_archive(BOOKWORM, "arm64") as archive:
                archive.unpack(missing, root, closure=False)
    return root


def cross_build_arm64() -> Path:
    """Build the command and the workloads for arm64; return their build directory."""
    build, root = build_dir() / "arm64", arm64_root()
    with locked(build):
        if not (build / "build.ninja").exists():
            cross_file = build.with_suffix(".ini")
            cross_file.write_text(CROSS_FILE.format(root=root))
            call("meson", "setup", "--cross-file", cross_file, "-Drender=disabled",
                 build, CHECKOUT)
        call("ninja", "-C", build)
    return build
