# SPDX-License-Identifier: MIT
"""Put this checkout's module and programs into a guest."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from .host import build_dir
from .kbuild import build_module
from .kernels import Kernel
from .machine import Guest
from .qemu import Options
from .roots import cross_build_arm64


@cache
def _module(kernel: Kernel) -> Path:
    return build_module(kernel)


@cache
def _programs(arch: str) -> Path:
    return cross_build_arm64() if arch == "arm64" else build_dir()


def boot(kernel: Kernel, shared: Path, options: Options = Options(), *,
         install_module: bool = True) -> Guest:
    """Boot with kutap and the workloads on PATH, and kutap.ko installed but not loaded."""
    if install_module and not options.module:
        options = replace(options, module=_module(kernel))
    return Guest(kernel, shared, replace(options, build=options.build or _programs(kernel.arch)))
