# SPDX-License-Identifier: MIT
"""A running guest: send it scripts, and watch its kernel's health."""

import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from .host import GuestError, cached, program
from .kernels import Kernel
from .qemu import Options, command_line, write_initramfs
from .roots import arm64_root

BOOT_TIMEOUT_S = 300.0
KVM_TRIAL_TIMEOUT_S = 10.0
RUN_TIMEOUT_S = 180.0

# Newer kernels work in the background for a while after boot, which would spoil a count.
SETTLE_GUEST_S = 20

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

KERNEL_COMPLAINT = re.compile(
    r"WARNING:|\bBUG\b|\bOops\b|Kernel panic|Call [Tt]race:|\[ cut here \]|UBSAN:"
    r"|general protection fault,|Internal error:|detected (expedited )?stalls?\b"
    r"|blocked for more than|soft lockup|hard LOCKUP|INFO: trying to register non-static key")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


class Guest:
    """Boots on construction. `shared` is writable from both sides, at the same path."""

    def __init__(self, kernel: Kernel, shared: Path, options: Options = Options(), *,
                 kvm: bool | None = None, boot_timeout: float = BOOT_TIMEOUT_S) -> None:
        if options.count and (options.possible_cpus or options.online_cpus) != 1:
            raise GuestError("a guest that counts instructions has exactly one CPU")
        if kernel.arch == "arm64" and not options.root:
            options = replace(options, root=arm64_root())
        self.kernel = kernel
        self.options = options
        self.shared = shared.resolve()
        self.cwd = self.shared
        self._jobs = 0
        self._last_words = ""
        self._scratch = tempfile.TemporaryDirectory(prefix="kutap-guest-")
        self._console = Path(self._scratch.name, "console")
        self._start(_kvm_works(kernel, options) if kvm is None else kvm)
        try:
            self._receive_line(time.monotonic() + boot_timeout, "the boot")
            if options.count:
                self.run(f"sleep {SETTLE_GUEST_S}")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._qemu.poll() is None

    @property
    def host_threads(self) -> list[str]:
        """The names of QEMU's threads."""
        return [path.read_text() for path in Path(f"/proc/{self._qemu.pid}").glob("task/*/comm")]

    @property
    def console(self) -> str:
        """All that the kernel has printed at the level of a warning or above."""
        if not self._console.exists():
            return self._last_words
        return self._console.read_text(errors="replace")

    def run(self, script: str, timeout: float = RUN_TIMEOUT_S, check: bool = True,
            user: str | int | None = None) -> Result:
        """Run `script` with `bash -e` in `cwd`, as root or as `user`.

        A timeout (in host seconds) or a complaint from the kernel ends the guest and raises
        GuestError. With `check`, a status other than 0 raises too, but the guest lives on.
        """
        if not self.alive:
            raise GuestError(f"the {self.kernel} guest is no longer running")
        what = f"this script:\n{script}"
        deadline = time.monotonic() + timeout
        self._jobs += 1
        job = self._job(script, user).encode(errors="surrogateescape")
        try:
            self._qemu.send_signal(signal.SIGCONT)
            self._channel.settimeout(timeout)
            self._channel.sendall(f"{self._jobs} {len(job)}\n".encode() + job)
            status, *lengths = map(int, self._receive_line(deadline, what).split())
            stdout, stderr = (self._receive(length, deadline, what).decode(errors="replace")
                              for length in lengths)
            self._check_console(deadline, what)
        except BaseException:
            self.close()
            raise
        if self.options.count:
            # Left idle, it would race through its timers and keep a host CPU busy.
            self._qemu.send_signal(signal.SIGSTOP)
        if check and status:
            raise GuestError(f"status {status} on {self.kernel} from {what}\n"
                             f"--- stdout\n{stdout}\n--- stderr\n{stderr}")
        return Result(status, stdout, stderr)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Holds the guest still, while another thread waits in run()."""
        self._qemu.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self._qemu.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield
        finally:
            self._qemu.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self._channel.close()
        self._last_words = self.console
        self._scratch.cleanup()

    def _start(self, kvm: bool) -> None:
        scratch = Path(self._scratch.name)
        initramfs = write_initramfs(self.kernel, self.options, self.shared, scratch)
        self._channel, theirs = socket.socketpair()
        with theirs, open(scratch / "qemu.log", "w") as log:
            argv = command_line(self.kernel, self.options, kvm=kvm, initramfs=initramfs,
                                shared=self.shared, console=self._console,
                                channel_fd=theirs.fileno())
            # QEMU must not outlive this process, however that ends.
            self._qemu = subprocess.Popen(
                [program("setpriv"), "--pdeathsig", "KILL", *argv], pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _job(self, script: str, user: str | int | None) -> str:
        build = self.options.build
        path = f"{build}/cli:{build}/tests/guest:{SYSTEM_PATH}" if build else SYSTEM_PATH
        words = ["/bin/bash", "-ec", script]
        if user is not None:
            group = user if isinstance(user, int) else "nogroup"
            words = ["/usr/bin/setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups",
                     *words]
        home = "/root" if user is None else "/tmp"
        return (f"export PATH={shlex.quote(path)} HOME={home} SHELL=/bin/bash LANG=C.UTF-8\n"
                f"cd {shlex.quote(str(self.cwd))} && exec {shlex.join(words)}\n")

    def _receive(self, length: int, deadline: float, what: str) -> bytes:
        data = bytearray()
        while len(data) < length:
            self._channel.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                more = self._channel.recv(length - len(data))
            except TimeoutError:
                self._fail("timed out", what)
            except ConnectionError:
                more = b""
            if not more:
                self._fail("died", what)
            data += more
        return bytes(data)

    def _receive_line(self, deadline: float, what: str) -> bytes:
        line = b""
        while not line.endswith(b"\n"):
            line += self._receive(1, deadline, what)
        return line

    def _check_console(self, deadline: float, what: str) -> None:
        while f"guest job {self._jobs} ended" not in self.console:
            if time.monotonic() > deadline or not self.alive:
                self._fail("lost its console", what)
            time.sleep(0.005)
        if KERNEL_COMPLAINT.search(self.console):
            self._fail("logged a kernel warning", what)

    def _fail(self, event: str, what: str) -> NoReturn:
        lines = [line for line in self.console.splitlines() if "guest job" not in line]
        emulator = Path(self._scratch.name, "qemu.log").read_text(errors="replace")
        raise GuestError(f"the {self.kernel} guest {event} during {what}\n--- console\n"
                         + "\n".join(lines[-150:]) + f"\n--- QEMU\n{emulator}") from None


def _kvm_works(kernel: Kernel, options: Options) -> bool:
    """Some virtual machines have a /dev/kvm under which guests fail, so try it once."""
    if options.count or options.cpu_model or kernel.arch != "amd64":
        return False
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False

    def trial(verdict: Path) -> None:
        try:
            with Guest(kernel, verdict, kvm=True, boot_timeout=KVM_TRIAL_TIMEOUT_S) as guest:
                guest.run("touch works", timeout=KVM_TRIAL_TIMEOUT_S)
        except GuestError as error:
            (verdict / "failure").write_text(str(error))

    return not (cached("kvm-trial", trial) / "failure").exists()
