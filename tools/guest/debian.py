# SPDX-License-Identifier: MIT
"""A clean Debian system in which a guest can install kutap's packages and run DKMS.

Under emulation one build of the module would take a quarter of an hour. So the host first runs
that system's own compiler on the same files and paths, and replay-cc.sh repeats the outcomes in
the guest. There DKMS, kbuild, objtool, modpost, the linker and the signing run as anywhere.
"""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .host import cached, call, locked, say
from .kernels import BOOKWORM, Kernel

# What apt would otherwise fetch for the packages, since a guest has no network.
DEPENDENCIES = ("dkms", "openssl", "tiny-initramfs", "linux-base", "fonts-dejavu-core",
                "libcairo2", "libpangocairo-1.0-0", "libdw1", "libelf1", "libjson-c5",
                "libncursesw6", "libseccomp2", "libsqlite3-0", "libxxhash0", "libzstd1")

COMPILER = "usr/local/bin/gcc-12"
OUTCOMES = "var/cache/replay"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin"


@dataclass(frozen=True)
class DebianSystem:
    """It has the headers of `kernel`, and the packages of a second kernel in /var/cache/second."""

    kernel: Kernel
    directory: Path

    @property
    def root(self) -> Path:
        return self.directory / "root"

    @property
    def second_release(self) -> str:
        """The cloud flavour is small, and shares most of its headers with the first."""
        return self.kernel.release.replace("-amd64", "-cloud-amd64")

    def precompile(self, source: Path, version: str, release: str) -> None:
        """Make the compiler's calls of DKMS's build of `source`, for one of the two kernels."""
        words: list[str | Path] = ["bwrap", "--ro-bind", self.root, "/", "--proc", "/proc",
                                   "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/lib/dkms",
                                   "--bind", self.root / OUTCOMES, f"/{OUTCOMES}",
                                   "--setenv", "PATH", PATH, "--chdir", "/",
                                   "--tmpfs", "/usr/src"]
        second = self.directory / f"second/usr/src/linux-headers-{self.second_release}"
        for headers in [*(self.root / "usr/src").glob("linux-headers-*"), second]:
            words += ["--ro-bind", headers, f"/usr/src/{headers.name}"]
        build = f"/var/lib/dkms/kutap/{version}/build"
        with locked(self.directory / "outcomes"), tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(source, scratch, dirs_exist_ok=True)
            call(*words, "--bind", scratch, build, "make", f"-j{os.cpu_count()}",
                 "-C", f"/usr/src/linux-headers-{release}", f"M={build}",
                 "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")


def debian_system(kernel: Kernel) -> DebianSystem:
    """`kernel` must be bookworm's generic one."""
    digest = hashlib.sha256(" ".join(DEPENDENCIES).encode()).hexdigest()
    return DebianSystem(kernel, cached(f"debian-{kernel.release}-{digest[:8]}",
                                       lambda path: _fill(DebianSystem(kernel, path))))


def _fill(system: DebianSystem) -> None:
    say(f"Bootstrapping a Debian system in {system.root}")
    targets = call("apt-get", "indextargets", "--no-release-info", "--format",
                   "deb $(REPO_URI) $(RELEASE) main", "Component: main", "Identifier: Packages")
    sources = sorted({line for line in targets.splitlines() if line.split()[-2] in BOOKWORM})
    packages = [*DEPENDENCIES, f"linux-headers-{system.kernel.release}"]
    proxies = call("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https")
    system.root.mkdir()
    # Through tar, so that an ordinary user owns the result.
    call("bash", "-o", "pipefail", "-c", 'mmdebstrap "${@:2}" | tar -x --exclude="./dev/*" -C "$1"',
         "bootstrap", system.root, "--variant=apt", f"--include={','.join(packages)}",
         *(f"--aptopt={line}" for line in proxies.splitlines()), BOOKWORM[0], "-", *sources)
    shutil.copy(Path(__file__).with_name("replay-cc.sh"), system.root / COMPILER)
    (system.root / "etc/apt/apt.conf.d/50replay").write_text(f'DPkg::Path "{PATH}";\n')
    (system.root / OUTCOMES).mkdir()

    debs = system.root / "var/cache/second"
    debs.mkdir()
    call("apt-get", "download", f"linux-image-{system.second_release}",
         f"linux-headers-{system.second_release}", cwd=debs)
    call("dpkg-deb", "-x", next(debs.glob("linux-headers-*")), system.directory / "second")
