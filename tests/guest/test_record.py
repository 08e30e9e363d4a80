# SPDX-License-Identifier: MIT
"""How `kutap record` starts and ends, and what it refuses."""

import json
import stat

import pytest
from flight import fly, labels
from traces import BACKGROUND, count_calls, cpu_spans, numbers, total_ns

MS = 1_000_000
RECORD = "kutap record --source module"


def refusal(guest, script, status=1, **options):
    result = guest.run(script, check=False, **options)
    assert result.status == status and result.stderr.count("kutap: ") == 1, result.stderr
    return result.stderr


def test_it_loads_the_module_and_passes_the_commands_status_on(guest, lacked, share, kutap):
    result = guest.run(f"""
        modprobe -r kutap
        {RECORD} --json -o t.kutap -- sh -c 'echo hello; exit 7' || echo $? >status
        modprobe -r kutap""")
    summary, info = json.loads(result.stdout), kutap.json("info", share / "t.kutap")
    assert (share / "status").read_text() == "7\n" and "hello" in result.stderr
    for key in ("source", "cpus", "events", "lost_events", "file_bytes"):
        assert summary[key] == info[key]
    assert (info["kernel"], info["missing_hooks"]) == (guest.kernel.release, lacked)
    assert "hook" not in result.stderr
    assert stat.S_IMODE((share / "t.kutap").stat().st_mode) == 0o600


@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_a_signal_ends_it_cleanly(guest, share, kutap, signal):
    guest.run(f"""
        set -m; {RECORD} -o t.kutap 2>log &
        until grep -q Ctrl-C log; do sleep 0.05; done
        kill -{signal} $!; wait $!""")
    assert kutap.json("info", share / "t.kutap")["complete"]
    assert "events" in (share / "log").read_text()


def test_a_duration_ends_it_and_its_command(counting_guest, share, kutap):
    counting_guest.run(f"sleep 0; {RECORD} -z -d 2s -o /tmp/t.kutap -- sleep 100; "
                       "mv /tmp/t.kutap .; ! pgrep -x sleep")
    info = kutap.json("info", share / "t.kutap")
    assert info["complete"] and info["duration_ns"] == pytest.approx(2000 * MS, rel=0.05)


def test_under_sudo_the_file_is_the_users(guest):
    owner = guest.run(f"SUDO_UID=1234 SUDO_GID=99 {RECORD} -o /tmp/t.kutap -- true; "
                      "stat -c %u:%g /tmp/t.kutap; rm /tmp/t.kutap").stdout
    assert owner == "1234:99\n"


@pytest.mark.parametrize("output", ["-o /tmp/t.kutap", "-o - > >(cat >/tmp/t.kutap)"])
def test_a_killed_recorder_loses_at_most_250_ms(counting_guest, share, kutap, output):
    killed_ns, = numbers(counting_guest.run(f"""
        work calls 1 >/dev/null; sleep 0
        {RECORD} {output} & recorder=$!
        sleep 2; work calls 300000 >/dev/null; sleep 0.9
        kill -9 $recorder; echo ${{EPOCHREALTIME/./}}000; wait $recorder || true; sleep 1
        mv /tmp/t.kutap .; modprobe -r kutap"""))
    info = kutap.json("info", share / "t.kutap")
    unrecorded = kutap.json_lines("spans", share / "t.kutap", "--kind", "unrecorded")
    known_ns = info["duration_ns"] - total_ns(unrecorded, "unrecorded")
    assert not info["complete"] and info["lost_events"] == 0
    assert 0 <= killed_ns - int(info["start_unix_ns"]) - known_ns <= 250 * MS


def test_a_silent_cpu_is_written_as_promptly_as_a_flooded_one(guest, share, kutap):
    quiet, = numbers(guest.run(f"""
        taskset 1 {RECORD} -o - 2>log > >(taskset 1 cat >/tmp/t.kutap) & recorder=$!
        until grep -q Ctrl-C log; do sleep 0.05; done
        taskset 1 work calls 100000000 >/dev/null & flood=$!
        taskset 2 work calls 5
        # Three more passes of the recorder, however slow the host is.
        for pass in 1 2 3; do
            size=$(stat -c %s /tmp/t.kutap); sleep 0.25
            while [ $(stat -c %s /tmp/t.kutap) = $size ]; do sleep 0.05; done
        done
        kill -9 $recorder; pkill -P $flood; wait; cp /tmp/t.kutap .; rm /tmp/t.kutap"""))
    assert count_calls(kutap, share / "t.kutap", quiet) == [5, 5]
    info = kutap.json("info", share / "t.kutap")
    assert not info["complete"] and info["cpus"] == 2
    last = kutap.json_lines("events", share / "t.kutap", "--tid", quiet)[-1]["time_ns"]
    for span in kutap.json_lines("spans", share / "t.kutap", "--kind", "unrecorded"):
        assert span["start_ns"] > last


