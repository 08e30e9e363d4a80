# SPDX-License-Identifier: MIT
"""Any tracepoint, and counters, with both sources."""

import json
from pathlib import Path

import pytest
from traces import BACKGROUND, cpu_spans, numbers, own_events

from tools.guest import build_module

GIB = 1 << 30
TOTALS = [(0, 0, 5 * GIB + 1), (0, 4312, 5 * GIB), (1, 0, 70 * GIB + 3), (1, 4312, 6 * GIB + 7),
          (1, 977, 64 * GIB - 4), (0, 977, 9 * GIB), (1, 0, 24 * GIB)]


def tracepoints(kutap, path, name):
    return [event for event in kutap.json_lines("events", path, "--type", "tracepoint")
            if event["name"] == name]


def track(gpu, pid):
    return f"GPU {gpu} memory" + (f" of process {pid}" if pid else "")


def check_forks_lie_inside_clone(kutap, path, shell, children):
    events = [event for event in own_events(kutap, path, shell)
              if event["name"] in ("clone", "sched:sched_process_fork")]
    assert [event["type"] for event in events] == [
        "syscall_enter", "tracepoint", "syscall_exit"] * children
    for enter, fork, leave in zip(events[::3], events[1::3], events[2::3]):
        assert enter["time_ns"] < fork["time_ns"] < leave["time_ns"]
        assert (fork["fields"]["parent_pid"], fork["fields"]["child_pid"]) == (shell,
                                                                               leave["result"])
        assert (fork["comm"], fork["fields"]["child_comm"]) == ("bash", "bash")
        assert fork["thread_start_ns"] == enter["thread_start_ns"]


def test_patterns_filters_and_counters_share_the_timeline(guest, source, share, kutap):
    trace = share / "t.kutap"
    result = guest.run(f"""
        kutap record --source {source} -z -o t.kutap -e sched:sched_process_fork \\
            -e 'signal:*generate if sig == 10' -e 'signal_generate if sig == 12' \\
            -e 'raw_syscalls:sys_enter if id < 0' \\
            --counter signal:signal_generate.sig/comm,group -- bash -c '
            echo $$; trap : USR1 USR2 HUP; for i in 1 2 3; do (:); done
            kill -USR1 $$; kill -HUP $$; kill -USR2 $$; exec work odd-calls >/dev/null'""")
    shell, = numbers(result)
    check_forks_lie_inside_clone(kutap, trace, shell, 3)
    signals = tracepoints(kutap, trace, "signal:signal_generate")
    assert [event["fields"]["sig"] for event in signals] == [10, 12, 10]
    call, = tracepoints(kutap, trace, "raw_syscalls:sys_enter")
    assert call["fields"]["id"] == -5 and len(call["fields"]["args"]) == 6
    assert [(event["name"], event["value"]) for event in own_events(
        kutap, trace, shell, "--type", "counter")][:2] == [
        ("signal_generate.sig comm=bash group=1", number) for number in (10, 12)]
    assert f"parent_comm=bash parent_pid={shell} " in kutap("events", trace).stdout
    assert f"{kutap.json('info', trace)['events']:,} events" in result.stderr
    cpu_spans(kutap, trace)

    kutap("trim", trace, "--from", "1ns", "-o", share / "trimmed.kutap")
    check_forks_lie_inside_clone(kutap, share / "trimmed.kutap", shell, 3)
    instant_ns = signals[0]["time_ns"]
    window = "--from", f"{instant_ns - 5000}ns", "--to", f"{instant_ns + 5000}ns"
    assert kutap.json_lines("events", trace, *window, "--type", "tracepoint") == signals[:1]
    kutap("render", trace, *window, "-o", share / "t.svg")
    assert "signal:signal_generate" in (share / "t.svg").read_text()


