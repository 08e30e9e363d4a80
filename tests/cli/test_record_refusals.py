# SPDX-License-Identifier: MIT
"""What `kutap record` and its companions refuse before anything is recorded.

Nothing here may get as far as a recorder's source, which would be the host's.
"""

import os
import re

import pytest

# The library refuses this buffer first of all, so a check that is missing starts no recording.
SAFETY = ["--source", "module", "--buffer", "1"]


def refusal(kutap, folder, *words, safety=SAFETY):
    before = sorted(folder.iterdir())
    done = kutap("record", *safety, *words, check=False, cwd=folder)
    assert done.stdout == "" and len(re.findall("^kutap: ", done.stderr, re.M)) == 1
    assert sorted(folder.iterdir()) == before
    return done.returncode, done.stderr


@pytest.mark.parametrize("words, status, hint", [
    ("--control fifo:absent", 1, "make it first, with mkfifo"),
    ("--control fifo,absent", 1, "FIFO absent"),
    ("--control fifo:file", 1, "file is not a FIFO"),
    ("--control fifo:fifo,fifo", 2, "two different FIFOs"),
    ("--control fifo:,fifo", 2, "fifo:CTL[,ACK] or fd:N[,M]"),
    ("--control fd:", 2, "fd:N[,M]"),
    ("--control fd:-1", 2, "fd:N[,M]"),
    ("--control fd:0,1,2", 2, "fd:N[,M]"),
    ("--control fd:3", 1, "3 is not open for reading"),
    ("--control fd:4294967296", 1, "not open for reading"),
    ("--control fd:1", 1, "1 is not open for reading"),
    ("--control fd:0,9", 1, "9 is not open for writing"),
    ("-D -1", 2, "only --control can enable"),
    ("-D -2", 2, "whole milliseconds"),
    ("-D 1.5", 2, "whole milliseconds"),
    ("-S -o absent/t.kutap", 1, "create its folder first"),
    ("-S -o file/t.kutap", 1, "Not a directory"),
    ("-S -o /proc/t.kutap", 1, "cannot write in /proc/"),
    ("-S -o .", 2, "such as ./trace.kutap"),
    ("-S -o -", 2, "cannot be standard output"),
    ("-S -o /dev/null", 2, "cannot be a device"),
    ("-S -o " + "n" * 250, 2, "too long"),
    ("-S -o other.kutap", 1, "is not kutap's list of snapshots"),
    ("-S --group no-such-group", 2, "no group 'no-such-group'"),
    ("-S --on-snapshot ./file", 1, "no program that can be run"),
    ("-S --on-snapshot true;false", 1, "shell syntax"),
    ("-S --metrics absent/m.prom", 1, "create its folder first"),
    ("-S --metrics fifo", 1, "needs a regular file"),
    ("-S --latency-metrics", 2, "add --metrics"),
    ("--metrics m.prom --latency-metrics", 2, "add --snapshot"),
    ("-S --metrics m.prom --latency-metrics --max-series 5", 2, "200"),
    ("-S --report html", 2, "add a --trigger"),
    ("--trigger mark:x --report markdown", 2, "choose from html, pdf"),
    ("--trigger mark:x --max-snapshots 1", 2, "2 or more"),
    ("--trigger mark:x --after 2h", 2, "an hour"),
    ("--trigger mark:x --cooldown soon", 2, "'soon'"),
    ("--config absent", 1, "cannot read the config file absent"),
    ("--config .", 1, "Is a directory"),
    ("--config file -o ./file", 2, "is the same file as file"),
    ("--config file -S --metrics file", 2, "is the same file as file"),
    ("-o new.kutap --metrics ./new.kutap", 2, "is the same file as new.kutap"),
    ("-o file -- ./file", 2, "is the same file as ./file"),
    ("-o fifo --control fifo", 2, "--control and -o"),
    ("-o /dev/stdout --json", 2, "both need standard output"),
])
def test_bad_options(kutap, tmp_path, words, status, hint):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "file").touch()
    (tmp_path / ".other.snapshots").write_text("someone's notes\n")
    got, message = refusal(kutap, tmp_path, *words.split())
    assert got == status and hint in message


