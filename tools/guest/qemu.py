# SPDX-License-Identifier: MIT
"""What a guest is made of: its options, its initramfs and QEMU's command line."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .host import CHECKOUT, program
from .kernels import Kernel
from .parallel_qemu import parallel_emulator

SCRIPTS = Path(__file__).parent


@dataclass(frozen=True)
class Options:
    cpus: int | None = None  # online at boot: two, or one when counting
    possible_cpus: int | None = None  # the rest start offline, and can be brought up
    memory_mib: int = 1024
    cpu_model: str | None = None  # QEMU's -cpu
    append: str = ""  # more kernel arguments
    cgroups: str = "v2"  # or "v1" or "hybrid", mounted as systemd does
    count: bool = False  # one guest nanosecond is one instruction
    count_shift: int = 0  # or an instruction is 2**count_shift, so that a busy second is cheaper
    parallel: bool = False  # emulated x86 CPUs run at once, rather than in turns
    module: Path | None = None  # installed as kutap.ko, but not loaded
    build: Path | None = None  # a Meson build directory, whose programs go on PATH
    root: Path | None = None  # the guest's root; by default the host's, or an arm64 one
    qemu_args: tuple[str, ...] = ()

    @property
    def online_cpus(self) -> int:
        return self.cpus or (1 if self.count else 2)


def write_initramfs(kernel: Kernel, options: Options, shared: Path, scratch: Path) -> Path:
    tree = scratch / "initramfs"
    shutil.copytree(kernel.initramfs, tree)
    shutil.copy(SCRIPTS / "init.sh", tree / "init")
    (tree / "init").chmod(0o755)
    shutil.copy(SCRIPTS / "agent.sh", tree)
    if options.module:
        shutil.copy(options.module, tree / "kutap.ko")
    settings = {
        "root": options.root or "/",
        "shared": shared,
        "cgroups": options.cgroups,
        "release": kernel.release,
        "kernel_modules": kernel.modules,
        "kernel_headers": kernel.headers,
        "module_index": kernel.module_index(with_kutap=options.module is not None),
    }
    (tree / "settings").write_text(
        "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items()))
    paths = {CHECKOUT, kernel.directory, options.build or CHECKOUT}
    (tree / "host-paths").write_text("".join(
        f"{path}\n" for path in sorted(paths) if path.exists() and paths.isdisjoint(path.parents)))

    archive = scratch / "initramfs.cpio"
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    subprocess.run([program("cpio"), "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", archive],
                   input=names, text=True, cwd=tree, check=True)
    shutil.rmtree(tree)
    return archive


def _kernel_arguments(kernel: Kernel, options: Options) -> str:
    words = ["console=ttyAMA0" if kernel.arch == "arm64" else "console=ttyS0",
             "loglevel=5", "printk.devkmsg=on", "panic=-1", "oops=panic", "mitigations=off",
             "cryptomgr.notests", "audit=0"]
    if kernel.arch == "amd64":
        # A busy host would otherwise make the kernel distrust its timers.
        words += ["no_timer_check"] + ([] if "tsc=" in options.append else ["tsc=reliable"])
    if options.possible_cpus:
        words += [f"maxcpus={options.online_cpus}"]
    return " ".join([*words, options.append])


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def command_line(kernel: Kernel, options: Options, *, kvm: bool, initramfs: Path, shared: Path,
                 console: Path, channel_fd: int) -> list[str]:
    if kernel.arch == "arm64":
        emulator, machine, cpu = "qemu-system-aarch64", "virt", "cortex-a72"
    else:
        emulator, machine, cpu = "qemu-system-x86_64", "pc,i8042=off,smm=off", "Nehalem,+rdtscp"
    parallel = options.parallel and kernel.arch == "amd64" and not kvm
    export = "local,security_model=none,multidevs=remap"
    return [
        *(parallel_emulator() if parallel else [program(emulator)]),
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none",
        "-name", "guest,debug-threads=on", "-machine", machine,
        "-accel", "kvm" if kvm else f"tcg,thread={'multi' if parallel else 'single'}",
        *(["-icount", f"shift={options.count_shift},sleep=off"] if options.count else []),
        "-cpu", options.cpu_model or ("host" if kvm else cpu),
        "-smp", str(options.possible_cpus or options.online_cpus),
        "-m", str(options.memory_mib),
        "-kernel", str(kernel.image), "-initrd", str(initramfs),
        "-append", _kernel_arguments(kernel, options),
        "-chardev", f"file,id=console,path={_escaped(console)}", "-serial", "chardev:console",
        "-chardev", f"socket,id=channel,fd={channel_fd}",
        "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=channel",
        "-virtfs", f"{export},mount_tag=host,path=/,readonly=on",
        "-virtfs", f"{export},mount_tag=shared,path={_escaped(shared)}",
        *options.qemu_args,
    ]
