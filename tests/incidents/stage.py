# SPDX-License-Identifier: MIT
"""Records one scenario under a steady load, and keeps what the programs themselves saw."""

import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

IN_GUEST = Path("/run/guest").is_dir()

CONNECTIONS = 3
PERIOD_S = 0.2  # between the requests of one connection
BEFORE_S, AFTER_S = 2.5, 1

ON_SLOW_REQUEST = ["--trigger", "request>300ms", "--after", "1s"]
# How a scenario can be recorded. The first is what an operator types first.
MODES = {
    "plain": [],
    "two_cpus": [],
    "tracefs": ["--source", "tracefs"],
    "snapshot": ON_SLOW_REQUEST,
    "container": [],
    "own_pids": [],
    "light": ["--light"],
    "light_two_cpus": ["--light"],
    "light_snapshot": ["--light", *ON_SLOW_REQUEST],
    "light_fallback": ["--light"],  # on a kernel that lacks the hook transfer
}
EVERY_SCENARIO = ("plain", "light")
# The options of container.sh, for the modes whose recorder runs in a container.
CONTAINERS = {"container": [], "own_pids": ["--unshare-pid", "--ro-bind", "/", "/host"]}


@dataclass(frozen=True)
class Scenario:
    name: str
    play: Callable
    check: str  # which function of judge.py applies
    servers: tuple[str, ...]  # scenarios with the same ones are staged on the same processes
    causes: tuple[str, ...] = ()  # any of which the root cause may be
    modes: tuple[str, ...] = ()  # beside those of EVERY_SCENARIO
    quick: tuple[str, ...] = ()  # the modes that run without --all
    shift: int = 2  # in a counting guest, an instruction takes 2**shift nanoseconds


SCENARIOS = {}


def scenario(check, *servers, **fields):
    """Declare a function of a Stage and those servers."""
    def declare(play):
        SCENARIOS[play.__name__] = Scenario(play.__name__, play, check, servers, **fields)
        return play

    return declare


def shell(script):
    subprocess.run(["bash", "-ec", script], check=True)


def read_mapped_files(pid, done=set()):
    """In a guest, code that first runs in mid-recording would otherwise wait for the host."""
    if not IN_GUEST:
        return
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    for path in {line.split()[-1] for line in lines if " /usr/" in line} - done:
        done.add(path)
        with open(path, "rb") as file, open(os.devnull, "wb") as null:
            os.sendfile(null.fileno(), file.fileno(), 0, os.path.getsize(path))


class Task(threading.Thread):
    """A thread whose result, or exception, is its caller's."""

    def __init__(self, function, *arguments):
        super().__init__(daemon=True)
        self.call, self.value, self.error = lambda: function(*arguments), None, None
        self.start()

    def run(self):
        try:
            self.value = self.call()
        except Exception as error:
            self.error = error

    def result(self):
        self.join()
        if self.error:
            raise self.error
        return self.value


