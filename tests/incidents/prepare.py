# SPDX-License-Identifier: MIT
"""What is too slow to make in an emulated guest, and so is made once on the host."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tools.guest.host import cached, call

from .servers import APPS, JDK, NOBODY, POSTGRES

# The tables that `pgbench -S` needs at scale 1. In single-user mode a line is a statement.
SCHEMA = """\
CREATE TABLE pgbench_branches AS SELECT 1 AS bid, 0 AS bbalance
CREATE TABLE pgbench_accounts AS SELECT aid, 0 AS abalance FROM generate_series(1, 100000) aid
ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid)
CREATE TABLE orders (id int)
VACUUM FREEZE ANALYZE
CHECKPOINT
"""


def _database(folder: Path) -> None:
    # PostgreSQL refuses to run as root, and another user may not be able to reach the cache.
    user = NOBODY if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as scratch:
        def run(*argv: str | Path, text: str = "") -> None:
            subprocess.run(argv, input=text, text=True, cwd=scratch, check=True, user=user,
                           group=user, stdout=subprocess.DEVNULL)

        if user:
            os.chown(scratch, user, user)
        run(POSTGRES / "initdb", "--no-sync", "--no-locale", "--auth=trust", "--wal-segsize=1",
            "--username=postgres", "data")
        run(POSTGRES / "postgres", "--single", "-F", "-D", "data", "-c", "exit_on_error=on",
            "-c", "log_checkpoints=off", "-c", "min_wal_size=2MB", "-c", "max_wal_size=4MB",
            "postgres", text=SCHEMA)
        # Without the two template databases, which are most of the files.
        call("tar", "-C", scratch, "-cf", folder / "postgres.tar", f"--owner=:{NOBODY}",
             f"--group=:{NOBODY}", "--numeric-owner", "--exclude=data/base/[14]", "data")


def _certificate(folder: Path) -> None:
    call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-days", "36500", "-subj", "/CN=localhost", "-keyout", folder / "key.pem",
         "-out", folder / "certificate.pem")


def _classes(folder: Path) -> None:
    call(JDK / "javac", "-d", folder, APPS / "Shop.java")


def _go_program(folder: Path) -> None:
    call("env", "CGO_ENABLED=0", "go", "build", "-o", folder / "shop", APPS / "shop.go")


# For each server: how its files are made, and the programs and sources that they depend on.
RECIPES: dict[str, tuple[Callable[[Path], None], list[Path]]] = {
    "postgres": (_database, [POSTGRES / "pg_config"]),
    "nginx": (_certificate, []),
    "java": (_classes, [APPS / "Shop.java"]),
    "go": (_go_program, [APPS / "shop.go"]),
}


def prepare(folder: Path, servers: Iterable[str]) -> None:
    """Put what these servers need into `folder`, which a guest gives to Servers."""
    for name in RECIPES.keys() & servers:
        make, inputs = RECIPES[name]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in [Path(__file__), *inputs]))
        for path in cached(f"server-{name}-{digest.hexdigest()[:8]}", make).glob("[!.]*"):
            shutil.copy(path, folder)