def test_max_size_bounds_the_file(guest, share, kutap):
    result = guest.run(f"{RECORD} --max-size 400k -o t.kutap -- work calls 100000")
    info = kutap.json("info", share / "t.kutap")
    assert 300 << 10 < info["file_bytes"] <= 400 << 10 and info["complete"]
    assert "--max-size" in result.stderr and f"{info['events']:,} events" in result.stderr
    assert any(spans[-1]["kind"] == "unrecorded" for spans in
               cpu_spans(kutap, share / "t.kutap").values())


@pytest.fixture
def small_disk(guest):
    guest.run("mkdir /tmp/disk; mount -t tmpfs -o size=2M none /tmp/disk")
    yield "/tmp/disk"
    guest.run("umount /tmp/disk; rmdir /tmp/disk")


def test_it_stops_before_the_disk_is_full(guest, small_disk, share, kutap):
    result = guest.run(f"{RECORD} -o {small_disk}/t.kutap -- work calls 300000", check=False)
    assert result.status == 1 and "nearly full" in result.stderr
    free_kib, = numbers(guest.run(f"cp {small_disk}/t.kutap .; df --output=avail {small_disk} "
                                  "| tail -1"))
    assert free_kib >= 96 and kutap.json("info", share / "t.kutap")["complete"]
    assert "make room" in refusal(guest, f"{RECORD} -o {small_disk}/u.kutap -- true")


def test_a_failed_write_leaves_a_readable_file(guest, share, kutap):
    result = guest.run(f"ulimit -f 300; {RECORD} -o /tmp/t.kutap -- work calls 100000", check=False)
    guest.run("mv /tmp/t.kutap .")
    assert result.status == 1 and "what was recorded until then is in /tmp/t.kutap" in result.stderr
    info = kutap.json("info", share / "t.kutap")
    assert not info["complete"] and info["events"] > 10000


def test_a_failure_to_start_leaves_the_old_file(guest, share):
    (share / "t.kutap").write_text("old")
    assert "no-such-program" in refusal(guest, f"{RECORD} -o t.kutap -- no-such-program", 127)
    assert [path.name for path in share.iterdir()] == ["t.kutap"]
    assert (share / "t.kutap").read_text() == "old"


def test_an_ordinary_user_is_told_to_use_sudo(guest):
    for state in ("modprobe kutap", "modprobe -r kutap"):
        guest.run(state)
        assert "sudo" in refusal(guest, f"{RECORD} -o t.kutap -- true", user="nobody")


def test_a_missing_module_is_named_with_its_package(guest):
    said = refusal(guest, "modprobe -r kutap; unshare -m sh -c 'mount -t tmpfs none /lib/modules; "
                   f"{RECORD} -o t.kutap -- true'")
    assert "not installed" in said and "kutap-dkms" in said


def test_a_fifth_recorder_is_refused(guest):
    four = " ".join(f"{RECORD} --buffer 128k -o /dev/null --" for _ in range(4))
    result = guest.run(f"{four} {RECORD} -o t.kutap -- true", check=False)
    assert result.status == 1 and "4 recordings are running already" in result.stderr


def test_a_buffer_too_large_is_refused(guest, share):
    said = refusal(guest, f"{RECORD} --buffer 4G -o t.kutap -- true")
    assert "too large for this machine" in said and "smaller buffer" in said
    assert not list(share.iterdir())


def test_default_rings_take_at_most_2_percent_of_ram(guest):
    ring_kib, ram_kib = numbers(guest.run(BACKGROUND + """
        start t.kutap --source module
        grep -A1 /dev/kutap /proc/$recorder/smaps | awk '/^Size/ && $2 > 64 { sum += $2 }
            END { print sum }'
        awk '/MemTotal/ { print $2 }' /proc/meminfo
        finish"""))
    assert 0.015 * ram_kib < ring_kib <= 0.02 * ram_kib


@pytest.mark.slow
def test_running_out_of_memory_is_a_failure_that_keeps_the_trace(guest, share, kutap):
    result = fly(guest, "module", """
        fly -o t.kutap
        kutap mark before
        prlimit --pid $recorder --data=4096:
        mkdir -p /sys/fs/cgroup/deep/$(printf '%0200d/' {1..19}){1..60}
        wait $recorder || echo "status $?"
        find /sys/fs/cgroup/deep -depth -type d -delete""", timeout=600)
    assert result.stdout == "status 1\n" and "out of memory" in result.stderr
    kept, = share.glob("t.kutap*")
    assert "before" in labels(kutap, kept)
