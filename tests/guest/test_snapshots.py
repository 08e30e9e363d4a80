# SPDX-License-Identifier: MIT
"""Snapshot mode: what the files hold, and which files stay."""

import json
import re

import pytest
from flight import audit, fly, labels, snapshot_numbers, snapshots, tracefs_is_slow
from traces import cpu_spans, numbers


@pytest.mark.parametrize("source, processes", [
    ("module", 1000), pytest.param("module", 100_000, marks=pytest.mark.slow),
    pytest.param("tracefs", 1000, marks=pytest.mark.slow)])
@pytest.mark.parallel
@pytest.mark.slow
def test_100_snapshots_of_wrapped_rings_under_load(guest, share, build_dir, source, processes):
    result = fly(guest, source, f"""
        fly -S --buffer 256k --without stack -o $d/trace.kutap --json
        stalls processes {processes}
        taskset 1 work calls 300000 >&2 & taskset 2 work calls 300000 >&2; wait $!
        taskset 1 nice -n 5 stalls load & first=$!
        taskset 2 nice -n 5 stalls load & second=$!
        for _ in {{1..100}}; do ask snapshot; done
        kill $first $second; land; cp $d/*.kutap .""", timeout=900)
    summary = json.loads(result.stdout)
    assert snapshot_numbers(share) == list(range(1, 101)) and summary["snapshots"] == 100
    reports = audit(build_dir, snapshots(share), source)
    for report in reports:
        assert report["cpus"] == 2 and 1000 < report["events"] < summary["events"] / 8
        if source == "module":
            assert report["holes"] == report["skipped_rounds"] == report["lost_ns"] == 0
    ends = [report["end_unix_ns"] for report in reports]
    assert ends == sorted(set(ends))


@pytest.mark.slow
def test_a_ring_that_reaches_back_less_far_begins_unrecorded(guest, share, kutap, source):
    fly(guest, source, """
        taskset -p 1 $$; fly -S --buffer 512k
        taskset 2 work calls 200000; ask snapshot; land""")
    spans = cpu_spans(kutap, share / "trace.000001.kutap")
    assert spans[1][0]["kind"] == "unrecorded" != spans[0][0]["kind"]
    assert "unrecorded" not in {span["kind"] for span in spans[0] + spans[1][1:]}


def test_until_asked_it_writes_nothing_and_never_runs(guest, share):
    result = fly(guest, "module", """
        fly -S --buffer 128k
        await grep -q '^State:.S' /proc/$recorder/status
        cat /proc/$recorder/schedstat; work calls 200000 >/dev/null; cat /proc/$recorder/schedstat
        land""")
    before, after = result.stdout.splitlines()
    assert before == after and not list(share.iterdir())


@tracefs_is_slow
def test_sigusr2_takes_one_also_as_a_commands_last_act(guest, share, kutap, source):
    fly(guest, source, """
        fly -S -z; kutap mark first; kill -USR2 $recorder; await test -e trace.000001.kutap; land
        kutap record -S --source $source --buffer 1M -- sh -c 'kutap mark last; kill -USR2 $PPID'
        """)
    assert [labels(kutap, path) for path in snapshots(share)] == [["first"], ["last"]]


def test_limits_outlast_a_restart_and_remove_only_kutaps_own_files(guest, share):
    fly(guest, "module", """
        echo foreign >trace.000002.kutap
        fly -S --max-snapshots 3; ask snapshot; ask snapshot; ask snapshot; land
        echo replaced >trace.000003.kutap; rm trace.000005.kutap
        fly -S --max-snapshots 2; ask snapshot; ask snapshot; ask snapshot; land""")
    assert snapshot_numbers(share) == [2, 3, 7, 8]
    assert [path.read_text() for path in snapshots(share)[:2]] == ["foreign\n", "replaced\n"]
    assert {path.name for path in share.glob(".*")} == {".trace.snapshots"}


@pytest.mark.slow
def test_the_total_size_is_limited(guest, share):
    result = fly(guest, "module", """
        fly -S --buffer 128k --max-size 800k; work calls 50000
        for _ in {1..10}; do ask snapshot; done; land
        fly -S --max-size 1k; echo snapshot >&3; land""")
    sizes = [path.stat().st_size for path in snapshots(share)]
    assert snapshot_numbers(share)[-1] == 10 and 400 << 10 < sum(sizes) <= 800 << 10
    assert "larger than --max-size" in result.stderr


