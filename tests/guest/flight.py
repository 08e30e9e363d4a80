# SPDX-License-Identifier: MIT
"""What the flight recorder's tests share."""

import json
import subprocess

import pytest

# Starting a recording is dear in an emulated guest, so most tests use both sources only with --all.
tracefs_is_slow = pytest.mark.parametrize(
    "source", ["module", pytest.param("tracefs", marks=pytest.mark.slow)])

# Snapshots go to the share unless -o says otherwise. $d is an empty folder in the guest's memory.
SHELL = r"""
d=/tmp/flight; rm -rf $d; mkdir -m 755 $d
buffer=--buffer=1M
# ask COMMAND: waits for the acknowledgement.
ask() { echo "$1" >&3; acked; }
acked() { IFS= read -rd '' -t 150 ack <&4; test "$ack" = $'ack\n'; }
# fly OPTION...: returns once the recorder listens, and leaves its id in $recorder.
fly() {
    rm -f $d/ctl $d/ack; mkfifo $d/ctl $d/ack; exec 3<>$d/ctl 4<>$d/ack
    kutap record --source $source $buffer --control fifo:$d/ctl,$d/ack "$@" 2>>$d/log &
    recorder=$!
    ask ping
}
land() { ask stop; wait $recorder; }
# await COMMAND...: until it succeeds.
await() { for _ in {1..1500}; do "$@" && return; sleep 0.1; done; false; }
trap 'cat $d/log >&2 || :' EXIT
: >$d/log
"""


def fly(guest, source, script, **options):
    """Run a script that has the functions above. Its stderr ends with the recorders' log."""
    return guest.run(f"source={source}\n{SHELL}\n{script}", **options)


def snapshots(folder):
    return sorted(folder.glob("*.[0-9]*.kutap"))


def snapshot_numbers(folder):
    return [int(path.suffixes[-2][1:]) for path in snapshots(folder)]


def labels(kutap, path):
    return [event["name"] for event in kutap.json_lines("events", path, "--type", "mark")]


def audit(build_dir, paths, source="module", sound=True):
    """What audit.c says of each trace, having checked that it decodes, tiles and names all."""
    done = subprocess.run([build_dir / "tests/guest/audit", *paths], check=True,
                          stdout=subprocess.PIPE)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    for path, report in zip(paths, reports, strict=True):
        assert report["sound"] == sound and not report["seams"], (path, report)
        # Through tracefs, a loss can take a short-lived thread's name with it.
        assert not report["nameless"] or (source == "tracefs" and report["lost_ns"]), (path, report)
    return reports