class Stage(ExitStack):
    """Leaving it undoes the scenario, but leaves the servers running for the next."""

    def __init__(self, servers, mode, kutap):
        super().__init__()
        self.servers, self.mode, self.kutap = servers, mode, shlex.split(kutap)
        if mode in CONTAINERS:
            self.kutap[:0] = [Path(__file__).with_name("container.sh"), *CONTAINERS[mode], "--"]
        self.folder = servers.folder("stage")
        self.trace = self.folder / "trace.kutap"
        self.log, self.loads, self.truth = [], [], {}
        self.recorder = None

    def client(self, protocol, where, **options):
        """`where` is a Server, or an address."""
        address = ("127.0.0.1", where.port) if hasattr(where, "port") else where
        client = protocol(self.log, address, **options)
        self.callback(client.close)
        return client

    def load(self, protocol, server, *request, warm_up=20):
        """Open and return the connections that will repeat `request` while recording."""
        clients = [self.client(protocol, server) for _ in range(CONNECTIONS)]
        for client in clients * warm_up:
            client(*request)
        self.loads += [(client, request) for client in clients]
        return clients

    def process(self, name, action):
        """Fork a process now. Return its pid, and a function that has it run `action` once."""
        (orders, order), (reports, report) = os.pipe(), os.pipe()
        pid = os.fork()
        if not pid:
            try:
                os.close(order)
                Path("/proc/self/comm").write_text(name)
                while os.read(orders, 1):
                    action()
                    os.write(report, b".")
            finally:
                os._exit(0)
        os.close(orders)
        os.close(report)
        self.callback(os.waitpid, pid, 0)
        self.callback(os.close, order)
        self.callback(os.close, reports)

        def act():
            os.write(order, b".")
            if not os.read(reports, 1):
                raise RuntimeError(f"{name} failed")

        return pid, act

    def cgroup(self, name, *pids):
        root = Path("/sys/fs/cgroup")
        (root / "cgroup.subtree_control").write_text("+cpu +memory")
        (root / name).mkdir()
        self.callback((root / name).rmdir)
        for pid in pids:
            (root / name / "cgroup.procs").write_text(str(pid))
            self.callback((root / "cgroup.procs").write_text, str(pid))
        return root / name

    def disk(self, request_ms, depth):
        """Mount ext4 on nullb0, which takes that long for each of `depth` requests at a time."""
        folder = self.servers.folder("disk")
        shell(f"""
            modprobe null_blk gb=1 memory_backed=1 irqmode=2 hw_queue_depth={depth} \
                completion_nsec={request_ms * 1_000_000}
            /sbin/mkfs.ext4 -q -b 4096 -N 64 -E nodiscard,lazy_itable_init=0 /dev/nullb0 64M
            mount -o noatime,commit=86400 /dev/nullb0 {folder}""")
        # A killed server's children may still be waiting for this disk.
        self.callback(shell, f"""for _ in {{1..99}}; do umount -q {folder} && break; sleep .1; done
                                 modprobe -r null_blk""")
        return folder

    @contextmanager
    def recording(self, *options):
        """Record the body alone."""
        read_mapped_files(os.getpid())
        control, ack = self.folder / "control", self.folder / "ack"
        os.mkfifo(control)
        os.mkfifo(ack)
        with open(control, "r+b", 0) as commands, open(ack, "r+b", 0) as keep_open, \
                open(ack, "rb", 0) as replies:
            # The recorder inherits the only other writer, so its death ends the read below.
            self.recorder = subprocess.Popen(
                [*self.kutap, "record", "-o", self.trace, "--control", f"fifo:{control},{ack}",
                 *MODES[self.mode], *options], stdout=keep_open)
            keep_open.close()
            try:
                commands.write(b"ping\n")
                if not replies.read(16):
                    raise RuntimeError("kutap record did not start")
                self.log.clear()
                yield
                self.truth["requests"] = list(self.log)
            finally:
                commands.write(b"stop\n")
                status = self.recorder.wait()
        if status:
            raise RuntimeError(f"kutap record ended with status {status}")

    @contextmanager
    def under_load(self, *options):
        """Record the body, with the steady load from a while before it until a while after."""
        over = threading.Event()

        def repeat(client, request, delay_s):
            time.sleep(delay_s)
            while not over.is_set():
                client(*request)
                time.sleep(PERIOD_S)

        with self.recording(*options):
            tasks = [Task(repeat, *load, PERIOD_S * number / len(self.loads))
                     for number, load in enumerate(self.loads)]
            try:
                time.sleep(BEFORE_S)
                yield
                time.sleep(AFTER_S)
                if "--trigger" in MODES[self.mode]:
                    self.await_snapshot()
            finally:
                over.set()
            for task in tasks:
                task.result()

    def await_snapshot(self):
        for _ in range(300):
            if snapshots := sorted(self.folder.glob("trace.[0-9]*.kutap")):
                self.trace = snapshots[0]
                return
            time.sleep(0.1)
        raise RuntimeError("the trigger wrote no snapshot")
