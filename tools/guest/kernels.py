# SPDX-License-Identifier: MIT
"""The table of stock kernels, and how each is laid out in the cache."""

import lzma
import re
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .archive import Archive, confine_links, open_archive
from .host import GuestError, cached, call, program, say

BULLSEYE = ("bullseye", "bullseye-security")
BOOKWORM = ("bookworm", "bookworm-security")


@dataclass(frozen=True)
class Series:
    suites: tuple[str, ...]
    flavour: str  # of the metapackages, which lead to the newest kernel of the series
    arch: str = "amd64"
    compiler: str = "gcc"
    build_suite: str | None = None  # set if its build tools need a newer Debian's libraries


SERIES = {
    "5.10": Series(BULLSEYE, "amd64"),
    "6.1": Series(BOOKWORM, "amd64"),
    "6.12": Series(BOOKWORM, "6.12-amd64"),
    "6.12-rt": Series(BOOKWORM, "6.12-rt-amd64"),
    "7.3": Series(("trixie", "trixie-backports"), "amd64/trixie-backports",
                  compiler="gcc-14", build_suite="trixie"),
    "6.1-arm64": Series(BOOKWORM, "arm64", arch="arm64", compiler="aarch64-linux-gnu-gcc"),
}
DEFAULT_KERNELS = ("6.1", "6.12")
# Not of the table, since it has too little for most tests. debug_kernel.py builds it.
DEBUG_KERNEL = "6.12-debug"

# Where the built module appears in a guest, below /lib/modules/RELEASE.
INSTALLED_MODULE = "updates/kutap.ko"

# Enough to reach the host's files and the command channel.
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")

# Drivers of hardware that no guest has. They are most of a kernel's size and of depmod's time.
UNUSED_MODULES = ("sound", "drivers/comedi", "drivers/gpu", "drivers/hid", "drivers/hwmon",
                  "drivers/iio", "drivers/infiniband", "drivers/media", "drivers/net/ethernet",
                  "drivers/net/wireless", "drivers/staging", "drivers/usb")


@dataclass(frozen=True)
class Kernel:
    """An unpacked kernel."""

    name: str
    directory: Path

    def __str__(self) -> str:
        return self.name

    @property
    def series(self) -> Series:
        return SERIES["6.12" if self.name == DEBUG_KERNEL else self.name]

    @property
    def arch(self) -> str:
        return self.series.arch

    @property
    def root(self) -> Path:
        """The files of its packages."""
        return self.directory / "root"

    @property
    def modules(self) -> Path:
        return next((self.root / "usr/lib/modules").iterdir())

    @property
    def release(self) -> str:
        """What `uname -r` prints."""
        return self.modules.name

    @property
    def headers(self) -> Path:
        """The directory for `make -C`."""
        return self.root / f"usr/src/linux-headers-{self.release}"

    @property
    def image(self) -> Path:
        return self.directory / "image"

    @property
    def initramfs(self) -> Path:
        """Busybox and the boot modules, as a tree."""
        return self.directory / "initramfs"

    def module_index(self, with_kutap: bool) -> Path:
        """What depmod writes when kutap.ko is, or is not, installed."""
        return self.directory / ("index-kutap" if with_kutap else "index-plain")

    def copy_headers(self, destination: Path) -> Path:
        """Copy the headers so that they can be edited; return the copy's `make -C` directory."""
        shutil.copytree(self.root / "usr/src", destination / "usr/src", symlinks=True)
        (destination / "usr/lib").symlink_to(self.root / "usr/lib")
        headers = destination / self.headers.relative_to(self.root)
        _repoint_makefile(headers)
        return headers


def fetch(name: str) -> Kernel:
    """Return a kernel of the table, downloading the newest of its series if none is cached."""
    if name not in SERIES:
        raise GuestError(f"unknown kernel {name!r}; choose from {', '.join(SERIES)}")
    return Kernel(name, cached(f"kernel-{name}", lambda path: _fill(Kernel(name, path))))