@pytest.mark.parametrize("words, hint", [
    ("--without switch", "needs the hook switch, so it cannot"),
    ("--with fault_end --without fault", "needs the hook fault_end, which needs fault, so that"),
    ("--without syscall --trigger request>1s", "needs the hook socket, which needs syscall, so"),
    ("--light --without transfer --trigger request>1s", "socket, which needs transfer, so"),
    ("--light --without wait_call --with futex", "futex, which needs wait_call, so"),
    ("--light --without socket --with transfer", "transfer, which needs socket, so"),
    ("--light --without syscall --trigger syscall:*>1s", "needs the hook syscall, so it cannot"),
    ("--light --without mark --trigger interval:job>1s", "needs the hook mark, so it cannot"),
    # These choices are sound, so it is the buffer that is refused.
    ("--light --without syscall --trigger request>1s", "too small"),
    ("--light --with syscall --without wait_call,transfer --trigger request>1s", "too small"),
    ("--without syscall --with wait_call,transfer,file --trigger request>1s", "too small"),
    ("--light --with fault_end", "too small"),
])
def test_hooks_that_others_need(kutap, tmp_path, words, hint):
    status, message = refusal(kutap, tmp_path, *words.split())
    assert status == 2 and hint in message


def test_the_list_of_hooks_shows_both_sets(kutap):
    rows = [line.split() for line in kutap("record", "--list-hooks").stdout.splitlines()]
    default = {row[0] for row in rows if row[1] == "on"}
    light = {row[0] for row in rows if row[2] == "light"}
    assert default - light == {"syscall", "fault", "fault_end", "mark", "softirq", "idle"}
    assert light - default == {"wait_call", "transfer"}


def test_a_malformed_rule(kutap, tmp_path):
    # Here the safety is a hook that does not exist, which is checked after the rules.
    status, message = refusal(kutap, tmp_path, "--trigger", "runqueue",
                              safety=["--source", "module", "--with", "no-such-hook"])
    assert status == 2 and "'runqueue>20ms', in quotes" in message


@pytest.mark.parametrize("text, hint", [
    (b"\n# comment\ntriger = mark:x", "line 3: there is no setting 'triger'; did you mean"),
    (b"[record]", "line 1: there is no setting '[record]'; write NAME = VALUE"),
    (b"output =\n", "line 1: write output = FILE"),
    (b"compress = maybe", "line 1: compress is yes or no"),
    (b"snapshot\nafter = soon", "--after (c.conf, line 2)"),
    (b"config = c.conf", "only one config file"),
    ("snapshot".encode("utf-16"), "UTF-8 text"),
    (b"\xef\xbb\xbf snapshot=yes \r\ncompress = no\r\n\toutput = '-'\r\n", "standard output"),
    (b"snapshot = On # why\routput = - # where\r", "cannot be standard output"),
    (b"; note\n\xef\xbb\xbfsnapshot\noutput = '-' ; it's where", "cannot be standard output"),
    (b"snapshot\noutput = -# where", "cannot be standard output"),
    (b"snapshot\r\ngroup = 'a # b' // who", "(c.conf, line 2): there is no group 'a # b'"),
    (b"group = it's#1 # isn't it", "no group 'it's#1'"),
    ("group\u00a0=\u00a0a\u00a0#\u00a0who".encode(), "there is no group 'a'"),
    (b"output = # where", "line 1: write output = FILE"),
    (b"output = \"x.kutap", "line 1: the quotes must enclose the whole value"),
    ("output = “x.kutap”".encode(), "line 1: “ is no quote here"),
    (b"output == x.kutap", "line 1: write one ="),
])
def test_bad_config_files(kutap, tmp_path, text, hint):
    (tmp_path / "c.conf").write_bytes(text)
    status, message = refusal(kutap, tmp_path, "--config", "c.conf")
    assert status == 2 and hint in message


@pytest.mark.parametrize("text, hint", [
    ("trigger = mark:timeout#why", "line 1: '#why' is taken as part of the value"),
    ("after = 500", "line 1): 500 means seconds"),
])
def test_doubtful_config_files(kutap, tmp_path, text, hint):
    (tmp_path / "c.conf").write_text(text)
    assert hint in kutap("record", "--config", "c.conf", "--list-hooks", cwd=tmp_path).stderr


@pytest.mark.parametrize("words, hint", [
    ("mark", "missing the label"),
    ("mark /", "the label is empty"),
    ("mark two words", "needs quotes"),
    ("mark job --id 7", "options come before"),
    ("mark depth 9223372036854775808", "64 bits"),
    ("mark /depth 1", "no interval"),
    ("status now", "unexpected 'now'"),
    ("snapshot --pid 0", "from 1 to"),
])
def test_misuse_of_the_companions(kutap, words, hint):
    done = kutap(*words.split(), check=False)
    assert done.returncode == 2 and hint in done.stderr


def test_a_mark_is_harmless_when_nobody_records(kutap):
    assert kutap("mark", "depth", "-3").stderr == ""
    assert "first 32 bytes" in kutap("mark", "x" * 33).stderr
