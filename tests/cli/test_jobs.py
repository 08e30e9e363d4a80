# SPDX-License-Identifier: MIT
"""Every command gives the same with any --jobs, and shows progress only where it is safe."""

import os
import pty
import random
import re
import subprocess
import time
from pathlib import Path

import pytest

INCIDENTS = sorted(Path(__file__).parents[1].glob("incidents/traces/*.kutap"))
QUICK = ["info --json", "events --json", "spans --json", "requests --json", "stats --json",
         "explain --json", "export --format perfetto -o -", "trim -o -"]
OTHERS = ["stats --by resource", "explain --comm *", "top --once --json", "diff FILE --json",
          "export --format causes-csv -o -", "export --format waits-csv -o -",
          "export --format kutrace-json -o -", "export --format folded -o -",
          "flame --format svg -o -", "render --format svg -o -", "render --format html -o -",
          "render --format png --comm api* -o -", "report --format html -o -"]
TRACEPOINTS = "\n".join([
    "thread api 100", "thread db 200", "name tracepoint 7 app:tick", "0 0 run api", "0 1 run db",
    *(f"{i}us {i % 2} tracepoint 7 data{i}\n{i}us {i % 2} mark step{i} {i}"
      for i in range(1, 3000))])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assert_same(kutap, trace, commands, *selectors, jobs=(2, 3, 8)):
    succeeded = 0
    for command in commands:
        name, *options = (trace if word == "FILE" else word for word in command.split())
        alone, *others = (
            kutap(name, trace, *options, *selectors, "--jobs", count, text=False, check=False)
            for count in (1, *jobs))
        assert alone.returncode in (0, 1), alone.stderr
        succeeded += not alone.returncode
        for done in others:
            same = (done.stdout, done.stderr) == (alone.stdout, alone.stderr)
            assert same and done.returncode == alone.returncode, done.args
    assert succeeded > len(commands) / 2


def damage(trace, seed):
    rng, data = random.Random(seed), bytearray(trace.read_bytes())
    headers = [match.start() for match in re.finditer(b"\xc4KTc", data)]
    data[rng.choice(headers[3:]) + 9] ^= 0xff
    for _ in range(2):
        data[rng.randrange(len(data) // 4, len(data))] ^= 0xff
    trace.write_bytes(data[:-rng.randrange(1, 2000)] if seed % 2 else data)
    return trace


def test_every_command(kutap, mktrace):
    trace = damage(mktrace(events=20000, cpus=9, threads=60, wild=True, stacks=True), 2)
    assert_same(kutap, trace, QUICK + OTHERS, jobs=[3])


@pytest.mark.parametrize("seed", [1, *map(slow, range(2, 13))])
def test_varied_traces(kutap, mktrace, seed):
    machine = {"connections": 900} if seed % 3 == 1 else {"threads": 40 * seed, "wild": seed > 5}
    trace = mktrace(events=25000 * min(seed, 3), cpus=[4, 17, 70][seed % 3], seed=seed,
                    zstd=seed % 2 == 1, stacks=True, **machine)
    if seed % 4 > 1:
        damage(trace, seed // 4)
    end_ns = kutap.json("info", trace)["duration_ns"]
    window = [f"--from={end_ns // 3}ns", f"--to={end_ns // 2}ns"] if seed % 5 < 2 else []
    assert_same(kutap, trace, QUICK + OTHERS * (seed > 1), *window)


@pytest.mark.parametrize("trace", [INCIDENTS[0], *map(slow, INCIDENTS[1:])], ids=lambda t: t.stem)
def test_recorded_traces(kutap, trace):
    assert_same(kutap, trace, QUICK + OTHERS * (trace != INCIDENTS[0]), jobs=[2, 8])


def test_the_edges_of_a_trimmed_trace(kutap, tmp_path):
    end_ns = kutap.json("info", INCIDENTS[0])["duration_ns"]
    kutap("trim", INCIDENTS[0], f"--from={end_ns // 2}ns", "-o", tmp_path / "cut.kutap")
    assert_same(kutap, tmp_path / "cut.kutap", QUICK, jobs=[2])


@pytest.mark.parametrize("window", [[], ["--from=1ms", "--to=2ms"]])
def test_tracepoints_and_labels(kutap, mktrace, window):
    trace = mktrace(TRACEPOINTS)
    assert "app:tick" in kutap("events", trace, *window).stdout
    assert_same(kutap, trace, ["events --json", "export --format perfetto -o -"], *window, jobs=[2])


@pytest.mark.parametrize("value", ["0", "65", "-1", "two"])
def test_a_wrong_number_is_misuse(kutap, value):
    done = kutap("stats", "trace.kutap", "--jobs", value, check=False)
    assert done.returncode == 2 and "from 1 to 64" in done.stderr


@pytest.fixture(scope="module")
def long_trace(mktrace):
    return mktrace(events=40000, cpus=4, threads=20).read_bytes()


def run_late(kutap, trace, *words, delay_s=0.6, **streams):
    """Gives the trace late, as a long read would. Returns what the terminal and stderr got."""
    terminal, device = pty.openpty()
    process = subprocess.Popen([kutap.path, *words, "-"], stdin=subprocess.PIPE,
                               **{"stdout": device, "stderr": device, **streams})
    os.close(device)
    # This is more than a pipe holds, so the command has begun by the time that it is written.
    process.stdin.write(trace)
    process.stdin.flush()
    time.sleep(delay_s)
    process.stdin.close()
    shown = b""
    with open(terminal, "rb", buffering=0) as screen, pytest.raises(OSError):
        while more := screen.read(65536):
            shown += more
    with process:
        piped = process.stderr.read() if process.stderr else b""
        assert process.wait() == 0
    return shown.decode(), piped.decode()


def test_progress_is_erased_before_the_output(kutap, long_trace):
    shown, _ = run_late(kutap, long_trace, "info", "--json")
    drawn = re.fullmatch(r"(?:(kutap: reading: \d+%) *\r)+( +)\r(\{.*)\r\n", shown, re.S)
    assert drawn and len(drawn[2]) >= len(drawn[1]) and "reading" not in drawn[3]


def test_a_listing_has_progress_only_on_its_way_to_a_file(kutap, long_trace, tmp_path):
    words = ["events", "--type", "switch"]
    with open(tmp_path / "events.txt", "w") as file:
        assert "kutap: reading" in run_late(kutap, long_trace, *words, stdout=file)[0]
    assert "kutap: reading" not in run_late(kutap, long_trace, *words)[0]


@pytest.mark.parametrize("piped", ["stdout", "stderr"])
def test_no_progress_beside_a_pager_or_on_a_pipe(kutap, long_trace, piped):
    said = run_late(kutap, long_trace, "info", **{piped: subprocess.PIPE})
    assert "kutap: reading" not in "".join(said)


def test_a_short_command_has_no_progress(kutap, long_trace):
    start = time.monotonic()
    shown, _ = run_late(kutap, long_trace, "info", delay_s=0)
    assert "kutap: reading" not in shown or time.monotonic() - start >= 0.5
