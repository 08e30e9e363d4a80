# SPDX-License-Identifier: MIT
"""Incidents: each stalls a server's clients for about a second, and says who is to blame.

Each is first rehearsed in small, so that the recording holds no cold start. Its truth may have:
  culprit   pid, comm, the tids of which it is one, and the peer that it was serving; or None
  victims   pids that must be among the victims
  resource  what the root cause's resource must hold; and device, which it must name either way
  code      a regular expression that a function in the root cause's stack must match
  mentions  regular expressions that the finding's text must match
"""

import os
import signal
import subprocess
import time
from pathlib import Path

from .clients import Http, Postgres, Redis
from .servers import JDK, Servers
from .stage import EVERY_SCENARIO, Task, read_mapped_files, scenario, shell

IN_CONTAINERS = ("container", "own_pids")
EVERY_WAY = ("two_cpus", "tracefs", "snapshot", "light_snapshot")
SELECT = "SELECT abalance FROM pgbench_accounts WHERE aid = 1"
UPDATE = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = 1"
LUA_LOOP = """
local function now() local time = redis.call('TIME') return time[1] + time[2] / 1e6 end
local stop = now() + ARGV[1]
while now() < stop do for i = 1, 10000 do end end
"""


def blame(pid, client=None, tids=None):
    """`client` is the one that it was serving."""
    culprit = {"pid": pid, "tids": tids or [pid]}
    if not tids:
        culprit["comm"] = Path(f"/proc/{pid}/comm").read_text().strip()
    return {**culprit, "peer": client.name} if client else culprit


def backends(*clients):
    return [int(client("SELECT pg_backend_pid()")) for client in clients]


def seconds(client, *request):
    start = time.monotonic()
    client(*request)
    return time.monotonic() - start


def hold_in_transaction(stage, postgres, load, lock, hold):
    victims = backends(*stage.load(Postgres, postgres, load))
    holder = stage.client(Postgres, postgres)

    def transaction(length_s):
        holder("BEGIN")
        holder(lock)
        hold(holder, length_s)
        holder("COMMIT")

    transaction(0.01)
    stage.truth.update(culprit=blame(*backends(holder), holder), victims=victims)
    with stage.under_load():
        # Longer than deadlock_timeout, whose signal splits each victim's wait in two.
        transaction(1.5)


@scenario("stall", "postgres", causes=("timer",), modes=(*EVERY_WAY, "light_fallback"))
def table_lock(stage, postgres):
    stage.truth["code"] = "^pg_sleep$"
    hold_in_transaction(stage, postgres, SELECT, "LOCK TABLE pgbench_accounts",
                        lambda holder, length_s: holder(f"SELECT pg_sleep({length_s})"))


@scenario("stall", "postgres", causes=("network",))
def idle_in_transaction(stage, postgres):
    hold_in_transaction(stage, postgres, UPDATE, UPDATE, lambda _, length_s: time.sleep(length_s))


@scenario("stall", causes=("disk",))
def slow_wal(stage):
    """Reads need no disk. Of two commits, the second waits for the first and then for its own."""
    disk = stage.disk(request_ms=600, depth=64)
    postgres = stage.enter_context(Servers(stage.servers.prepared)).postgres(wal=disk / "pg_wal")
    stage.load(Postgres, postgres, SELECT)
    first, second = stage.client(Postgres, postgres), stage.client(Postgres, postgres)
    insert = "INSERT INTO orders VALUES (1)"
    first(insert)
    second(insert)
    wal = first("SELECT pg_walfile_name(pg_current_wal_lsn())")
    shell(f"sync -f {disk}")
    for pid in backends(first):
        read_mapped_files(pid)
    stage.truth.update(culprit=None, victims=backends(first, second), device="nullb0",
                       resource={"kind": "file", "name": f"{disk}/pg_wal/{wal}"})
    with stage.under_load():
        commit = Task(first, insert)
        time.sleep(0.1)
        second(insert)
        commit.result()


