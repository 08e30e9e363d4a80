# SPDX-License-Identifier: MIT
"""Put this checkout's module and programs into a guest."""

import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

from .host import build_dir
from .kbuild import MODULE_SOURCE, build_module
from .kernels import Kernel
from .machine import Guest
from .qemu import Options
from .roots import cross_build_arm64

STALE_INT3 = Path(__file__).parent / "stale_int3"

# A counting guest's clock leaps while it waits for the host, which even opening a file makes it do.
# Changing the owner of a file or a link copies it into the scratch layer.
KEEP_IN_MEMORY = r"""
programs=$(type -P kutap work stalls stage_stall scenes cost bash sh sleep cat taskset grep)
programs+=" $(realpath -eq "$(dirname "$(type -P kutap)")/../lib/kutap-symbols" || true)"
files=$(ls -d $programs $(ldd $programs | grep -oP '/\S+(?= \(0x)') /bin /lib /lib64 \
    /etc/{ld.so.cache,localtime} /usr/lib/locale/C.utf8/{,*/}* /usr/share/locale/locale.alias \
    /usr/lib/*/gconv/gconv-modules.cache 2>/dev/null || true)
chown -h root $files $(realpath -eq $files | sort -u)
kutap --version; sleep 0
"""


@cache
def _module(kernel: Kernel, source: Path = MODULE_SOURCE) -> Path:
    return build_module(kernel, source)


@cache
def _programs(arch: str) -> Path:
    return cross_build_arm64() if arch == "arm64" else build_dir()


def boot(kernel: Kernel, shared: Path, options: Options = Options(), *,
         install_module: bool = True) -> Guest:
    """Boot with kutap and the workloads on PATH, and kutap.ko installed but not loaded."""
    if install_module and not options.module:
        options = replace(options, module=_module(kernel))
    is_parallel = options.parallel and kernel.arch == "amd64"
    stale_int3 = _module(kernel, STALE_INT3) if is_parallel else None
    guest = Guest(kernel, shared, replace(options, build=options.build or _programs(kernel.arch)))
    if options.count:
        guest.run(KEEP_IN_MEMORY)
    if stale_int3:
        guest.run(f"insmod {shlex.quote(str(stale_int3))}")
    return guest
