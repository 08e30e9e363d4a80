# SPDX-License-Identifier: MIT
"""The hooks that are off unless asked for."""

import shutil
import struct
from collections import Counter
from functools import reduce
from operator import xor
from pathlib import Path

import pytest
from traces import numbers, own_events

from tools.guest import build_module

RECORD = "kutap record --source module"


def sampled(kutap, trace, tid):
    return Counter(event["name"] for event in own_events(kutap, trace, tid, "--type", "sample"))


def test_samples_name_the_function_of_a_program_that_has_gone(counting_guest, share, kutap):
    spinner, caller = numbers(counting_guest.run(f"""
        cp $(type -P work) /tmp/gone; work calls 1 >/dev/null
        {RECORD} --with sample -o /tmp/t.kutap -- sh -c '/tmp/gone spin 80; work calls 200000'
        rm /tmp/gone; mv /tmp/t.kutap ."""))
    names = sampled(kutap, share / "t.kutap", spinner)
    assert names["known_spinner"] >= 0.8 * names.total() > 10
    assert any("sys" in name for name in sampled(kutap, share / "t.kutap", caller))
    assert "known_spinner" in kutap("stats", share / "t.kutap", "--by", "symbol").stdout


def test_a_damaged_program_file_costs_only_its_names(counting_guest, share, kutap):
    """Its section headers are said to lie far beyond its end, which does not stop it running."""
    spinner, = numbers(counting_guest.run(f"""
        cp $(type -P work) /tmp/bad; printf '\\377\\377\\377\\177' | dd of=/tmp/bad bs=1 seek=40 \\
            conv=notrunc status=none
        {RECORD} --with sample -o /tmp/t.kutap -- /tmp/bad spin 80
        rm /tmp/bad; mv /tmp/t.kutap ."""))
    assert sampled(kutap, share / "t.kutap", spinner).most_common(1)[0][0] == "[bad]"


def test_program_files_are_parsed_without_privileges(guest, share, kutap):
    """An outer recording watches the parser: it gives up root before it maps the file."""
    guest.run(f"{RECORD} -o outer.kutap -- {RECORD} --with sample -o t.kutap -- work spin 300")
    calls = {}
    for event in kutap.json_lines("events", share / "outer.kutap", "--comm", "kutap-symbols",
                                  "--type", "syscall_enter"):
        calls.setdefault(event["tid"], []).append((event["name"], event["arg"]))
    parsers = [made for made in calls.values() if ("setresuid", 65534) in made]
    assert parsers
    for made in parsers:
        before = {name for name, _ in made[:made.index(("setresuid", 65534))]}
        assert not before & {"read", "pread64"}
        assert "mmap" in {name for name, _ in made[made.index(("setresuid", 65534)):]}


@pytest.mark.slow
def test_lockdown_withholds_kernel_addresses(boot, share, kutap):
    boot().run(f"""
        modprobe kutap; mount -t securityfs none /sys/kernel/security
        echo confidentiality >/sys/kernel/security/lockdown
        {RECORD} --with sample -o t.kutap -- sh -c 'work calls 200000; work spin 300'""")
    samples = kutap.json_lines("events", share / "t.kutap", "--type", "sample")
    in_kernel = [sample for sample in samples if not sample.get("user")]
    assert in_kernel and {(s["address"], s["name"]) for s in in_kernel} == {("0x0", "")}
    assert any(sample["name"] == "known_spinner" for sample in samples)


def test_ipc_is_near_one_where_a_cycle_is_an_instruction(counting_guest, kernel, share, kutap):
    result = counting_guest.run(f"work spin 1 >/dev/null; {RECORD} --with ipc -o /tmp/t.kutap -- "
                                "work spin 50; mv /tmp/t.kutap .")
    spans = kutap.json_lines("spans", share / "t.kutap", "--tid", *numbers(result),
                             "--kind", "user")
    ratios = [span.get("ipc_milli") for span in spans if span["dur_ns"] > 1_000_000]
    if kernel.arch == "arm64":
        assert len(ratios) > 5 and ratios == pytest.approx([1000] * len(ratios), rel=0.02)
    else:
        assert "no PMU" in result.stderr and set(ratios) == {None}


def test_each_ipi_has_a_sender(guest, kernel, lacked, share, kutap):
    guest.run(f"{RECORD} --with ipi,frequency -o t.kutap -- work moved-calls 20000")
    info = kutap.json("info", share / "t.kutap")
    assert "frequency" in info["hooks"]
    if kernel.name in ("5.10", "6.1"):
        assert info["missing_hooks"] == ["ipi", *lacked]
        return
    events = kutap.json_lines("events", share / "t.kutap", "--type", "ipi,irq_enter")
    for cpu in (0, 1):
        sent = sum(event.get("target_cpu") == cpu for event in events)
        received = sum(event["cpu"] == cpu and event["name"] in
                       ("reschedule", "call_function", "call_function_single", "IPI")
                       for event in events)
        # Several that are pending at once arrive as one, and so do those of the start and stop.
        assert sent + 2 >= received > 0


@pytest.mark.slow
def test_frequencies_and_stolen_time_come_back(guest, kernel, share, kutap):
    shutil.copy(build_module(kernel, Path(__file__).with_name("pretender")), share)
    guest.run(f"{RECORD} --with frequency -o t.kutap -- taskset 1 sh -c "
              "'work spin 50; insmod pretender.ko; work spin 50'; rmmod pretender")
    events = kutap.json_lines("events", share / "t.kutap", "--type", "frequency,steal")
    assert [(event["target_cpu"], event["khz"]) for event in events
            if event["type"] == "frequency"] == [(1, 2400000)]
    assert sum(event["steal_ns"] for event in events if event["type"] == "steal") >= 7_000_000


def test_packets_are_filtered_and_hashed_like_their_messages(guest, share, kutap):
    words = struct.unpack("<8I", b"KUTAP: a message to look for".ljust(32, b"\0"))
    guest.run(f"""ip link set lo up 2>/dev/null || true
        {RECORD} --packet-filter ffffffff:{words[0]:x} -o some.kutap -- \\
            {RECORD} --with packet -o all.kutap -- work packets 10""")

    def hashes(name, kind):
        return Counter((event["direction"], int(event["hash"], 16))
                       for event in kutap.json_lines("events", share / name, "--type", kind))

    wanted = reduce(xor, words)
    assert hashes("some.kutap", "packet") == {("in", wanted): 10, ("out", wanted): 10}
    assert hashes("some.kutap", "message") == {("out", wanted): 10}
    assert sorted(hashes("all.kutap", "packet").values()) == [10] * 4


def test_hooks_that_are_off_record_nothing(guest, share, kutap):
    guest.run(f"{RECORD} -o t.kutap -- work packets 10")
    assert not kutap.json_lines("events", share / "t.kutap",
                                "--type", "sample,ipi,packet,frequency")
    idle = kutap.json_lines("events", share / "t.kutap", "--type", "idle_enter,idle_exit")
    assert {event["type"] for event in idle} == {"idle_enter", "idle_exit"}