@scenario("stall", causes=("disk",))
def full_disk_queue(stage):
    disk = stage.disk(request_ms=2, depth=1)
    # First come, first served. The scheduler limits writes by the value before the last one.
    shell("""modprobe -q mq-deadline || :; cd /sys/block/nullb0/queue
             echo mq-deadline >scheduler; echo 2 >nomerges
             echo 0 >iosched/write_expire; echo 1 >iosched/fifo_batch
             echo 1023 >nr_requests; echo 1024 >nr_requests""")
    redis = stage.enter_context(Servers(stage.servers.prepared)).redis(
        "--dir", disk, "--appendonly", "yes", "--appendfsync", "always")
    stage.load(Redis, redis, "INCR", "visits")

    gate = stage.folder / "gate"
    os.mkfifo(gate)
    job = ["fio", "--name=backup", "--thread", f"--filename={disk}/backup", "--size=2M",
           "--rw=write", "--bs=4k", "--direct=1", "--ioengine=libaio", "--iodepth=512",
           "--output=/dev/null"]
    subprocess.run(job, check=True)
    shell(f"sync -f {disk}")
    fio = stage.enter_context(subprocess.Popen([*job, f"--exec_prerun=read line <{gate}"],
                                               cwd=stage.folder))
    with open(gate, "w") as go:
        for pid in fio.pid, redis.pid:
            read_mapped_files(pid)
        tids = [int(tid) for tid in os.listdir(f"/proc/{fio.pid}/task")]
        stage.truth.update(culprit={**blame(fio.pid), "tids": tids}, victims=[redis.pid],
                           device="nullb0")
        with stage.under_load():
            print(file=go, flush=True)
            fio.wait()


def slow_command(stage, redis, rehearsal, command):
    client = stage.client(Redis, redis)
    client(*rehearsal)
    stage.truth.update(culprit=blame(redis.pid, client))
    with stage.under_load():
        client(*command)


@scenario("stall", "redis", causes=("running",), modes=EVERY_WAY + IN_CONTAINERS,
          quick=EVERY_SCENARIO)
def lua_loop(stage, redis):
    stage.load(Redis, redis, "GET", "price")
    slow_command(stage, redis, ("EVAL", LUA_LOOP, 0, 0.01), ("EVAL", LUA_LOOP, 0, 1))


@scenario("stall", "redis", causes=("running",))
def keys(stage, redis):
    client, *_ = stage.load(Redis, redis, "GET", "price")
    stage.callback(client, "FLUSHALL")
    # Long names are slow to match. Redis cuts them at 127 bytes, which must hold the number too.
    search, prefix, sample = ("KEYS", "*missing*"), "session:" * 14, 5000
    client("DEBUG", "POPULATE", sample, prefix)
    assert client("DBSIZE") == sample
    sample_s = min(seconds(client, *search) for _ in range(5))
    client("DEBUG", "POPULATE", int(sample / sample_s), prefix)
    stage.truth["code"] = "^keysCommand$"
    slow_command(stage, redis, search, search)


@scenario("stall", "redis", causes=("timer",), quick=("plain",))
def debug_sleep(stage, redis):
    stage.load(Redis, redis, "GET", "price")
    slow_command(stage, redis, ("DEBUG", "SLEEP", 0.01), ("DEBUG", "SLEEP", 1))


@scenario("stall", "redis", causes=("running",), shift=5)
def fork(stage, redis):
    """On a slower CPU than the others, so that a heap that a guest can hold takes long enough."""
    client, *_ = stage.load(Redis, redis, "GET", "price")
    saver = stage.client(Redis, redis)
    saver("BGSAVE")
    for key in range(2):
        client("SETRANGE", key, 300 << 20, "x")
    stage.truth.update(culprit=blame(redis.pid, saver), mentions=["clone|fork"])
    with stage.under_load():
        saver("BGSAVE")
    stage.callback(client, "FLUSHALL")


@scenario("stall", "redis", causes=("throttled",), modes=IN_CONTAINERS, quick=("plain",))
def shared_quota(stage, redis):
    def spin_until_throttled():
        last = time.monotonic()
        while (now := time.monotonic()) < last + 0.8:
            last = now

    stage.load(Redis, redis, "GET", "price")
    sidecar, spin = stage.process("sidecar", spin_until_throttled)
    (stage.cgroup("pod", redis.pid, sidecar) / "cpu.max").write_text("100000 1000000")
    stage.truth.update(culprit={"pid": sidecar, "tids": [sidecar], "comm": "sidecar"},
                       victims=[redis.pid],
                       resource={"kind": "cgroup", "name": "/pod", "limit": "cpu.max"})
    with stage.under_load():
        spin()


