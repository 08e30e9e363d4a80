# SPDX-License-Identifier: MIT
"""perf's control protocol, as its clients speak it."""

import pytest
from flight import audit, fly, labels, snapshots, tracefs_is_slow
from traces import cpu_spans

ACK = b"ack\n\0"


@pytest.mark.parametrize("mode, path", [
    ("", "t.kutap"), pytest.param("-S", "t.000001.kutap", marks=pytest.mark.slow)])
@tracefs_is_slow
def test_only_the_enabled_time_is_recorded(guest, share, kutap, source, mode, path):
    fly(guest, source, f"""
        fly {mode} -D -1 -o t.kutap; kutap mark before
        ask enable; ask enable; kutap mark one; ask disable; ask disable; kutap mark between
        ask 'enable nosuchevent'; kutap mark still-off
        ask enable; kutap mark two; ask disable; kutap mark after
        {"ask snapshot" if mode else ""}
        ask stop; cp {path} whole; wait $recorder""")
    assert labels(kutap, share / "whole") == ["one", "two"]
    assert kutap.json("info", share / "whole")["complete"]
    for row in cpu_spans(kutap, share / "whole").values():
        assert sum(span["kind"] == "unrecorded" and span["start_ns"] > 0 for span in row) == 1


@pytest.mark.parametrize("form", ["$d/c,$d/a", "fd:5,0x6"])
def test_each_known_command_gets_five_bytes(guest, share, form):
    result = fly(guest, "module", rf"""
        mkfifo $d/c $d/a; exec 3<>$d/c 4<>$d/a
        kutap record -S --buffer 128k --control={form} 5<$d/c 6>$d/a 2>$d/log &
        printf ping >&3; head -c5 <&4 >acks
        printf '\n\nfrob\033nicate\nping\0evlist -v\nPING\nenable\r\ndisable\n' >&3
        printf snap >&3; sleep 0.2; printf 'shot\nstop\n' >&3
        wait $!; printf end >&4; head -c33 <&4 >>acks""")
    assert (share / "acks").read_bytes() == ACK * 7 + b"end"
    assert "unknown control command 'frob?nicate'" in result.stderr and "'PING'" in result.stderr
    assert "\nsyscall\n" in result.stderr and len(snapshots(share)) == 1


@tracefs_is_slow
def test_an_unprivileged_user_gets_a_whole_snapshot_by_the_ack(guest, share, build_dir, source):
    fly(guest, source, """
        fly -S --group 2000 -o $d/t.kutap; chgrp 2000 $d/ctl $d/ack; chmod 660 $d/ctl $d/ack
        setpriv --reuid=1001 --regid=2000 --clear-groups bash -ec "
            echo snapshot >$d/ctl; read -d '' <$d/ack; exec 5<$d/t.000001.kutap; cat <&5" >copy
        land""")
    audit(build_dir, [share / "copy"])


@pytest.mark.parametrize("form", ["fifo:$d/c,$d/a", "fd:3,4"])
@pytest.mark.slow
def test_acknowledgements_that_nobody_reads_block_nothing(guest, share, form):
    result = fly(guest, "module", f"""
        mkfifo $d/c $d/a; exec 3<>$d/c 4<>$d/a; head -c 65000 /dev/zero >&4
        kutap record -S --buffer 128k --control {form} 2>$d/log &
        printf 'ping\\nnonsense\\n%.0s' {{1..500}} >&3; echo snapshot >&3; echo stop >&3
        wait $!""")
    assert len(snapshots(share)) == 1 and result.stderr.count("nobody reads") == 1
    assert result.stderr.count("unknown control command") == 20


@pytest.mark.slow
def test_recording_outlives_its_control_descriptor(guest, share, kutap):
    fly(guest, "module", """
        kutap record -D -1 --control fd:0 -o t.kutap 2>$d/log < <(echo enable) & recorder=$!
        await grep -q closed $d/log; kutap mark later; kill $recorder; wait $recorder""")
    assert labels(kutap, share / "t.kutap") == ["later"]


@pytest.mark.slow
def test_a_stream_gives_snapshots_too_and_stop_ends_its_command(guest, share, kutap, source):
    fly(guest, source, """
        fly -o t.kutap -- sleep 987; kutap mark one; ask snapshot; kutap mark two; land
        test -z "$(pgrep -f '^sleep 987')" """)
    assert labels(kutap, share / "t.000001.kutap") == ["one"]
    assert labels(kutap, share / "t.kutap") == ["one", "two"]


@pytest.mark.slow
def test_a_recording_that_was_never_enabled_gives_whole_files(guest, share, kutap, source):
    result = fly(guest, source, """
        fly -D -1 -o t.kutap; land; fly -S -D -1 -o t.kutap; ask snapshot; land""")
    assert result.stderr.count("never enabled") == 2
    for name in ("t.kutap", "t.000001.kutap"):
        assert kutap.json("info", share / name)["complete"]


@pytest.mark.slow
def test_a_delay_is_in_milliseconds(counting_guest, share, kutap):
    counting_guest.run("""
        kutap mark warm; sleep 0; sh -c :
        kutap record --source module -D 2000 -d 3s -o /tmp/t.kutap -- sh -c '
            sleep 1; kutap mark early; sleep 2; kutap mark late; exec sleep 100'
        mv /tmp/t.kutap .""")
    assert labels(kutap, share / "t.kutap") == ["late"]
    assert kutap.json("info", share / "t.kutap")["duration_ns"] == pytest.approx(3e9, rel=0.05)