def _fill(kernel: Kernel) -> None:
    say(f"Downloading Debian's {kernel} kernel into {kernel.directory} (it is not installed)")
    _download(kernel)
    if not kernel.release.startswith(kernel.name.split("-")[0] + "."):
        raise GuestError(f"{kernel.series.suites[-1]} has moved on from {kernel} to "
                         f"{kernel.release}; update SERIES in {__file__}")
    confine_links(kernel.root)
    _repoint_makefile(kernel.headers)
    for unused in UNUSED_MODULES:
        shutil.rmtree(kernel.modules / "kernel" / unused, ignore_errors=True)
    _extract_image(kernel)
    index_modules(kernel)
    _gather_initramfs(kernel)


def _download(kernel: Kernel) -> None:
    series = kernel.series
    with open_archive(series.suites, series.arch) as archive:
        packages = _kernel_packages(archive, series.flavour)
        # The kbuild programs run on the host, whatever they build for.
        foreign = {name for name in packages
                   if name.startswith("linux-kbuild") and series.arch != "amd64"}
        archive.unpack([*packages - foreign, "busybox-static"], kernel.root)
    if foreign:
        with open_archive(series.suites, "amd64") as archive:
            archive.unpack(foreign, kernel.root)


def _kernel_packages(archive: Archive, flavour: str) -> set[str]:
    """Follow the metapackages to the versioned ones, however this release splits them."""
    found: set[str] = set()
    pending = [f"linux-image-{flavour}", f"linux-headers-{flavour}"]
    while pending:
        for name in archive.dependencies(pending.pop()):
            if re.match(r"linux-(image|binary|modules|base|headers|kbuild)-\d", name):
                if name not in found:
                    found.add(name)
                    pending.append(name)
    return found


def _repoint_makefile(headers: Path) -> None:
    """Debian's Makefile names the common headers by the path at which they would be installed."""
    makefile = headers / "Makefile"
    makefile.write_text(
        re.sub(r"(?<=[\s=])(/\S*)?/usr/src(?=/)", lambda _: str(headers.parent),
               makefile.read_text()))


def _extract_image(kernel: Kernel) -> None:
    """Decompress on the host: in an emulated guest that takes longer than the rest of the boot."""
    packed = kernel.modules / "vmlinuz"
    if not packed.exists():
        packed = kernel.root / f"boot/vmlinuz-{kernel.release}"
    image = packed.read_bytes()
    if kernel.arch == "amd64":
        # Documentation/arch/x86/boot.rst: setup_sects, payload_offset and payload_length.
        offset, length = struct.unpack_from("<II", image, 0x248)
        start = (image[0x1f1] + 1) * 512 + offset
        payload = image[start:start + length - 4]  # the last word is the unpacked size
        if payload.startswith(b"\xfd7zXZ"):
            image = lzma.decompress(payload)
        else:
            image = subprocess.check_output([program("zstd"), "-dc"], input=payload)
    kernel.image.write_bytes(image)


def index_modules(kernel: Kernel) -> None:
    """Run depmod once and for all, with an empty object standing where kutap.ko will be."""
    stand_in = kernel.modules / INSTALLED_MODULE
    stand_in.parent.mkdir(exist_ok=True)
    call("as", "-o", stand_in, "/dev/null")
    for with_kutap in (True, False):
        call("depmod", "-b", kernel.root, kernel.release)
        kernel.module_index(with_kutap).mkdir()
        for index in kernel.modules.glob("modules.*"):
            shutil.copy(index, kernel.module_index(with_kutap))
        stand_in.unlink(missing_ok=True)


def _gather_initramfs(kernel: Kernel) -> None:
    (kernel.initramfs / "modules").mkdir(parents=True)
    shutil.copy(kernel.root / "usr/bin/busybox", kernel.initramfs)
    plan = call("modprobe", "-C", "/dev/null", "-d", kernel.root, "-S", kernel.release,
                "--show-depends", "-a", *BOOT_MODULES)
    in_load_order = dict.fromkeys(re.findall(r"^insmod (.*?) *$", plan, re.MULTILINE))
    for number, path in enumerate(map(Path, in_load_order)):
        code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        name = f"{number:02}-{path.name.removesuffix('.xz')}"
        (kernel.initramfs / "modules" / name).write_bytes(code)
