# SPDX-License-Identifier: MIT
"""Incidents whose requests queue at some remove from the culprit. The truth is as in stalls.py."""

import fcntl
import os
import time

from .clients import Http, Mysql, Postgres
from .servers import Servers
from .stage import Task, read_mapped_files, scenario
from .stalls import SELECT, backends, blame


@scenario("stall", "mariadb", causes=("timer",))
def metadata_lock(stage, mariadb):
    """Readers queue behind an ALTER TABLE, which waits for a long report."""
    reporter, migration = stage.client(Mysql, mariadb), stage.client(Mysql, mariadb)
    migration("CREATE DATABASE shop")
    migration("CREATE TABLE shop.prices (id int PRIMARY KEY) SELECT 1 AS id")
    reader, *_ = stage.load(Mysql, mariadb, "SELECT id FROM shop.prices")
    tid = int(reporter("SELECT tid FROM information_schema.processlist WHERE id = connection_id()"))

    def migrate_during_report(length_s):
        report = Task(reporter, f"SELECT sleep({length_s}) FROM shop.prices")
        time.sleep(0.1)
        migration(f"ALTER TABLE shop.prices COMMENT '{length_s}'")
        report.result()

    migrate_during_report(0.2)
    reader("SELECT id FROM shop.prices")
    stage.truth.update(culprit=blame(mariadb.pid, reporter, [tid]), victims=[mariadb.pid])
    with stage.under_load():
        migrate_during_report(1.5)


@scenario("stall", "php", "nginx", causes=("timer",))
def session_lock(stage, php, nginx):
    """One worker holds a session's file, the other waits for it, and the rest is not accepted."""
    stage.load(Http, nginx, "/shop.php")
    holder = stage.client(Http, nginx)
    holder("/shop.php?10")
    with stage.under_load():
        pid = int(holder("/shop.php?1200"))
    stage.truth.update(culprit=blame(pid), hops=2, mentions=["nginx"])


@scenario("stall", "redis", "go", causes=("timer",), modes=("two_cpus",))
def go_mutex(stage, redis, go):
    """A goroutine holds a mutex while it waits for Redis. No thread waits for either."""
    stage.load(Http, go, "/hello")
    holder = stage.client(Http, go)
    holder("/refresh?0.01")
    stage.truth.update(culprit=blame(redis.pid), hops=2)
    with stage.under_load():
        holder("/refresh?1.2")


@scenario("stall", "postgres", "pgbouncer", causes=("timer",))
def full_pool(stage, postgres, pgbouncer):
    """Two reports take both of the pool's connections."""
    stage.load(Postgres, pgbouncer, SELECT)
    reporters = [stage.client(Postgres, pgbouncer) for _ in range(2)]

    def report(length_s):
        tasks = [Task(client, f"SELECT pg_backend_pid() FROM pg_sleep({length_s}), ({SELECT}) a")
                 for client in reporters]
        return [int(task.result()) for task in tasks]

    backends(*reporters)
    report(0.3)
    with stage.under_load():
        pids = report(1.2)
    stage.truth.update(culprit={"comm": "postgres", "tids": pids}, hops=2, mentions=["pgbouncer"])


@scenario("stall", causes=("timer",))
def log_pipe(stage):
    """The access log is a pipe, and its reader pauses. nginx logs after it has replied."""
    def ship():
        while b"/small?last" not in (lines := os.read(pipe, 1 << 16)):
            if b"/small?pause" in lines:
                time.sleep(1.5)

    os.mkfifo(stage.folder / "access.log")
    pipe = os.open(stage.folder / "access.log", os.O_RDWR)
    stage.callback(os.close, pipe)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    shipper, start = stage.process("shipper", ship)
    shipping = Task(start)
    nginx = stage.enter_context(Servers(stage.servers.prepared)).nginx(
        access_log=stage.folder / "access.log")
    read_mapped_files(nginx.pid)
    client = stage.client(Http, nginx)
    stage.callback(shipping.result)
    stage.callback(client, "/small?last")
    stage.load(Http, nginx, "/small?" + "x" * 1000)
    stage.truth.update(culprit=blame(shipper), victims=nginx.children)
    with stage.under_load():
        client("/small?pause")
        time.sleep(1.5)
