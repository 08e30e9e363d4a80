# SPDX-License-Identifier: MIT
"""Help, misuse and standard streams, which all commands share."""

import os
import re
import shlex
import signal

import pytest


@pytest.fixture(scope="module")
def trace(mktrace):
    return mktrace(events=20000)


def test_version(kutap):
    assert re.fullmatch(r"kutap \d+\.\d+\.\d+\n", kutap("--version").stdout)


def test_each_command_has_help_whose_examples_use_its_options(kutap):
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", kutap("--help").stdout, re.M)
    assert {"info", "events", "spans"} <= set(commands)
    for command in commands:
        text = kutap(command, "--help").stdout
        assert text == kutap("help", command).stdout == kutap(command, "-h").stdout
        assert text.startswith(f"Usage: kutap {command}")
        body, examples = text.split("\nExamples:\n")
        options = re.findall(r"^  (?:(-\w), |    )(--[\w-]+)", body, re.M)
        known = {spelling for option in options for spelling in option}
        uses = re.findall(rf"^  \S*.*?\bkutap {command}\b(.*?)(?: -- | [|&]|[;)]|$)", examples,
                          re.M)
        assert uses
        for use in uses:
            typed = {word.split("=")[0] for word in shlex.split(use)}
            assert {word for word in typed if re.match(r"--?[A-Za-z]", word)} <= known


@pytest.mark.parametrize("words, hint", [
    ("", "missing a command"),
    ("evnets", "did you mean 'events'?"),
    ("frobnicate", "no command 'frobnicate'\n"),
    ("--json info FILE", "the command comes before"),
    ("info", "missing the trace file"),
    ("info FILE more", "unexpected 'more'"),
    ("info FILE --jsno", "did you mean '--json'?"),
    ("info FILE --js", "did you mean '--json'?"),
    ("info FILE --ti 5", "did you mean '--tid'?"),
    ("info FILE --json=yes", "takes no value"),
    ("info FILE -x", "no option '-x'"),
    ("info FILE --from", "--from needs a value"),
    ("events FILE --type swtich", "did you mean 'switch'?"),
    ("spans FILE --kind everything", "choose from user, kernel"),
    ("spans FILE --min-duration long", "'long'"),
    ("spans FILE --from yesterday", "'yesterday'"),
    ("spans FILE --from 2ms --to 1ms", "the window is empty"),
    ("spans FILE --from 1ms --to 1ms", "the window is empty"),
    ("spans FILE --from 1h", "end of the trace, which lasts"),
    ("spans FILE --to 0", "start of the trace"),
    ("spans FILE --cpu 9", "whose CPUs are 0-3"),
    ("spans FILE --cpu 3-1", "such as 0,4-7"),
    ("spans FILE --cpu 1,", "such as 0,4-7"),
    ("spans FILE --cpu 0-4294967295", "such as 0,4-7"),
    ("spans FILE --tid nginx", "use --comm"),
    ("spans FILE --pid 4294967297", "takes ids"),
    ("spans FILE --comm a,,b", "empty name"),
])
def test_misuse_is_explained(kutap, trace, words, hint):
    done = kutap(*[trace if word == "FILE" else word for word in words.split()], check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert hint in done.stderr
    assert "--help" in done.stderr


def test_standard_input_may_be_a_file_or_a_pipe(kutap, trace):
    wanted = kutap.json("info", trace)
    with trace.open("rb") as file:
        assert kutap.json("info", "-", stdin=file) == wanted
    assert kutap.json("info", "-", input=trace.read_bytes(), text=False) == wanted


@pytest.mark.parametrize("words", ["info", "events", "spans --json", "spans --help"])
def test_a_full_disk_is_a_failure(kutap, trace, words):
    with open("/dev/full", "w") as full:
        done = kutap(*words.split(), trace, stdout=full, check=False)
    assert done.returncode == 1
    assert done.stderr == "kutap: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize("signal_kills, status", [(True, -signal.SIGPIPE), (False, 0)])
def test_a_closed_pipe_is_quiet(kutap, trace, signal_kills, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = kutap("events", trace, stdout=writer, check=False, restore_signals=signal_kills)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, "")
