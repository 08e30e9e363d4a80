# SPDX-License-Identifier: MIT
"""A small kernel with KASAN, lockdep, kmemleak and fault injection, from Debian's source."""

import hashlib
import os
import shutil
from pathlib import Path

from .archive import open_archive
from .host import GuestError, cached, call, say
from .kernels import DEBUG_KERNEL, Kernel, index_modules

CONFIG = Path(__file__).with_name("debug.config")
SOURCE = "linux-source-6.12"


def fetch_debug() -> Kernel:
    """Return the debug kernel, building it if none with today's configuration is cached."""
    settings = _settings(CONFIG)
    digest = hashlib.sha256(" ".join(sorted(settings)).encode()).hexdigest()[:8]
    directory = cached(f"kernel-{DEBUG_KERNEL}-{digest}", _fill)
    return Kernel(DEBUG_KERNEL, directory)


def _settings(config: Path) -> set[str]:
    return {line for line in config.read_text().splitlines() if line.endswith("=y")}


def _fill(directory: Path) -> None:
    say(f"Building a debug kernel in {directory}; this takes about 20 minutes of CPU time")
    kernel, work = Kernel(DEBUG_KERNEL, directory), directory / "work"
    with open_archive(kernel.series.suites, kernel.arch) as archive:
        archive.unpack([SOURCE, "busybox-static"], work)
    call("tar", "-xf", work / f"usr/src/{SOURCE}.tar.xz", "-C", work)
    _build(work / SOURCE, work / "out")
    _install(kernel, work / "out", work / "usr/bin/busybox")
    shutil.rmtree(work)


def _build(source: Path, output: Path) -> None:
    call("make", "-C", source, f"O={output}", f"KCONFIG_ALLCONFIG={CONFIG}", "allnoconfig")
    if ignored := _settings(CONFIG) - _settings(output / ".config"):
        raise GuestError(f"{SOURCE} ignores these lines of {CONFIG}: {' '.join(sorted(ignored))}")
    call("make", "-s", f"-j{os.cpu_count()}", "-C", output, "bzImage", "modules")


def _install(kernel: Kernel, output: Path, busybox: Path) -> None:
    """Lay it out like a stock kernel. Everything is built in, so there are no modules to copy."""
    release = (output / "include/config/kernel.release").read_text().strip()
    (kernel.root / "usr/lib/modules" / release / "kernel").mkdir(parents=True)
    (kernel.root / "lib").symlink_to("usr/lib")
    for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
        shutil.copy(output / name, kernel.modules)
    call("make", "-C", output, "run-command",
         f"KBUILD_RUN_COMMAND=$(srctree)/scripts/package/install-extmod-build {kernel.headers}")
    # Not unpacked like the others: with KASAN, the entry point for that crashes.
    shutil.copy(output / "arch/x86/boot/bzImage", kernel.image)
    index_modules(kernel)
    (kernel.initramfs / "modules").mkdir(parents=True)
    shutil.copy(busybox, kernel.initramfs)