@tracefs_is_slow
def test_one_users_marks_push_out_no_other_snapshots(guest, share, kutap, source):
    fly(guest, source, """
        as() { setpriv --reuid=$1 "${@:2}"; }
        fly --trigger mark:timeout --cooldown 0 --max-snapshots 8 --buffer 256k -o $d/t.kutap
        ask snapshot; ask snapshot
        as 1001 kutap mark timeout; await test -e $d/t.000003.kutap
        until (( $(grep -c wrote $d/log) > 15 )); do as 1002 stalls flood 10; done
        land; cp $d/*.kutap .""")
    firings = [kutap.json("info", path)["firing"] for path in snapshots(share)]
    assert [firing and firing["uid"] for firing in firings] == [None, None, 1001, 1002, 1002]
    assert snapshot_numbers(share)[-1] > 15


@tracefs_is_slow
@pytest.mark.parallel
def test_a_storm_of_triggers_removes_none_that_was_asked_for(guest, share, kutap, source):
    fly(guest, source, """
        fly --trigger 'syscall:clock_nanosleep>1ms' --cooldown 0 --max-snapshots 4 \\
            --buffer 256k -o $d/t.kutap
        ask snapshot; kutap snapshot
        until (( $(grep -c wrote $d/log) > 7 )); do sleep 0.05; done
        land; cp $d/*.kutap .""")
    firings = [kutap.json("info", path)["firing"] for path in snapshots(share)]
    assert [bool(firing) for firing in firings] == [False, False, True, True]


def test_the_folder_may_be_removed_made_again_and_moved(guest):
    result = fly(guest, "module", """
        take() { path=$(kutap snapshot); test -f $path; echo ${path#$d/}; }
        mkdir -m 750 $d/a; fly -S --buffer 128k -o $d/a/t.kutap; take
        rm -r $d/a; mkdir -m 750 $d/a; take
        mv $d/a $d/b; take; stat -c %a $d/a
        mv $d/a $d/c; mkdir $d/other; ln -s other $d/a; take
        rm -r $d/c; kutap snapshot 2>&1 && exit 1
        land; rmdir $d/other""")
    *lines, refusal = result.stdout.splitlines()
    assert lines == ["a/t.000001.kutap", "a/t.000002.kutap", "a/t.000003.kutap", "750",
                     "c/t.000004.kutap"]
    assert "symbolic link" in refusal


def test_the_socket_comes_back(guest):
    fly(guest, "module", """
        is_found() { for _ in {1..100}; do kutap status && return; sleep 0.1; done; false; }
        fly -S; rm -r /run/kutap; is_found
        mv /run/kutap $d/moved; is_found; land; test -z "$(ls -A /run/kutap)" """)


def test_a_recorder_spares_the_socket_of_one_that_is_starting(guest):
    """The first is stopped between bind() and listen(), where its socket refuses connections."""
    result = fly(guest, "module", """
        has_socket() { find /run/kutap -type s | grep -q .; }
        rm -rf /run/kutap
        strace -D -o /dev/null -e trace=bind -e inject=bind:signal=STOP:when=1 \
            kutap record -S $buffer -o $d/first.kutap 2>>$d/log & first=$!
        await has_socket; fly -S -o $d/second.kutap
        kill -CONT $first; await grep -q "to process $first," $d/log
        kutap status --json
        land; kill $first; wait $first; test -z "$(ls -A /run/kutap)" """)
    assert len(result.stdout.splitlines()) == 2 and "will not find" not in result.stderr


@pytest.mark.slow
def test_the_metrics_come_back_with_their_folder(guest):
    result = fly(guest, "module", """
        mkdir $d/m; cd $d/m; fly -S -o $d/t.kutap --metrics m.prom; cd /
        await test -e $d/m/m.prom; rm -r $d/m; ask snapshot; ask snapshot; ask ping
        mkdir $d/m; await test -e $d/m/m.prom; land""")
    assert result.stderr.count("m.prom") == 1


def test_a_full_disk_fails_that_snapshot_alone(guest, share, build_dir):
    result = fly(guest, "module", """
        mkdir $d/disk; mount -t tmpfs -o size=4m tmpfs $d/disk
        fly --trigger mark:timeout --buffer 256k -o $d/disk/t.kutap; ask snapshot
        cat /dev/zero >$d/disk/filler || :
        echo snapshot >&3; ask ping; read -t 0 <&4 && exit 1
        kutap snapshot 2>$d/refusal && exit 1
        kutap mark timeout; await grep -q 'nearly full' $d/log
        rm $d/disk/filler; ask snapshot; land
        cat $d/refusal; ls -A $d/disk >listing; cp $d/disk/*.kutap .; umount $d/disk""")
    assert "No space left" in result.stdout and result.stderr.count("no snapshot was written") == 3
    assert set((share / "listing").read_text().split()) == {
        ".t.snapshots", "t.000001.kutap", "t.000002.kutap"}
    audit(build_dir, snapshots(share))


