# SPDX-License-Identifier: MIT
"""Several hosts' exports in a real ClickHouse, with the statements of docs/sql.md."""

import re
import socket
import subprocess
import time

import pytest

from tests.cli.test_explain_requests import MS, US, Machine
from tools.guest import CHECKOUT
from tools.guest.archive import open_archive
from tools.guest.host import cached, call

START_TIMEOUT_S = 120

CONFIG = """\
<yandex>
  <logger><console>1</console><level>warning</level></logger>
  <listen_host>127.0.0.1</listen_host>
  <tcp_port>{port}</tcp_port>
  <path>{folder}/data/</path>
  <mark_cache_size>5368709120</mark_cache_size>
  <users_config>config.xml</users_config>
  <users><default>
    <password/><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </default></users>
  <profiles><default/></profiles>
  <quotas><default/></quotas>
</yandex>
"""

WEB = """
fact host web1
thread web 100 "name==web,\\"1\\""
0      0 run web
10us   0 rpc begin 18000000000000000000 Checkout
20us   0 syscall_enter recvfrom 3
30us   0 switch idle sleeping
890us  0 softirq_enter 3
900us  0 wakeup web
905us  0 softirq_exit 3
910us  0 switch web runnable
920us  0 syscall_exit recvfrom -11
930us  0 rpc end 18000000000000000000
end 1ms
"""

DATABASE = """
fact host db1
header later=100us
thread db 200
0      0 run db
10us   0 rpc begin 18000000000000000000 Commit
20us   0 syscall_enter fsync 3
30us   0 switch idle io
530us  0 wakeup db
730us  0 switch db runnable
740us  0 syscall_exit fsync 0
750us  0 rpc end 18000000000000000000
end 1ms
"""


def unpack(root):
    """Installing the server would start it as a service, so it is only unpacked."""
    with open_archive(["bookworm", "bookworm-security"], "amd64") as archive:
        archive.unpack(["clickhouse-server", "clickhouse-client"], root)


@pytest.fixture
def query(tmp_path):
    # The programs must match the libraries that are installed.
    version = call("dpkg-query", "-W", "-f", "${Version}", "clickhouse-common")
    root = cached(f"clickhouse-{version}", unpack)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "config.xml").write_text(CONFIG.format(port=port, folder=tmp_path))

    def run(statement, data="", check=True):
        return subprocess.run(
            [root / "usr/bin/clickhouse-client", "--host", "127.0.0.1", "--port", str(port),
             "--query", statement], input=data, stdout=subprocess.PIPE, text=True, check=check,
            cwd=tmp_path).stdout

    server = subprocess.Popen([root / "usr/sbin/clickhouse-server", "--config-file",
                               tmp_path / "config.xml"], cwd=tmp_path)
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while run("SELECT 1", check=False) != "1\n":
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        yield run
    finally:
        server.kill()
        server.wait()


def documented_statements():
    text = (CHECKOUT / "docs/sql.md").read_text().split("## A fleet")[1]
    return re.findall(r"```sql\n(.*?)```", text, re.S)


def web_server(host, starved=()):
    """A hundred requests of 1 ms. In those that are listed, a backup takes the CPU for 50 ms."""
    machine = Machine(nginx=100)
    machine.lines += [f"fact host {host}", "name cgroup 5 /system.slice/backup.service",
                      "thread backup 200 cgroup=5"]
    machine.accepted("a", 8080, 50001)
    for i in range(100):
        time = (1 + i * 60) * MS
        machine.ask(time, "nginx", "a")
        if i in starved:
            machine.at(time + 100 * US, "nginx", "switch backup runnable")
            time += 50 * MS
            machine.at(time + 100 * US, "nginx", "switch nginx sleeping")
        machine.write(time + MS, "nginx", "a")
    return "\n".join([*machine.lines, "end 7s\n"])


@pytest.mark.slow
def test_the_documented_query_finds_the_host_and_cause_of_a_p99(kutap, mktrace, query):
    table, tail = documented_statements()[:2]
    query(table)
    for script in web_server("web1"), web_server("web2", range(40, 45)), web_server("web3"):
        rows = kutap("export", mktrace(script), "--format", "causes-csv", "-o", "-").stdout
        query("INSERT INTO causes FORMAT CSVWithNames", rows)
    columns = [line.split()[0] for line in query("DESCRIBE causes").splitlines()]
    assert columns == rows.split("\n")[0].split(",")
    assert [line.split("\t") for line in query(tail).splitlines()] == [
        ["web2", "cpu_wait", "backup", "backup.service", "5", "250"],
        ["web2", "running", "nginx", "", "5", "5"]]


@pytest.mark.slow
def test_the_documented_query_follows_a_request_across_hosts(kutap, mktrace, query):
    table, slowest = documented_statements()[2:]
    query(table)
    for script in WEB, DATABASE:
        rows = kutap("export", mktrace(script), "--format", "csv", "-o", "-").stdout
        query("INSERT INTO spans FORMAT CSVWithNames", rows)
    columns = [line.split()[0] for line in query("DESCRIBE spans").splitlines()]
    assert columns == rows.split("\n")[0].split(",")
    assert [line.split() for line in query(slowest).splitlines()] == [
        "18000000000000000000 web1 920000 40000 10000 0 870000".split(),
        "18000000000000000000 db1 740000 40000 200000 500000 0".split()]
    assert query("SELECT DISTINCT thread FROM spans WHERE tid = 100 FORMAT TSVRaw") == (
        "'=web,\"1\"\n")
