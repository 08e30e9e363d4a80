# SPDX-License-Identifier: MIT
"""Recording through the library alone."""

import subprocess

import pytest
from flight import fly, tracefs_is_slow


def example(guest, name):
    return guest.options.build / "examples" / name


def prepare(source):
    """The library loads no module, and without one it turns to tracefs."""
    return "modprobe kutap" if source == "module" else "modprobe -r kutap"


@pytest.mark.parametrize("name, is_shared", [("count_calls", True), ("count_calls_static", False)])
@tracefs_is_slow
@pytest.mark.parallel
def test_a_childs_100_calls_are_counted_live(guest, source, name, is_shared):
    program = example(guest, name)
    needs = subprocess.run(["readelf", "-d", program], capture_output=True, check=True).stdout
    assert (b"[libkutap.so" in needs) == is_shared
    result = guest.run(f"""
        {prepare(source)}
        while work calls 100; do sleep 0.01; done >/dev/null & noise=$!
        {program}; kill $noise""")
    assert result.stdout == "100 prctl calls\n"


@pytest.mark.slow
def test_a_trigger_wakes_the_descriptor(guest, share, kutap, source):
    fly(guest, source, f"""
        {prepare(source)}
        {example(guest, "flight_recorder")} mark:timeout >t.kutap 2>$d/log &
        await grep -q recording $d/log; kutap mark timeout; wait $!""")
    info = kutap.json("info", share / "t.kutap")
    assert info["complete"] and (info["source"], info["firing"]["rule"]) == (source, "mark:timeout")


@tracefs_is_slow
@pytest.mark.parallel
def test_live_reading_while_the_rings_turn_over(guest, source):
    result = guest.run(f"{prepare(source)}; live")
    assert result.stdout.splitlines() == [
        "30000 in order, 0 out of order", "0 from other CPUs", "second cursor: busy",
        "snapshot: whole"]


@pytest.mark.parametrize("source, way", [
    ("module", "stream"), ("module", "exhausted"), ("module", "snapshot"), *(
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [("module", "live"), ("module", "stream extras"), ("tracefs", "stream"),
                     ("tracefs", "snapshot extras"), ("module", "stream stacks"),
                     ("module", "exhausted stacks"), ("module", "exhausted samples"),
                     ("module", "snapshot stacks")])])
def test_each_failed_allocation_of_a_recorder_is_an_error(guest, kernel, source, way):
    if kernel.name != "6.12":
        pytest.skip("this is the library's doing, so one kernel is enough")
    places = guest.run(f"""
        {prepare(source)}
        {guest.options.build}/tests/record/starved_recorder {source} {way}
        test -z "$(ls /sys/kernel/tracing/instances)"
        """, timeout=3600).stdout
    assert int(places) >= 10
