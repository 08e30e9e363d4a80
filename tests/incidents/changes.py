# SPDX-License-Identifier: MIT
"""Records Redis or PostgreSQL as it usually is, or after one lasting change, for `kutap diff`.

Each name starts a new server, and gives SERVER-CHANGE-SEED.kutap for each of its seeds. A seed
chooses the length, the rate and the number of connections, so no two recordings are alike.
"""

import argparse
import random
import shutil
import subprocess
import time
from pathlib import Path

from .clients import Postgres, Redis
from .servers import Servers
from .stage import IN_GUEST, Stage, Task, read_mapped_files, shell

CHANGES = ("healthy", "quota", "disk", "neighbour", "query")
DISK_MS, SLOW_DISK_MS = 1, 4
ROWS = 4000
WRITES = 0.2  # the share of requests that wait for the disk
QUOTA_PERIOD_US = 100_000


class RedisShop:
    protocol = Redis

    def __init__(self, servers, disk):
        self.server = servers.redis("--dir", disk, "--appendonly", "yes", "--appendfsync", "always")

    def fill(self, client, is_query_slow):
        """The query is slow once its set has grown."""
        client("SADD", "tags", *(f"tag{n}" for n in range(ROWS if is_query_slow else 20)))

    def request(self, chance):
        if chance.random() < WRITES:
            return "INCR", "visits"
        return chance.choice([("GET", "visits"), ("SINTERCARD", 2, "tags", "tags")])


class PostgresShop:
    protocol = Postgres

    def __init__(self, servers, disk):
        self.server = servers.postgres(wal=disk / "pg_wal")

    def fill(self, client, is_query_slow):
        """The query is slow once its index is gone."""
        client(f"CREATE TABLE items AS SELECT id, id AS price FROM generate_series(1, {ROWS}) id")
        if not is_query_slow:
            client("CREATE INDEX ON items (id)")
        client("ANALYZE items")

    def request(self, chance):
        if chance.random() < WRITES:
            return "INSERT INTO orders VALUES (1)",
        return f"SELECT price FROM items WHERE id = {chance.randint(1, ROWS)}",


SHOPS = {"redis": RedisShop, "postgres": PostgresShop}


def used_us(cgroup):
    return int((cgroup / "cpu.stat").read_text().split()[1])


def repeat(shop, client, chance, pause_s, until):
    while time.monotonic() < until:
        client(*shop.request(chance))
        time.sleep(chance.expovariate(1 / pause_s))


def start(stage, name, change):
    disk = stage.disk(request_ms=SLOW_DISK_MS if change == "disk" else DISK_MS, depth=64)
    shop = SHOPS[name](stage.enter_context(Servers(stage.servers.prepared)), disk)
    shop.fill(stage.client(shop.protocol, shop.server), change == "query")
    shell(f"sync -f {disk}")
    return shop


def play(stage, shop, change, chance):
    length_s, rate = chance.uniform(2, 6), chance.uniform(60, 120)
    clients = [stage.client(shop.protocol, shop.server) for _ in range(chance.randint(2, 5))]
    for client in clients * 10:
        client(*shop.request(chance))
    pids = shop.server.pid, *shop.server.children
    for pid in pids:
        read_mapped_files(pid)

    if change == "quota":
        cgroup = stage.cgroup("shop", *pids)
        for _ in range(50):
            clients[0](*shop.request(chance))
        wanted_us = used_us(cgroup) / 50 * rate * QUOTA_PERIOD_US / 1e6
        (cgroup / "cpu.max").write_text(f"{max(1000, int(wanted_us * 0.8))} {QUOTA_PERIOD_US}")
    if change == "neighbour":
        # With a weight, since autogroup shields each PostgreSQL backend from ordinary processes.
        neighbour = stage.enter_context(subprocess.Popen(["md5sum", "/dev/zero"]))
        stage.callback(neighbour.kill)
        read_mapped_files(neighbour.pid)
        (stage.cgroup("batch", neighbour.pid) / "cpu.weight").write_text("400")

    with stage.recording():
        until = time.monotonic() + length_s
        for task in [Task(repeat, shop, client, random.Random(chance.random()),
                          len(clients) / rate, until) for client in clients]:
            task.result()


def record(name, change, seeds, folder):
    with Servers(folder) as servers, Stage(servers, "plain", "kutap") as setup:
        shop = start(setup, name, change)
        for seed in seeds:
            with Stage(servers, "plain", "kutap") as stage:
                play(stage, shop, change, random.Random(f"{name}-{change}-{seed}"))
            shutil.copyfile(stage.trace, folder / f"{name}-{change}-{seed}.kutap")


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.incidents.changes", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results; holds prepare()'s files")
    parser.add_argument("names", nargs="+", metavar="SERVER-CHANGE-SEED[,SEED]...",
                        help=f"SERVER is {' or '.join(SHOPS)}; CHANGE one of {', '.join(CHANGES)}")
    arguments = parser.parse_args()
    if not IN_GUEST:
        parser.error("this changes cgroups and loads modules, so it runs only in a guest")
    Path("/proc/self/comm").write_text("clients")
    for words in arguments.names:
        name, change, seeds = words.split("-")
        if name not in SHOPS or change not in CHANGES:
            parser.error(f"there is no scenario {words}")
        record(name, change, seeds.split(","), arguments.folder.resolve())


if __name__ == "__main__":
    main()
