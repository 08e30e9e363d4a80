# SPDX-License-Identifier: MIT
"""kutap export: the tables in SQLite and as CSV, and the queries of docs/sql.md."""

import csv
import io
import os
import re
import sqlite3
import subprocess

import pytest

from tests.cli.test_explain_requests import MS, S, busy_loop
from tests.cli.test_export import SERVICE
from tools.guest import CHECKOUT

TABLES = "threads spans calls waits requests causes resources samples stacks".split()
POD = "/kubepods/pod0a1b2c3d-0000-4000-8000-000000000001/" + "ab" * 32
STALL = "\n".join([*busy_loop().lines, f"end {3 * S}ns\n"]).replace(
    "thread cache 100", "thread cache 100 cgroup=7") + f"""
name cgroup 7 {POD}
stacks period=100ms
file log /var/log/cache
2s 0 syscall_enter fsync 3
+0 0 switch idle io
+1ms 0 wakeup cache +irq
+0 0 switch cache
+0 0 resource log
+0 0 syscall_exit fsync 0
stack spin "x');DROP--" evaluate main
""" + "".join(f"{time}ms 0 stack sample cache spin 100ms\n" for time in range(150, 1100, 100))


@pytest.fixture(scope="module")
def export(kutap, tmp_path_factory):
    def run(trace, *options):
        path = tmp_path_factory.mktemp("tables") / "trace.sqlite"
        kutap("export", trace, "-o", path, *options)
        return path

    return run


@pytest.fixture(scope="module")
def stall(mktrace, export):
    trace = mktrace(STALL)
    return trace, export(trace)


def select(path, statement):
    connection = sqlite3.connect(path)
    try:
        cursor = connection.execute(statement)
        return [column[0] for column in cursor.description], cursor.fetchall()
    finally:
        connection.close()


def rows(path, statement):
    return select(path, statement)[1]


@pytest.mark.parametrize("table", TABLES)
def test_csv_and_sqlite_hold_the_same_documented_table(kutap, stall, table):
    trace, path = stall
    name = "csv" if table == "spans" else f"{table}-csv"
    header, *lines = csv.reader(io.StringIO(
        kutap("export", trace, "--format", name, "-o", "-").stdout), strict=True)
    columns, found = select(path, f"SELECT * FROM {table}")
    assert columns == header and lines
    assert [["" if cell is None else str(cell) for cell in row] for row in found] == lines
    manual = (CHECKOUT / "man/sections/export.roff").read_text()
    shared, own = (re.search(rf"^\.SS {title}\n(.*?)^\.S[SH] ", manual, re.S | re.M)[1]
                   for title in ("Shared columns", table))
    assert set(columns) <= set(re.findall(r"\\fB(\w+)\\fR", shared + own))


def test_a_stall_in_the_tables(stall):
    path = stall[1]
    assert rows(path, "SELECT tid, container, pod FROM threads") == [(100, "ab" * 6, "0a1b2c3d")]
    assert rows(path, """
        SELECT stage, cause, dur_ns, culprit, delay, function FROM causes
        JOIN stacks ON id = stack_id AND depth = 0 WHERE root ORDER BY start_ns LIMIT 2""") == [
        ("none", "running", 999_990_000, "cache", 0, "x');DROP--"),
        ("unread", "running", 900 * MS, "cache", 1, "x');DROP--")]


def test_a_disk_in_the_tables(mktrace, export):
    path = export(mktrace(SERVICE))
    assert rows(path, "SELECT resource, device, waits, wait_ns, request_ns FROM resources "
                      "WHERE resource_kind = 'file'") == [("=log", "sda", 1, 28000, 56000)]
    assert rows(path, "SELECT name, start_ns, dur_ns, cpu_ns, arg, result FROM calls") == [
        ("fsync", 20000, 33000, 4000, 3, 0)]


@pytest.mark.parametrize("name", ["chain_lua_loop", "table_lock"])
def test_a_real_servers_tables_agree_with_the_commands(kutap, export, name):
    trace = CHECKOUT / "tests/incidents/traces" / f"{name}.kutap"
    path = export(trace, "--tables", "requests,causes,calls")
    assert rows(path, "SELECT name FROM sqlite_master WHERE type = 'table'") == [
        ("calls",), ("requests",), ("causes",)]
    keys = ["id", "side", "service", "start_ns", "dur_ns"]
    listed = kutap.json_lines("requests", trace)
    assert rows(path, f"SELECT {', '.join(keys)} FROM requests") == [
        tuple(request[key] for key in keys) for request in listed]
    assert dict(rows(path, "SELECT request_id, sum(dur_ns) FROM causes GROUP BY 1")) == {
        request["id"]: request["dur_ns"] for request in listed
        if request["side"] == "server" and request["dur_ns"]}
    found = kutap.json("explain", trace)["stalls"][0]
    assert rows(path, "SELECT cause, tid, culprit_tid FROM causes WHERE root AND request_id = "
                      f"{found['request']['id']}") == [
        (found["root_cause"]["cause"], found["root_cause"]["thread_tid"], found["culprit"]["tid"])]
    stats = kutap.json("stats", trace, "--by", "syscall")["syscall"]
    assert set(rows(path, "SELECT name, count(*), sum(dur_ns) FROM calls WHERE kind = 'syscall' "
                          "AND NOT start_unseen GROUP BY 1")) >= {
        (row["name"], row["count"], row["total_ns"]) for row in stats}


def test_the_documented_queries_run_as_written(stall, mktrace, export):
    text = (CHECKOUT / "docs/sql.md").read_text().split("## A fleet")[0]
    slowest, tail, victims, code, files, calls = re.findall(r"```sql\n(.*?)```", text, re.S)

    def first(path, query):
        return subprocess.run(["sqlite3", "-bail", "-init", os.devnull, path], input=query,
                              text=True, capture_output=True, check=True).stdout.split("\n")[0]

    path, disk = stall[1], export(mktrace(SERVICE))
    assert first(path, slowest).split("|")[1:] == ["cache :6000", "1000.0", "cache/100 was running"]
    assert first(path, tail) == "cache :6000|running|cache|1000.0"
    assert first(path, victims) == f"cache :6000|running|cache|0a1b2c3d|{'ab' * 6}|1703.1"
    assert first(path, code) == "cache :6000|x');DROP--|/usr/bin/app|2700.0"
    assert first(disk, files) == "=log|sda|1|0.028|0.056"
    assert first(disk, calls) == "api|fsync|1|0.033|0.033"


def test_a_pipe_gets_a_whole_database_and_nothing_is_left_in_tmpdir(kutap, stall, tmp_path):
    done = kutap("export", stall[0], "--format", "sqlite", "-o", "-", text=False,
                 env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.stdout == stall[1].read_bytes()
    assert not list(tmp_path.iterdir())


def test_a_failure_keeps_the_old_file(kutap, stall, tmp_path):
    path = tmp_path / "old.db"
    path.write_text("old")
    done = kutap("export", stall[0], "-o", path, check=False,
                 env={**os.environ, "TMPDIR": str(tmp_path / "missing")})
    assert done.returncode == 1 and "TMPDIR" in done.stderr
    assert path.read_text() == "old"
    done = kutap("export", stall[0], "-o", tmp_path / "a.csv", "--tables", "causes", check=False)
    assert done.returncode == 2 and "causes-csv" in done.stderr
