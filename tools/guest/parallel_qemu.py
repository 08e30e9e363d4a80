# SPDX-License-Identifier: MIT
"""A QEMU that can run each emulated x86 CPU on a thread of its own.

In bookworm's 7.2 one such CPU can go on running a stale translation of code that another has
patched, so enabling any tracepoint may end in "Oops: int3". The newer one from backports is
unpacked, not installed. It uses the libraries and the BIOS that came with bookworm's.
stale_int3/ mends what is left of the fault.
"""

from pathlib import Path

from .archive import open_archive
from .host import cached, say

SUITE = "bookworm-backports"
PACKAGES = ("qemu-system-x86", "qemu-system-common", "qemu-system-data")


def _fill(root: Path) -> None:
    say(f"Downloading QEMU from {SUITE} into {root} (it is not installed)")
    with open_archive([SUITE], "amd64") as archive:
        archive.unpack(PACKAGES, root)


def parallel_emulator() -> list[str]:
    """The first words of its command line."""
    root = cached("qemu-parallel", _fill)
    return ["env", f"QEMU_MODULE_DIR={root}/usr/lib/x86_64-linux-gnu/qemu",
            f"{root}/usr/bin/qemu-system-x86_64", "-L", f"{root}/usr/share/qemu"]