@pytest.mark.parametrize("folder", ["$d", pytest.param("$PWD", marks=pytest.mark.slow)])
def test_a_planted_symlink_is_not_followed(guest, folder):
    result = fly(guest, "module", f"""
        echo precious >$d/target; cd {folder}
        ln -s $d/target t.kutap; ln -s $d/target m.prom
        fly -S -o t.kutap --metrics m.prom --max-snapshots 1; ask snapshot
        ln -s $d/target t.000002.kutap; ln -s $d/absent t.000003.kutap; ask snapshot
        ln -sf $d/target .t.snapshots; echo snapshot >&3; land
        cat $d/target; test ! -e $d/absent; stat -c '%n %F' t.0*""")
    assert result.stdout.splitlines() == [
        "precious", "t.000002.kutap symbolic link", "t.000003.kutap symbolic link",
        "t.000004.kutap regular file"]
    assert "is not kutap's list of snapshots" in result.stderr


@pytest.mark.slow
def test_the_group_may_ask_and_read_and_others_may_not(guest):
    result = fly(guest, "module", """
        as() { setpriv --reuid=1001 --regid=$1 --clear-groups "${@:2}"; }
        umask 077; fly -S --group 2000 -o $d/t.kutap
        path=$(as 2000 kutap snapshot); stat -c '%n %u %g %a' $path
        as 2000 kutap info $path >/dev/null
        as 2001 kutap snapshot 2>&1 && exit 1
        land""")
    assert result.stdout.startswith("/tmp/flight/t.000001.kutap 0 2000 640\n")
    assert "join its --group" in result.stdout


@pytest.mark.slow
def test_the_program_gets_the_whole_file_and_no_shell(guest, share, kutap):
    result = fly(guest, "module", """
        printf '#!/bin/sh\\necho "$# $1" >told; cp "$1" copy; exit 3' >$d/hook; chmod +x $d/hook
        fly -S --on-snapshot $d/hook -o '-a b;$(touch x)'; ask snapshot
        await grep -q 'ended with status 3' $d/log; ask ping; land""")
    assert (share / "told").read_text() == f"1 {share}/-a b;$(touch x).000001.kutap\n"
    assert kutap.json("info", share / "copy")["complete"] and not (share / "x").exists()
    assert "1 written, 0 failed" in result.stderr


@tracefs_is_slow
def test_status_and_metrics_count(guest, share, source):
    result = fly(guest, source, """
        fly --trigger mark:timeout --metrics m.prom -o t.kutap; echo $recorder >pid
        kutap snapshot --json; kutap mark timeout
        await grep -q '^kutap_snapshots_total 2' m.prom
        kutap status --json; kutap status >text; cp m.prom running.prom; land""")
    answer, status = map(json.loads, result.stdout.splitlines())
    assert answer["file_bytes"] == (share / "t.000001.kutap").stat().st_size
    assert status["pid"] == int((share / "pid").read_text()) and status["events"] > 0
    assert {"enabled": True, "service": False, "snapshots": 2, "firings": 1, "source": source,
            "triggers": ["mark:timeout"], "last_snapshot": f"{share}/t.000002.kutap",
            }.items() <= status.items()
    assert "2 written, 0 failed" in (share / "text").read_text()
    text = (share / "running.prom").read_text()
    metrics = re.findall(r"# HELP (\w+) .+\n# TYPE \1 (?:counter|gauge)\n\1 (\d+)\n", text)
    values = {name: int(value) for name, value in metrics}
    assert len(metrics) * 3 == text.count("\n")
    assert 0 < values["kutap_events_total"] <= status["events"] and values["kutap_enabled"] == 1
    assert values["kutap_lost_events_total"] == 0 and values["kutap_firings_total"] == 1
    assert "kutap_enabled 0" in (share / "m.prom").read_text()


@pytest.mark.slow
def test_snapshot_does_not_guess_between_recorders_or_find_a_dead_one(guest, share):
    result = fly(guest, "module", """
        fly -S -o a.kutap; first=$recorder; fly -S -o b.kutap
        kutap status --json | wc -l
        kutap snapshot 2>&1 >/dev/null | grep -c -- --pid
        kutap snapshot --pid $first >/dev/null; kill -KILL $first; wait $first || :
        kutap snapshot >/dev/null; land
        kutap status 2>&1 | grep -c 'no flight recorder is running'""")
    assert numbers(result) == [2, 1, 1]
    assert [path.name for path in snapshots(share)] == ["a.000001.kutap", "b.000001.kutap"]


@pytest.mark.slow
def test_a_read_only_folder_is_refused_before_the_module_is_loaded(guest):
    result = guest.run("""
        modprobe -r kutap; mkdir -p /tmp/ro; mount -t tmpfs -o ro tmpfs /tmp/ro
        kutap record -S -o /tmp/ro/t.kutap -- touch ran || echo $?
        umount /tmp/ro; test ! -e ran -a ! -e /sys/module/kutap""")
    assert result.stdout == "1\n" and "choose a folder that you may write to" in result.stderr