@pytest.mark.slow
def test_gpu_memory_comes_back_exactly_and_is_drawn(guest, kernel, source, share, kutap):
    """The driver is unloaded while its tracepoint is still being recorded."""
    module = build_module(kernel, Path(__file__).parent / "gpu_mem")
    (share / "fake_gpu.ko").write_bytes(module.read_bytes())
    (share / "totals").write_text("".join(f"{gpu} {pid} {size}\n" for gpu, pid, size in TOTALS))
    guest.run(f"""
        insmod fake_gpu.ko
        kutap record --source {source} -o t.kutap -e gpu_mem:gpu_mem_total -- sh -ec '
            while read -r total; do echo $total >/sys/module/fake_gpu/parameters/total; done <totals
            sleep 0.5; rmmod fake_gpu'""")
    trace = share / "t.kutap"
    assert [event["fields"] for event in tracepoints(kutap, trace, "gpu_mem:gpu_mem_total")] == [
        {"gpu_id": gpu, "pid": pid, "size": size} for gpu, pid, size in TOTALS]
    assert [(event["name"], event["value"])
            for event in kutap.json_lines("events", trace, "--type", "counter")] == [
        (track(gpu, pid), size) for gpu, pid, size in TOTALS]
    kutap("render", trace, "-o", share / "t.svg")
    picture = (share / "t.svg").read_text()
    for words in ("GPU 0 memory", "GPU 1 memory", "4312", "977", "peak 70 GiB", "final 24 GiB",
                  "peak 9 GiB", "peak 64 GiB"):
        assert words in picture


def test_a_flood_is_counted_and_harms_nothing_else(guest, share, kutap):
    made = 20_000
    guest.run(BACKGROUND + f"""
        start t.kutap --source module --buffer 512k -e 'raw_syscalls:sys_enter if comm == "work"'
        kill -STOP $recorder; taskset 2 work calls {made}; kill -CONT $recorder
        finish""")
    trace = share / "t.kutap"
    kept = len(tracepoints(kutap, trace, "raw_syscalls:sys_enter"))
    losses = kutap.json_lines("events", trace, "--type", "lost")
    assert kept < made and {event["name"] for event in losses} == {"tracepoint"}
    calls = [event for event in kutap.json_lines("events", trace, "--type", "syscall_enter")
             if event["comm"] == "work"]
    assert kept + sum(event["count"] for event in losses) == len(calls)


def test_a_snapshot_holds_its_formats(guest, share, kutap):
    shell, = numbers(guest.run("""
        kutap record --source module --snapshot -o t.kutap -e sched_process_fork -- \\
            bash -c 'echo $$; (:); kill -USR2 $PPID'"""))
    check_forks_lie_inside_clone(kutap, next(share.glob("t.*1.kutap")), shell, 1)


@pytest.mark.slow
def test_all_of_them_at_once(guest, share, kutap):
    guest.run("kutap record --source module -o t.kutap -e '*:*' -- sh -c 'ls -R /etc/apt | wc'",
              timeout=900)
    events = kutap.json_lines("events", share / "t.kutap", "--type", "tracepoint")
    assert len({event["name"] for event in events}) > 50
    assert all(event["fields"] for event in events if event["name"].startswith("sched:"))


def test_they_are_listed(guest):
    names = guest.run("kutap record --list 'sched:sched_process_*'").stdout.split()
    assert "sched:sched_process_fork" in names and names == sorted(names)
    assert all(name.startswith("sched:sched_process_") for name in names)
    assert json.loads(guest.run("kutap record --json --list cpu_idle").stdout) == {
        "name": "power:cpu_idle", "fields": ["state", "cpu_id"]}


@pytest.mark.parametrize("options, words", [
    ("-e sched:sched_swich", ["no tracepoint 'sched:sched_swich'", "are sched:sched_switch,"]),
    ("-e irq:sched_switch", ["are sched:sched_switch,"]),
    ("-e 'sched:sched_switch if next_pdi == 1'", ["Field not found", "next_pid"]),
    ("--counter power:cpu_idle.stat", ["no field 'stat'", "state,cpu_id"]),
    ("--counter task:task_newtask.comm", ["not a number"]),
])
def test_mistakes_are_refused_before_recording(guest, share, options, words):
    result = guest.run(f"kutap record --source module {options} -- touch ran", check=False)
    assert result.status == 2 and all(word in result.stderr for word in words), result.stderr
    assert not list(share.iterdir()) and not guest.run("ls /sys/kernel/tracing/instances").stdout