@scenario("stall", "redis", causes=("memory",))
def memory_high(stage, redis):
    """Each batch of pages costs a longer sleep, until the limit is lifted."""
    client, *_ = stage.load(Redis, redis, "GET", "price")
    stage.callback(client, "FLUSHALL")
    writer = stage.client(Redis, redis)
    cgroup = stage.cgroup("cache", redis.pid)
    writer("SETRANGE", "old", 32 << 20, "x")
    (cgroup / "memory.high").write_text(str(int((cgroup / "memory.current").read_text())
                                            + (1 << 20)))
    stage.truth.update(culprit=None, victims=[redis.pid], code="mem_cgroup_handle_over_high",
                       resource={"kind": "cgroup", "name": "/cache", "limit": "memory.high"})
    with stage.under_load():
        growth = Task(writer, "SETRANGE", "new", 10 << 20, "x")
        time.sleep(1)
        (cgroup / "memory.high").write_text("max")
        growth.result()


CHAIN = ("redis", "node", "nginx")


def load_chain(stage, nginx):
    stage.truth.update(mentions=["nginx", "node"], hops=len(CHAIN))
    return stage.load(Http, nginx, "/app/visit")


@scenario("stall", *CHAIN, causes=("running",),
          modes=(*EVERY_WAY, "light_two_cpus", "light_fallback"))
def chain_lua_loop(stage, redis, node, nginx):
    load_chain(stage, nginx)
    slow_command(stage, redis, ("EVAL", LUA_LOOP, 0, 0.01), ("EVAL", LUA_LOOP, 0, 1))


@scenario("stall", *CHAIN, causes=("running",))
def chain_blocked_loop(stage, redis, node, nginx):
    load_chain(stage, nginx)
    client = stage.client(Http, nginx)
    client("/app/spin/300")
    stage.truth.update(culprit=blame(node.pid), code=r"\bspin\b")
    with stage.under_load():
        client("/app/spin/1000")


@scenario("stall", *CHAIN, causes=("stopped",))
def chain_stopped(stage, redis, node, nginx):
    def stop_for_a_second():
        os.kill(redis.pid, signal.SIGSTOP)
        time.sleep(1)
        os.kill(redis.pid, signal.SIGCONT)

    load_chain(stage, nginx)
    _, stop = stage.process("freezer", stop_for_a_second)
    stage.truth.update(culprit=blame(redis.pid))
    stage.truth["mentions"].append("freezer")
    with stage.under_load():
        stop()


def hold_java_lock(stage, java, route):
    client, *_ = stage.load(Http, java, f"/{route}/0")
    holder = stage.client(Http, java)
    rehearsal = Task(holder, f"/{route}/200")
    time.sleep(0.1)
    client(f"/{route}/0")
    rehearsal.result()
    with stage.under_load():
        tid = int(holder(f"/{route}/1000"))
    stage.truth.update(culprit=blame(java.pid, holder, [tid]), victims=[java.pid])


@scenario("stall", "java", causes=("timer",), modes=("two_cpus",))
def java_synchronized(stage, java):
    hold_java_lock(stage, java, "synchronized")


@scenario("stall", "java", causes=("timer",))
def java_reentrant_lock(stage, java):
    shell(f"{JDK}/jcmd {java.pid} Compiler.perfmap >/dev/null")
    stage.truth["code"] = r"Shop\.(sleep|answer|serve)"
    hold_java_lock(stage, java, "reentrant")


@scenario("stall", "java", causes=("running",))
def java_full_collection(stage, java):
    stage.load(Http, java, "/reentrant/0")
    client, sample = stage.client(Http, java), 100_000
    empty_s = seconds(client, "/collect/0")
    client(f"/fill/{sample}")
    each_s = (seconds(client, "/collect/0") - empty_s) / sample
    client(f"/fill/{int((1 - empty_s) / each_s)}")
    with stage.under_load():
        client("/collect/0")
    stage.truth.update(culprit=blame(java.pid, tids=[
        tid for tid, name in java.threads.items() if name.startswith(("GC Thread", "VM Thread"))]))


@scenario("stall", "python", causes=("running",), modes=("two_cpus",))
def python_regex(stage, python):
    stage.load(Http, python, "/hello")
    client, sample = stage.client(Http, python), 600
    client("/trim/1")
    spaces = int(sample / seconds(client, f"/trim/{sample}") ** 0.5)
    with stage.under_load():
        tid = int(client(f"/trim/{spaces}"))
    stage.truth.update(culprit=blame(python.pid, client, [tid]), victims=[python.pid])
