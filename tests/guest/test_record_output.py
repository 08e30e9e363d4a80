# SPDX-License-Identifier: MIT
"""What becomes of a recording when something happens to its file or pipe."""

import json
import shutil
import textwrap
from pathlib import Path

import pytest
from flight import audit, fly, labels, tracefs_is_slow
from traces import count_calls, numbers

MS = 1_000_000
# A pipe that is full, and stays open without being read.
STALLED = "mkfifo $d/pipe; exec 5<>$d/pipe; head -c 65536 /dev/zero >&5"
# Unlike SIGTERM, this ends any recorder. The counting guest's clock leaps while it waits.
LIMIT = "timeout --foreground -s KILL 60"


@tracefs_is_slow
@pytest.mark.parametrize("before", [":", pytest.param("echo old >t.kutap", marks=pytest.mark.slow)])
def test_a_path_in_use_is_refused(guest, share, kutap, source, before):
    shutil.copy(Path(__file__).parents[1] / "cli/version1/recording.kutap", share / "other")
    result = fly(guest, source, f"""
        cd $d; {before}
        fly -o t.kutap; kutap mark first
        kutap record --source $source --buffer 1M -o ./t.kutap -- true || echo $?
        kutap export {share}/other --format csv -o t.kutap || echo $?
        land; cp t.kutap* {share}""")
    assert result.stdout == "1\n1\n" and result.stderr.count("in use by a recording") == 2
    assert [labels(kutap, path) for path in share.glob("t.*")] == [["first"]]


@tracefs_is_slow
def test_a_deleted_file_is_written_again(guest, share, kutap, source):
    result = fly(guest, source, """
        kutap record --source $source --buffer 1M --group 2000 -o $d/t.kutap -- \
            sh -c "kutap mark before; sleep 0.3; rm $d/t.kutap; kutap mark after"
        stat -c %a:%g $d/t.kutap; cp $d/t.kutap .""")
    assert result.stdout == "640:2000\n" and "was deleted during the recording" in result.stderr
    assert labels(kutap, share / "t.kutap") == ["before", "after"]
    assert kutap.json("info", share / "t.kutap")["complete"]


@pytest.mark.slow
@pytest.mark.parametrize("mishap, status, said, place", [
    ("mv a/t.kutap moved", 0, "wrote /tmp/flight/moved:", "moved"),
    ("mv a b", 0, "wrote /tmp/flight/b/t.kutap:", "b/t.kutap"),
    ("rm -r a; mkdir a", 0, "wrote a/t.kutap:", "a/t.kutap"),
    ("rm a/t.kutap; echo other >a/t.kutap", 1, "the recording is in a/t.kutap.", "a/t.kutap.*"),
    ("rm -r a", 1, "was deleted during the recording, and cannot be written again", None),
])
def test_the_message_says_where_the_file_is(guest, share, kutap, source, mishap, status, said,
                                            place):
    result = fly(guest, source, f"""
        cd $d; mkdir a
        kutap record --source $source --buffer 1M --json -o a/t.kutap -- sh -c '{mishap}'
        """, check=False)
    assert result.status == status and said in result.stderr
    assert "create its folder" not in result.stderr
    if not status:
        assert json.loads(result.stdout)["path"].endswith(place)
    if place:
        guest.run(f"cp /tmp/flight/{place} t.kutap")
        assert kutap.json("info", share / "t.kutap")["complete"]


@tracefs_is_slow
def test_a_full_disk_leaves_no_empty_file(guest, source):
    result = fly(guest, source, """
        mkdir $d/disk; mount -t tmpfs -o size=2M none $d/disk
        fly -D -1 -o $d/disk/t.kutap
        cat /dev/zero >$d/disk/filler || :
        echo enable >&3; wait $recorder || echo $?
        ls $d/disk; umount $d/disk""")
    assert result.stdout == "1\nfiller\n" and "nothing could be saved" in result.stderr


