# SPDX-License-Identifier: MIT
"""kutap replay against the kernel's limits, and as the kernel sees it."""

import json
import subprocess

import pytest


def crowd(build_dir, path, threads):
    """Writes a trace of threads with ids near 4,000,000, which wake each other in turn."""
    script = "".join(f"thread t{i} {3_990_000 + i}\n" for i in range(threads)) + "0 0 run t0\n"
    for i in range(1, threads):
        script += (f"+1us 0 syscall_enter fsync 1\n+100us 0 wakeup t{i}\n"
                   f"+1us 0 switch t{i} sleeping\n")
    path.write_bytes(subprocess.run([build_dir / "tests/cli/mktrace"], input=script.encode(),
                                    stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture
def small_pid_max(counting_guest):
    before = counting_guest.run("cat /proc/sys/kernel/pid_max").stdout.strip()
    counting_guest.run("echo 5000 >/proc/sys/kernel/pid_max")
    yield counting_guest
    counting_guest.run(f"echo {before} >/proc/sys/kernel/pid_max")


def test_large_ids_replay_without_the_recorded_calls(small_pid_max, share, build_dir, kutap):
    crowd(build_dir, share / "in.kutap", 50)
    # The timed one is real-time and unrecorded, so that nothing else takes turns on the only CPU.
    result = json.loads(small_pid_max.run("""
        chrt -f 1 kutap replay in.kutap --repeat 2 --json
        kutap record -o /tmp/out.kutap -- kutap replay in.kutap --repeat 2 >/dev/null
        mv /tmp/out.kutap .
    """).stdout)
    assert (result["thread_count"], result["wakeups"]) == (50, 49)
    assert min(thread["tid"] for thread in result["threads"]) == 3_990_000
    # The made-up trace hands over in 1 µs. A real wakeup and switch take more, most on arm64.
    handover_ns = 20_000 if small_pid_max.kernel.arch == "amd64" else 50_000
    assert result["replayed"]["run_ns"] == pytest.approx(result["recorded"]["run_ns"],
                                                         abs=50 * handover_ns)

    seen = kutap.json("stats", share / "out.kutap", "--comm", ":t*")
    assert len(seen["thread"]) == 2 * 50
    calls = {row["name"] for row in seen["syscall"]}
    assert "futex" in calls and "fsync" not in calls


def test_more_threads_than_the_machine_allows_are_refused(small_pid_max, share, build_dir):
    crowd(build_dir, share / "huge.kutap", 6000)
    done = small_pid_max.run("kutap replay huge.kutap", check=False)
    assert done.status == 1
    assert "needs 6000 threads, but kernel.pid_max is 5000" in done.stderr
    assert "select fewer threads" in done.stderr

    crowd(build_dir, share / "large.kutap", 100)
    done = small_pid_max.run("""
        cd /sys/fs/cgroup
        echo +pids >cgroup.subtree_control
        mkdir few
        trap 'rmdir few' EXIT
        echo 20 >few/pids.max
        (echo $BASHPID >few/cgroup.procs; exec kutap replay "$OLDPWD/large.kutap")
    """, check=False)
    assert done.status == 1
    assert "needs 100 threads, but only 19 could be started" in done.stderr
    assert "pids.max" in done.stderr
