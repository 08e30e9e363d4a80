# SPDX-License-Identifier: MIT
"""The manual pages agree with the program, the headers and the format."""

import re
import struct
import subprocess

import pytest

from tools.guest import CHECKOUT
from tools.guest.host import call


@pytest.fixture(scope="module")
def page(build_dir):
    """A page as its reader sees it, on one line."""
    def read(name):
        text = call("mandoc", "-T", "utf8", build_dir / "man" / name)
        return " ".join(re.sub(".\b", "", text).split())

    return read


def test_every_page_is_sound_roff(build_dir):
    call("mandoc", "-T", "lint", "-W", "warning", *build_dir.glob("man/*.[135]"))


def test_each_command_has_a_page_with_all_of_its_help(kutap, page):
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", kutap("--help").stdout, re.M)
    assert "doctor" in commands
    overview = page("kutap.1")
    for command in commands:
        assert f"kutap-{command}(1)" in overview
        text = page(f"kutap-{command}.1")
        for part in re.split(r"^Usage:|^\w[^.\n]*:$|\n\n", kutap(command, "--help").stdout,
                             flags=re.M):
            assert " ".join(part.split()) in text


def test_the_library_page_has_every_function(page):
    headers = "".join(path.read_text() for path in CHECKOUT.glob("[lr]*/include/kutap/*.h"))
    functions = set(re.findall(r"\bkutap_\w+\(", headers))
    assert len(functions) > 50
    assert functions <= set(re.findall(r"\bkutap_\w+\(", page("libkutap.3")))


def format_constants():
    """Such as "0x206 WAKEUP", as the page heads its paragraphs."""
    uapi = (CHECKOUT / "module/uapi/kutap.h").read_text()
    for name, value in re.findall(r"#define KUTAP_(?:ENTRY|RECORD)_(\w+) (\w+)", uapi):
        if name not in ("SHIFT", "RETURN", "MAX_PAYLOAD", "ARG_MASK"):
            yield f"{value} {name}"
    layout = re.sub(r"/\*.*?\*/", "", (CHECKOUT / "lib/format/file.h").read_text(), flags=re.S)
    for body in re.findall(r"enum \w+ \{(.*?)\}", layout, re.S):
        value = -1
        for name, given in re.findall(r"KT_[A-Z]+_(\w+)(?: = (\d+))?,", body):
            value = int(given) if given else value + 1
            yield f"{value} {name}"


def test_the_format_page_has_every_constant():
    constants = set(format_constants())
    assert len(constants) > 60
    source = (CHECKOUT / "man/kutap.5.in").read_text()
    assert constants <= set(re.findall(r"^\.B (.*)", source, re.M))


def chunks(data):
    """This and the next follow kutap(5), and share nothing with the library."""
    assert data[:16] == b"\x89KUTAP\r\n\1" + bytes(7)
    at = 16
    while at < len(data):
        magic, kind, flags, codec, stored, raw, cpu, _, ticks = struct.unpack_from(
            "<4sHBBIIIIQ", data, at)
        payload = data[at + 48:at + 48 + stored]
        at += 48 + stored
        if codec:
            payload = subprocess.check_output(["zstd", "-dc"], input=payload)
        assert (magic, len(payload)) == (b"\xc4KTc", raw)
        if codec == 2:
            words = [0]
            for i in range(raw // 8):
                planes = int.from_bytes(payload[i::raw // 8], "little")
                words.append((planes + (words[-1] >> 44 << 44)) % 2**64)
            payload = struct.pack(f"<{raw // 8}Q", *words[1:])
        yield kind, flags, cpu, ticks, payload


def system_calls(data):
    """The time, CPU and thread of each."""
    now, running = {}, {}
    for kind, flags, cpu, ticks, payload in chunks(data):
        if kind == 1:
            shift, hz, start = struct.unpack_from("<IQQ", payload, 4)
        if kind != 3:
            continue
        now[cpu] = now[cpu] if flags & 1 else ticks
        words = struct.unpack(f"<{len(payload) // 8}Q", payload)
        at = 0
        while at < len(words):
            stamp, event, arg = words[at] >> 44, words[at] >> 32 & 0xfff, words[at] & 0xffffffff
            at += 2 if event in (0x280, 0x281) else event >> 4 & 15 if event < 0x200 else 1
            step = (stamp - now[cpu]) % 2**20
            now[cpu] += step - 2**20 * (step > 0xe0000)
            if event == 0x230:
                now[cpu] = arg << 20 | stamp
            elif 0x220 <= event < 0x230 or (event & 0xf0f == 0x10f and arg >> 24 == 2):
                running[cpu] = arg & 0x3fffff
            elif event & 0xa00 == 0x800 and event != 0xdff:
                yield (now[cpu] - start) * 2**shift * 10**9 / hz, cpu, running[cpu]


@pytest.mark.parametrize("zstd", [False, True])
def test_the_format_page_is_enough_to_write_a_reader(kutap, mktrace, zstd):
    trace = mktrace(events=30000, cpus=2, zstd=zstd)
    ours = sorted(system_calls(trace.read_bytes()), key=lambda call: call[1])
    theirs = sorted(kutap.json_lines("events", trace, "--type", "syscall_enter"),
                    key=lambda event: event["cpu"])
    assert len(ours) == len(theirs) > 1000
    for (time_ns, cpu, tid), event in zip(ours, theirs):
        assert (cpu, tid) == (event["cpu"], event["tid"]) and abs(time_ns - event["time_ns"]) <= 1