@tracefs_is_slow
@pytest.mark.parametrize("how", [
    f"{LIMIT} $record -d 2s -o - >&5",
    f"{LIMIT} timeout --foreground --preserve-status -s TERM 3 $record -o $d/pipe",
    *(pytest.param(how, marks=pytest.mark.slow) for how in [
        f"{LIMIT} timeout --foreground --preserve-status -s INT 3 $record -o /dev/stdout >&5",
        f"{LIMIT} $record -o - -- sleep 1 >&5",
        f"exec 5<&-; {LIMIT} $record -d 2s -o $d/pipe",
        "fly -o $d/pipe; sleep 1; ask ping; ask disable; ask enable; land"]),
], ids=["duration", "SIGTERM", "SIGINT", "command", "unopened", "control"])
def test_a_stalled_pipe_does_not_keep_it_running(counting_guest, source, how):
    result = fly(counting_guest, source, f"""
        sleep 0; record="kutap record --source $source --buffer 1M"; {STALLED}
        {how}""", check=False)
    assert result.status == 1 and "reader" in result.stderr


@pytest.mark.slow
def test_a_reader_that_pauses_gets_it_all(counting_guest, build_dir, share, kutap, source):
    """The reader starts no program midway: the clock would jump while that came from the host."""
    (share / "reader.py").write_text(textwrap.dedent("""
        import sys, time
        with open(sys.argv[1], "rb", buffering=0) as pipe:
            time.sleep(5)
            for _ in range(8):
                sys.stdout.buffer.write(pipe.read(40000))
                time.sleep(1)
            sys.stdout.buffer.write(pipe.readall())"""))
    [tid] = numbers(fly(counting_guest, source, """
        work calls 1 >/dev/null; sleep 0
        mkfifo $d/pipe; python3 reader.py $d/pipe >$d/t.kutap & reader=$!
        kutap record --source $source --buffer 16M -d 2s -o - \
            -- sh -c "work calls 50000 >$d/tid; exec sleep 60" >$d/pipe
        wait $reader
        cat $d/tid; cp $d/t.kutap ."""))
    info = kutap.json("info", share / "t.kutap")
    assert info["complete"] and info["duration_ns"] == pytest.approx(2000 * MS, rel=0.1)
    assert count_calls(kutap, share / "t.kutap", tid) == [50000, 50000]
    audit(build_dir, [share / "t.kutap"], source)


@pytest.mark.slow
def test_a_slow_reader_gets_every_cpu_in_order(guest, build_dir, share, kutap, source):
    tids = numbers(fly(guest, source, """
        fly --buffer 16M -o >(for _ in {1..20}; do head -c 20000; sleep 0.4; done >$d/t.kutap
                              cat >>$d/t.kutap; touch $d/done)
        taskset 1 work calls 20000; taskset 2 work calls 20000; sleep 8
        land; await test -e $d/done; cp $d/t.kutap ."""))
    assert [count_calls(kutap, share / "t.kutap", tid) for tid in tids] == [[20000, 20000]] * 2
    audit(build_dir, [share / "t.kutap"], source)


@pytest.mark.slow
def test_a_second_signal_gives_up_on_a_slow_reader(counting_guest):
    result = fly(counting_guest, "module", """
        work calls 1 >/dev/null; sleep 0; head -c0 /dev/null
        fly --buffer 8M -o >(while [ "$(head -c 4096 | wc -c)" != 0 ]; do sleep 1; done)
        work calls 300000 >/dev/null
        kill $recorder; sleep 10; kill $recorder; sleep 5
        kill -9 $recorder || :; wait $recorder""", check=False)
    assert result.status == 1 and "stopped waiting for the reader" in result.stderr


@pytest.mark.slow
def test_the_command_does_not_write_into_the_trace(guest, share, kutap):
    guest.run("kutap record --buffer 1M -o /dev/stdout -- echo hello >t.kutap")
    assert kutap.json("info", share / "t.kutap")["complete"]
