# SPDX-License-Identifier: MIT
"""Builds programs with known stacks, and talks to tests/symbols/session.c about them."""

import os
import re
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "symbols"


def call(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True,
                          **options).stdout


def compile_subject(path, *flags):
    call("gcc", "-O2", "-fomit-frame-pointer", "-Wl,-z,now,--build-id", *flags,
         SOURCES / "subject.c", "-o", path)
    return path


def build_id(program):
    return re.search(r"Build ID: (\w+)", call("readelf", "-n", program))[1]


def offset_of(program, symbol):
    """In the file, which need not be the address."""
    address = int(re.search(rf"^(\w+) \w {re.escape(symbol)}(@.*)?$",
                            call("nm", program) or call("nm", "-D", program), re.M)[1], 16)
    offset, start = re.search(r"LOAD +(\w+) (\w+) .* R E", call("readelf", "-lW", program)).groups()
    return address - int(start, 16) + int(offset, 16)


def split_by_id(program, folder):
    """Puts its debug file in the folder, as a debug package would."""
    name = build_id(program)
    path = folder / ".build-id" / name[:2] / f"{name[2:]}.debug"
    path.parent.mkdir(parents=True)
    call("objcopy", "--only-keep-debug", program, path)
    return path


class Session:
    def __init__(self, build_dir, *options, helper=None):
        helper = helper or (build_dir / "lib/kutap-symbols").resolve()
        self.process = subprocess.Popen(
            [build_dir / "tests/symbols/symbols_session", *map(str, options)], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, errors="replace",
            env={**os.environ, "KUTAP_SYMBOLS_HELPER": str(helper), "GODEBUG": "asyncpreemptoff=1"})

    def __call__(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        lines = []
        while (line := self.process.stdout.readline()) != ".\n":
            assert line, "the session ended"
            lines.append(line.rstrip("\n").split("\t"))
        return lines

    def run(self, *command):
        return int(self("run", *command)[0][0])

    def stack(self, *how):
        return self("stack", *how)[0]

    def name(self, offset):
        return self("name", offset)[-1][0]

    def helpers(self):
        """The supervisor's and the parser's process ids."""
        def child(pid):
            return int(call("pgrep", "-n", "-P", pid, "-x", "kutap-symbols"))
        supervisor = child(self.process.pid)
        return supervisor, child(supervisor)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0
