# SPDX-License-Identifier: MIT
"""Files that users control cost at most their own names."""

import lzma
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from symbolizing import Session, call, compile_subject, offset_of

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="needs other users and namespaces")


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return compile_subject(tmp_path_factory.mktemp("subject") / "subject", "-g", "-rdynamic")


@pytest.fixture
def session(build_dir, subject):
    """Whatever a test did, a sound program is named afterwards."""
    session = Session(build_dir, 2000, 128)
    yield session
    session("file", 0, subject)
    assert session.name(offset_of(subject, "hidden")) == "hidden"
    session.close()


@pytest.fixture
def perf_map(session):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        path = Path(f"/tmp/perf-{process.pid}.map")
        session("jit", process.pid)
        yield path
        path.unlink(missing_ok=True)


def test_the_parser_is_confined(session, subject):
    session("file", 0, subject)
    session.name(0)
    status = Path(f"/proc/{session.helpers()[1]}/status").read_text()
    for line in ("Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t0000000000000000",
                 f"Uid:\t{os.getuid() or 65534}"):
        assert line in status
    assert not re.search("libdw|libelf", Path(f"/proc/{session.process.pid}/maps").read_text())


def test_cut_and_damaged_programs_are_survived(session, subject, tmp_path):
    image, offset, chance = subject.read_bytes(), offset_of(subject, "hidden"), random.Random(1)
    for index in range(150):
        is_cut = index % 3 == 0
        damaged = bytearray(image[:chance.randrange(len(image))] if is_cut else image)
        for _ in range(0 if is_cut else 40):
            damaged[chance.randrange(len(damaged))] = chance.choice((0, 1, 0x7f, 0x80, 0xff))
        (tmp_path / str(index)).write_bytes(damaged)
        session("file", 0, tmp_path / str(index))
        name = session.name(offset + 5)
        assert name == "" or not is_cut
        session("put")
    descriptors = os.listdir(f"/proc/{session.helpers()[0]}/fd")
    assert len(descriptors) < 20


def test_only_the_mapped_inode_is_opened(session, subject, tmp_path):
    offset, path = offset_of(subject, "hidden"), tmp_path / "app"
    shutil.copy(subject, path)
    session("file", 0, path, path.stat().st_ino + 1)
    assert session.name(offset) == ""
    # It changed after it was mapped.
    session("file", 0, path, path.stat().st_ino, 3600_000)
    assert session.name(offset) == ""
    os.mkfifo(tmp_path / "fifo")
    session("file", 0, tmp_path / "fifo")
    assert session.name(offset) == ""


def test_a_program_that_is_overwritten_loses_its_names(session, subject, tmp_path):
    offset, path = offset_of(subject, "hidden"), Path(shutil.copy(subject, tmp_path))
    session("file", 0, path)
    assert session.name(offset) == "hidden"
    path.write_bytes(b"")
    assert session.name(offset + 1) == ""


def test_an_endless_debug_file_costs_only_its_programs_names(build_dir, subject, tmp_path):
    program = compile_subject(tmp_path / "app", "-Wl,--build-id=none")
    offset, debug = offset_of(program, "hidden"), tmp_path / "app.debug"
    call("objcopy", "--only-keep-debug", program, debug)
    call("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    debug.chmod(0o644)
    os.truncate(debug, 1 << 40)
    session = Session(build_dir, 300)
    session.run(program, "inline")
    parser = session.helpers()[1]
    session("file", 0, program)
    assert session.name(offset) == "" and session.helpers()[1] != parser
    session.close()
    debug.unlink()


def test_a_minidebuginfo_bomb_is_refused(session, subject, tmp_path):
    (tmp_path / "bomb").write_bytes(lzma.compress(bytes(80 << 20), preset=0))
    call("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/bomb", subject,
         tmp_path / "app")
    session("file", 0, tmp_path / "app")
    assert session.name(offset_of(subject, "hidden")) == ""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_parser_that_dies_or_stops_is_replaced(session, subject, number):
    session.run(subject, "deep")
    before = session.stack()
    os.kill(session.helpers()[1], number)
    assert session.stack() == before and before[0] == "complete"


def test_a_supervisor_that_dies_is_replaced(session, subject):
    session.run(subject, "deep")
    before = session.stack()
    os.kill(session.helpers()[0], signal.SIGKILL)
    for _ in range(100):
        time.sleep(0.1)
        if (stack := session.stack()) != ["truncated"]:
            break
    assert stack == before


def test_without_the_helper_answers_are_empty(build_dir, subject):
    session = Session(build_dir, helper="/nonexistent")
    session.run(subject, "deep")
    assert session.stack() == ["truncated"]
    session.close()


def test_the_backlog_is_bounded(session, subject):
    session.run(subject, "inline")
    complete, refused = map(int, session("repeat", 5000)[0])
    assert complete + refused == 5000 and complete > 500 and refused > 0


def test_a_maps_last_entry_wins_as_it_grows_and_is_rewritten(session, perf_map):
    perf_map.write_text("1000 100 old\nrubbish\n0x1040 0x10 void a.B.c(int)\n2000 10 half")
    assert [session.name(at) for at in (0xfff, 0x1000, 0x104f, 0x1050, 0x1100, 0x2000)] == [
        "", "old", "void a.B.c(int)", "old", "", ""]
    with perf_map.open("a") as file:
        file.write(" done\n1000 100 new\n3000 1 " + "x" * 100_000 + "\n4000 1 after\n")
    assert [session.name(at) for at in (0x1040, 0x2000, 0x3000, 0x4000)] == [
        "new", "half done", "x" * 511, "after"]
    perf_map.write_text("5000 10 afresh\n")
    assert [session.name(at) for at in (0x1040, 0x5000)] == ["", "afresh"]


def test_only_the_end_of_a_huge_map_is_read(session, perf_map):
    with perf_map.open("w") as file:
        file.write("1000 10 early\n")
        file.seek(1 << 40)
        file.write("\n" + "3000 1 a\n" * 1_200_000 + "2000 10 late\n")
    assert [session.name(0x1000), session.name(0x2000)] == ["", "late"]


@pytest.mark.parametrize("trick", ["fifo", "symlink", "hard_link", "older",
                                   pytest.param("owner", marks=needs_root)])
def test_a_map_that_the_process_did_not_write_is_ignored(session, perf_map, trick):
    other = perf_map.with_suffix(".other")
    other.write_text("1000 10 secret\n")
    if trick == "fifo":
        os.mkfifo(perf_map)
    elif trick == "symlink":
        perf_map.symlink_to(other)
    elif trick == "hard_link":
        os.link(other, perf_map)
    else:
        shutil.copy(other, perf_map)
        os.utime(perf_map, (1, 1)) if trick == "older" else os.chown(perf_map, 12345, 0)
    name = session.name(0x1000)
    other.unlink()
    assert name == ""
