# SPDX-License-Identifier: MIT
"""Incidents that last, watched by `kutap top` in a terminal. It prints a line of JSON for each."""

import json
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.terminal import Terminal

from .clients import Postgres, Redis
from .servers import Servers
from .stage import IN_GUEST, Stage, Task, read_mapped_files
from .stalls import LUA_LOOP, SELECT, backends

LENGTH_S = 4  # under Redis's limit of 5 s, after which it answers BUSY


class WatchedStage(Stage):
    @contextmanager
    def recording(self, *options):
        read_mapped_files(os.getpid())
        with Terminal(*self.kutap, "top", *options, cwd=self.folder) as self.terminal:
            self.terminal.wait_for("SERVICE", period_s=0.5)
            read_mapped_files(int(self.terminal.tmux("display-message", "-p", "#{pid}")))
            yield

    def watch(self, incident, culprit, timeout_s=LENGTH_S):
        """Time how long it takes until the first row of delays names that process."""
        with self.under_load():
            self.truth["before"] = self.terminal.screen()
            start = time.monotonic()
            task = Task(incident)
            self.truth["screen"] = self.terminal.wait_for(
                rf"VICTIM.*\n.!.* \S+/{culprit}\b", timeout_s, period_s=0.2)
            self.truth.update(seconds=time.monotonic() - start,
                              culprit=Path(f"/proc/{culprit}/comm").read_text().strip())
            self.terminal.press("Space", "Tab", "Enter")
            self.truth["explanation"] = self.terminal.wait_for("q back", period_s=0.2)
            task.result()


def lua_loop(stage):
    redis = stage.servers.redis()
    read_mapped_files(redis.pid)
    stage.load(Redis, redis, "GET", "price")
    client = stage.client(Redis, redis)
    client("EVAL", LUA_LOOP, 0, 0.01)
    stage.watch(lambda: client("EVAL", LUA_LOOP, 0, LENGTH_S), redis.pid)


def shared_quota(stage):
    def spin():
        end = time.monotonic() + LENGTH_S
        while time.monotonic() < end:
            pass

    redis = stage.servers.redis()
    read_mapped_files(redis.pid)
    stage.load(Redis, redis, "GET", "price")
    sidecar, act = stage.process("sidecar", spin)
    (stage.cgroup("pod", redis.pid, sidecar) / "cpu.max").write_text("50000 500000")
    stage.watch(act, sidecar)


def stopped(stage):
    def stop():
        os.kill(redis.pid, signal.SIGSTOP)
        time.sleep(LENGTH_S)
        os.kill(redis.pid, signal.SIGCONT)

    redis = stage.servers.redis()
    read_mapped_files(redis.pid)
    stage.load(Redis, redis, "GET", "price")
    stage.watch(stop, redis.pid)


def table_lock(stage):
    """Nothing shows who holds the lock until it wakes a waiter."""
    def hold(length_s=LENGTH_S):
        for statement in ("BEGIN", "LOCK TABLE pgbench_accounts", f"SELECT pg_sleep({length_s})",
                          "COMMIT"):
            holder(statement)

    postgres = stage.servers.postgres()
    stage.load(Postgres, postgres, SELECT)
    holder = stage.client(Postgres, postgres)
    hold(0.01)
    pid, = backends(holder)
    read_mapped_files(pid)
    stage.watch(hold, pid, LENGTH_S + 3)


INCIDENTS = {play.__name__: play for play in (lua_loop, shared_quota, stopped, table_lock)}


def main(prepared, *names):
    assert IN_GUEST, "these record the machine, and change its cgroups"
    Path("/proc/self/comm").write_text("clients")
    for name in names:
        with Servers(Path(prepared)) as servers, WatchedStage(servers, "plain", "kutap") as stage:
            try:
                INCIDENTS[name](stage)
            except AssertionError as error:
                stage.truth["error"] = str(error)
        print(json.dumps({"name": name, **stage.truth}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
