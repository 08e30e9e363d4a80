# SPDX-License-Identifier: MIT
"""Measures the flight recorder in a guest, and fails if a target is missed.

Its resident memory must stay flat, and a snapshot of 2 x 64 MiB under load must leave no gap in
the next. Run it from the top of the checkout: python3 -m tests.bench.flight
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import tools.guest

GROWTH_LIMIT_KIB = 256
RING_MIB = 64

PRELUDE = r"""
mkfifo /tmp/ctl /tmp/ack; exec 3<>/tmp/ctl 4<>/tmp/ack
ask() { echo "$1" >&3; read -rd '' <&4; }
fly() { kutap record -S --control /tmp/ctl,/tmp/ack -o /tmp/t.kutap "$@" & recorder=$!; ask ping; }
kib() { awk "/^$1:/ { print \$2 }" /proc/$recorder/status; }
trap 'kill $(jobs -p); wait; rm -f /tmp/ctl /tmp/ack /tmp/t.*.kutap' EXIT
"""


def measure_memory(guest: tools.guest.Guest, source: str, seconds: int) -> bool:
    """Under load and short-lived processes and cgroups, with a triggered snapshot each round."""
    result = guest.run(PRELUDE + f"""
        fly --source {source} --buffer 4M --max-snapshots 8 --metrics /tmp/m.prom --cooldown 0 \\
            --trigger mark:timeout --trigger 'runqueue>1h' --trigger 'syscall:getppid>1h'
        stalls load &
        for (( round = 0; SECONDS < {seconds}; round++ )); do
            mkdir /sys/fs/cgroup/job$round; stalls processes 200; rmdir /sys/fs/cgroup/job$round
            kutap mark timeout; ask snapshot; ask ping; kib VmRSS
        done
        kutap status --json""", timeout=seconds + 300)
    *samples, last = result.stdout.splitlines()
    status, kib = json.loads(last), [int(sample) for sample in samples]
    # Until the rings are full, each round touches more of them.
    quarter = len(kib) // 4
    early, late = max(kib[quarter:2 * quarter]), max(kib[-quarter:])
    print(f"{seconds} s, {status['events']:,} events, {status['snapshots']} snapshots: resident "
          f"{early} KiB in the second quarter, {late} KiB in the last")
    return late - early <= GROWTH_LIMIT_KIB


def measure_snapshot(guest: tools.guest.Guest, source: str) -> bool:
    result = guest.run(PRELUDE + f"""
        fly --source {source} --buffer {RING_MIB}M
        taskset 1 stalls load & taskset 2 stalls load &
        until (( $(kutap snapshot --json | jq .file_bytes) > {2 * RING_MIB - 1} << 20 )); do
            rm /tmp/t.*.kutap; sleep 20
        done
        rm /tmp/t.*.kutap
        cut -d' ' -f1 /proc/$recorder/schedstat; date +%s%N
        kutap snapshot --json
        cut -d' ' -f1 /proc/$recorder/schedstat; date +%s%N
        ask snapshot; kib VmHWM; kib RssAnon; ask stop; cp /tmp/t.*.kutap .""", timeout=3000)
    cpu_from, wall_from, answer, cpu_to, wall_to, peak_kib, own_kib = map(
        json.loads, result.stdout.splitlines())
    audit = subprocess.run([tools.guest.build_dir() / "tests/guest/audit",
                            *sorted(guest.shared.glob("*.kutap"))],
                           check=True, stdout=subprocess.PIPE)
    first, second = map(json.loads, audit.stdout.splitlines())
    faults = sum(report[key] for report in (first, second)
                 for key in ("seams", "holes", "skipped_rounds", "lost_ns", "nameless"))
    overlap_ns = first["end_unix_ns"] - second["covered_from_unix_ns"]
    print(f"a snapshot of {answer['file_bytes'] / 2**20:.1f} MiB ({first['events']:,} events) took "
          f"{(wall_to - wall_from) / 1e9:.2f} s, {(cpu_to - cpu_from) / 1e9:.2f} s of CPU; "
          f"{answer['overwritten_bytes'] >> 10} KiB were overwritten first")
    print(f"the next overlaps it by {overlap_ns / 1e9:.1f} s on every CPU, with {faults} gaps; "
          f"resident at most {peak_kib >> 10} MiB, then {own_kib} KiB beside the mapped files")
    return bool(first["sound"] and second["sound"] and overlap_ns > 0 and not faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--source", default="module")
    parser.add_argument("--seconds", type=int, default=600, help="of the long run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as shared, tools.guest.boot(
            tools.guest.fetch(options.kernel), Path(shared),
            tools.guest.Options(memory_mib=2048)) as guest:
        is_flat = measure_memory(guest, options.source, options.seconds)
        has_no_gap = measure_snapshot(guest, options.source)
    return 0 if is_flat and has_no_gap else 1


if __name__ == "__main__":
    sys.exit(main())
