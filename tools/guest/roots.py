# SPDX-License-Identifier: MIT
"""Unpacked Debian systems, for what the host's own files cannot do."""

import os
from pathlib import Path

from .archive import confine_links, open_archive
from .host import CHECKOUT, build_dir, cached, call, locked, say
from .kernels import BOOKWORM, BULLSEYE

SHELL_TOOLS = ("base-files", "base-passwd", "bash", "coreutils", "dash", "diffutils",
               "findutils", "grep", "kmod", "libc-bin", "mawk", "sed")
GUEST_TOOLS = ("dmsetup", "e2fsprogs", "gzip", "iproute2", "mount", "procps", "strace",
               "util-linux")
LIBRARIES = ("libc6-dev", "libdw-dev", "libelf-dev", "libiberty-dev", "libjson-c-dev",
             "liblzma-dev", "libseccomp-dev", "libstdc++6", "libxxhash-dev", "libzstd-dev",
             "zlib1g-dev")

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

    root = cached(name, fill)
    # The cached root may be older than the list.
    with locked(root):
        missing = [package for package in packages
                   if not os.path.lexists(root / "usr/share/doc" / package)]
        if missing:
            with open_archive(suites, arch) as archive:
                archive.unpack(missing, root, closure=True)
            confine_links(root)
    return root


def inside(root: Path, readable: list[Path], writable: Path) -> list[str | Path]:
    """The words that run a command with the programs of `root` instead of the host's."""
    words: list[str | Path] = ["bwrap", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp",
                               "--setenv", "PATH", "/usr/bin:/usr/sbin", "--chdir", "/"]
    for name in ("usr", "etc", "bin", "sbin", "lib", "lib64"):
        words += ["--ro-bind", root / name, f"/{name}"]
    for path in readable:
        words += ["--ro-bind", path, path]
    return [*words, "--bind", writable, writable]


def compiler_root(suite: str, compiler: str) -> Path:
    """A system in which the kbuild programs of a newer Debian run."""
    return _unpacked(f"root-{suite}", (suite,), "amd64",
                     (*SHELL_TOOLS, compiler, "make", "libc6-dev", "libelf1t64", "libdw1t64"))


def arm64_root() -> Path:
    """Both the sysroot of the cross build and the root of arm64 guests."""
    return _unpacked("root-arm64", BOOKWORM, "arm64",
                     (*SHELL_TOOLS, *GUEST_TOOLS, *LIBRARIES, "python3-minimal"))


def bullseye_root(packages: tuple[str, ...]) -> Path:
    """Debian 11, to build in and as the root of a guest."""
    return _unpacked("root-bullseye", BULLSEYE, "amd64", (*SHELL_TOOLS, *GUEST_TOOLS, *packages))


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
