# SPDX-License-Identifier: MIT
"""Build a module against an unpacked kernel, away from its sources."""

import os
import re
import shutil
from pathlib import Path

from .host import CHECKOUT, GuestError, build_dir, call, locked
from .kernels import Kernel
from .roots import compiler_root, inside

MODULE_SOURCE = CHECKOUT / "module"

# From the compiler, sparse, objtool or modpost. Tools other than the kernel's own are expected.
DIAGNOSTIC = re.compile(r"\b(warning|error):(?! (the compiler|pahole version) differs)", re.I)

# What an earlier build inside the source directory may have left there.
BUILD_PRODUCTS = re.compile(r"\..*|.*\.(o|ko|mod|mod\.c)|Module\.symvers|modules\.order")


def build_module(kernel: Kernel, source: Path = MODULE_SOURCE, *, sparse: bool = False,
                 headers: Path | None = None, output: Path | None = None) -> Path:
    """Build the module in `source` with W=1 and return its .ko file. Any warning is an error.

    `headers` replaces the kernel's own (see Kernel.copy_headers). The work is done in
    `output`, by default a directory below build/module, and is incremental.
    """
    source = source.resolve()
    if not source.is_dir():
        raise GuestError(f"{source} is not a directory of module sources")
    if output is None:
        variant = [kernel.name]
        variant += [source.name] if source != MODULE_SOURCE else []
        variant += ["other-headers"] if headers else []
        output = build_dir() / "module" / "-".join(variant)
    output = output.resolve()
    with locked(output):
        _sync(source, output, headers or kernel.headers, afresh=headers is not None)
        _make(kernel, (headers or kernel.headers).resolve(), output, sparse)
        return output / Path((output / "modules.order").read_text().split()[0]).with_suffix(".ko")


def _sync(source: Path, output: Path, headers: Path, afresh: bool) -> None:
    """Copy changed sources. Start over if the headers or the set of files is another."""
    files = sorted(path.relative_to(source) for path in source.rglob("*")
                   if path.is_file() and not BUILD_PRODUCTS.fullmatch(path.name))
    manifest = output / ".manifest"
    wanted = "\n".join(map(str, [headers, source, *files]))
    if manifest.exists() and (afresh or manifest.read_text() != wanted):
        shutil.rmtree(output)
    for name in files:
        copy = output / name
        if not copy.exists() or copy.read_bytes() != (source / name).read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, copy)
    manifest.write_text(wanted)


def _make(kernel: Kernel, headers: Path, output: Path, sparse: bool) -> None:
    series = kernel.series
    command: list[str | Path] = [
        "make", "-s", f"-j{os.cpu_count()}", "-C", headers, f"M={output}", "W=1",
        f"CC={series.compiler}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0", "modules"]
    if series.arch == "arm64":
        command += ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]
    if sparse:
        command += ["C=2"]
    if series.build_suite:
        root = compiler_root(series.build_suite, series.compiler)
        command = [*inside(root, [kernel.root, headers.parents[2]], output), *command]
    log = call(*command, merge_stderr=True)
    # Not -Werror: it would also reach the module's compile probes and change their answers.
    if DIAGNOSTIC.search(log):
        for stale in output.rglob("*.o"):
            stale.unlink()
        raise GuestError(f"the module does not build cleanly for {kernel}:\n{log}")
