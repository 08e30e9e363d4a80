# SPDX-License-Identifier: MIT
"""Stock Debian kernels in QEMU guests, for quickstart, tests and benchmarks.

    with boot(fetch("6.12"), directory, Options(count=True)) as guest:
        guest.run("kutap record -o /tmp/t.kutap -- true; cp /tmp/t.kutap .")
"""

from .debug_kernel import fetch_debug
from .host import CHECKOUT, GuestError, build_dir
from .kbuild import build_module
from .kernels import DEFAULT_KERNELS, SERIES, Kernel, fetch
from .machine import Guest, Result
from .product import boot
from .qemu import Options

__all__ = ["CHECKOUT", "DEFAULT_KERNELS", "SERIES", "Guest", "GuestError", "Kernel", "Options",
           "Result", "boot", "build_dir", "build_module", "fetch", "fetch_debug"]
