# SPDX-License-Identifier: MIT
"""`kutap top` on a live machine, and the flight recorder's latency metrics and reports."""

import json
import re
import subprocess

import pytest
from flight import fly, snapshot_numbers

from tests.incidents.lasting import INCIDENTS, LENGTH_S
from tests.incidents.prepare import prepare
from tests.terminal import KEEP_TMUX_IN_MEMORY
from tools.guest import CHECKOUT

pytestmark = pytest.mark.slow

# A server with a quote, a backslash, a line break and a byte that is not UTF-8 in its names. It
# spins for 300 ms on "slow", while another client's request lies unread.
SERVER = r"""
cat >$d/server.py <<'END'
import os, select, socket, sys, time
NAME = b'a"b\\c\n\xff}'
listener = socket.socket(socket.AF_UNIX)
listener.bind(os.fsencode(sys.argv[1]) + b"/" + NAME)
listener.listen()
if not os.fork():
    first, second = (socket.socket(socket.AF_UNIX) for _ in range(2))
    for client in first, second:
        client.connect(listener.getsockname())
    for round in range(3):
        for _ in range(40):
            second.send(b"fast"); second.recv(9); time.sleep(0.01)
        first.send(b"slow"); time.sleep(0.02); second.send(b"fast"); first.recv(9); second.recv(9)
    sys.exit()
open("/proc/self/comm", "wb", 0).write(NAME)
clients = [listener.accept()[0] for _ in range(2)]
while data := (client := select.select(clients, [], [])[0][0]).recv(9):
    end = time.monotonic() + 0.3 * (data == b"slow")
    while time.monotonic() < end:
        pass
    client.send(b"ok")
END
serve() { python3 $d/server.py $d; }
"""


@pytest.fixture(autouse=True)
def needs_python(kernel):
    if kernel.arch != "amd64":
        pytest.skip("the arm64 guests' root has neither Python nor tmux")


def test_the_screen_names_the_culprit_of_a_lasting_incident(boot, share):
    prepare(share, ["postgres"])
    guest = boot(count=True, count_shift=2, memory_mib=2048)
    guest.run(KEEP_TMUX_IN_MEMORY)
    lines = guest.run(f"cd /tmp; modprobe kutap; PYTHONPATH={CHECKOUT} python3 -m "
                      f"tests.incidents.lasting {share} {' '.join(INCIDENTS)}", timeout=1800).stdout
    results = {result["name"]: result for result in map(json.loads, lines.splitlines())}
    for name, result in results.items():
        print(name, *(f"{key}:\n{value}" for key, value in result.items()), sep="\n")
    assert set(results) == set(INCIDENTS)
    for name, result in results.items():
        assert "error" not in result, result["error"]
        assert "!" not in result["before"]
        assert result["seconds"] < (LENGTH_S + 3 if name == "table_lock" else 3)
        assert result["culprit"] in result["explanation"]


def test_it_runs_beside_a_flight_recorder_and_saves_a_snapshot(boot, share, kutap):
    (share / "drive.py").write_text(r"""
from tests.terminal import Terminal
with Terminal("kutap", "top") as terminal:
    terminal.wait_for("SERVICE", period_s=0.5)
    terminal.press("w")
    terminal.wait_for(r"Saved top\.000001\.kutap", period_s=0.5)
    terminal.press("q")
    terminal.wait_for("status 0", period_s=0.5)
""")
    result = fly(boot(), "module", f"""
        fly --snapshot --buffer 8M
        echo 28 >/sys/module/kutap/parameters/memory_cap_mib
        kutap top --once --buffer 8M 2>refusal && exit 1
        PYTHONPATH={CHECKOUT} python3 drive.py
        ask snapshot; land""")
    assert "too large" in (share / "refusal").read_text() and "kutap: warning" not in result.stderr
    info = kutap.json("info", share / "top.000001.kutap")
    assert info["complete"] and info["events"] > 1000 and "stack" not in info["hooks"]
    assert kutap.json("info", share / "trace.000001.kutap")["complete"]


def test_a_reader_that_fell_behind_shows_the_loss_and_goes_on(guest, share, source):
    fly(guest, source, """
        kutap top --source $source --json --buffer 256k -i 200ms >$d/lines & top=$!
        await test -s $d/lines
        kill -STOP $top; timeout 4 stalls load || :; kill -CONT $top
        sleep 1; count=$(wc -l <$d/lines)
        more() { (( $(wc -l <$d/lines) > count + 5 )); }; await more
        kill $top; wait $top || :; cp $d/lines .""")
    lines = [json.loads(line) for line in (share / "lines").read_text().splitlines()]
    assert sum(line["lost_ns"] for line in lines) > 1e9 and lines[-1]["lost_ns"] == 0
    assert all(a["start_ns"] + a["dur_ns"] == b["start_ns"] for a, b in zip(lines, lines[1:]))


def test_promtool_accepts_metrics_with_hostile_names(guest, share):
    fly(guest, "module", SERVER + """
        fly --snapshot --buffer 8M --metrics kutap.prom --latency-metrics --max-series 200
        serve; land""")
    text = (share / "kutap.prom").read_text()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert len(samples) == len(re.findall("^[^#]", text, re.M))
    name = re.escape(r'a\"b\\c\\x0a\\xff}')

    def value(pattern):
        found, = [float(number) for key, number in samples.items() if re.match(pattern, key)]
        return found

    count = value(f'kutap_request_duration_seconds_count{{service="{name} unix:')
    assert 120 <= count <= 126
    assert count - value(f'kutap_request_duration_seconds_bucket{{service="{name}.*le="0.1"') >= 5
    assert value(f'kutap_delay_seconds_total{{victim="{name} .*"running",culprit="{name}"') > 0.2


def test_a_triggered_snapshot_gets_a_report_that_is_evicted_with_it(guest, share):
    (share / "notify").write_text('#!/bin/sh\nls "${1%.kutap}".* >>notified\n')
    (share / "notify").chmod(0o755)
    result = fly(guest, "module", """
        fly --trigger 'syscall:clock_nanosleep>300ms,comm=nap' --cooldown 0 --report html \\
            --buffer 128k --without stack --max-snapshots 1 --on-snapshot ./notify
        cp /bin/sleep $d/nap
        $d/nap 0.4; await test -e trace.000001.html
        $d/nap 0.4; await test -e trace.000002.kutap; land""", timeout=600)
    assert snapshot_numbers(share) == [2] and "no report" not in result.stderr
    report, = share.glob("*.html")
    assert report.name == "trace.000002.html" and report.stat().st_mode & 0o777 == 0o600
    assert "trace.000002.kutap" in report.read_text()
    assert (share / "notified").read_text().count(".html") == 2
