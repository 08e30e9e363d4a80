# SPDX-License-Identifier: MIT
"""The module's socket and file hooks, against what talk.c knows that it did."""

import os
from collections import defaultdict

import pytest
from flight import fly, snapshots

SIDES = "accepted", "connected"
TALK = "talk {} kutap record --source module {} -o t.kutap -- sh -c 'echo; read _; {}'"


def end_of(event):
    if event["family"] != "unix":
        return event["local"], event["peer"]
    return event["name"], "accepted" if event.get("accepted") else "connected"


def talk(guest, options="", mode="all", at_end=""):
    """Each end's steps, and the rest of the other lines by their first word."""
    steps, said = defaultdict(list), defaultdict(list)
    for line in guest.run(TALK.format(mode, options, at_end)).stdout.splitlines():
        word, rest = line.split(" ", 1)
        if word == "step":
            local, peer, step, size = rest.split()
            steps[local, peer].append((step, int(size)))
        else:
            said[word].append(rest)
    return steps, said


def check_sequences(sender, receiver, unseen_bytes):
    """Every write and arrival begins where some read does, and the reads leave no other gap."""
    def sequences(events, step):
        return [event["sequence"] for event in events if event["step"] == step]

    reads = [event for event in receiver if event["step"] == "read"]
    starts = sequences(reads, "read")
    ends = [(read["sequence"] + read["bytes"]) % 2**32 for read in reads[:-1]]
    gaps = {end: (start - end) % 2**32 for end, start in zip(ends, starts[1:]) if start != end}
    assert list(gaps.values()) == unseen_bytes
    starts += gaps
    if reads:
        assert set(sequences(receiver, "arrive")) <= set(sequences(sender, "write")) <= set(starts)


def check_steps(kutap, trace, expected, said):
    ends = defaultdict(list)
    for event in kutap.json_lines("events", trace, "--type", "socket"):
        ends[end_of(event)].append(event)
    # The hook transfer reports a write as it ends, and by then its reader may have closed.
    for events in (ends[tuple(end.split())] for end in said["overtaken"]):
        events[-2:] = sorted(events[-2:], key=lambda event: event["step"] == "hangup")
    assert {end: [(event["step"], event.get("bytes", 0)) for event in events]
            for end, events in ends.items()} == expected
    for (local, peer), events in ends.items():
        if peer == "accepted":
            (own, other), = {(event["socket_id"], event["peer_socket_id"]) for event in events}
            assert {(event["socket_id"], event["peer_socket_id"], str(event["peer_pid"]))
                    for event in ends[local, "connected"]} == {(other, own, *said["pid"])}
        elif peer != "connected":
            check_sequences(ends[peer, local], events, [
                int(line.split()[2]) for line in said["unseen"]
                if line.startswith(f"{local} {peer} ")])
            sides = [{side for event in end for side in SIDES if event.get(side)}
                     for end in (events, ends[peer, local])]
            if local in said["no_backlog"]:
                assert sides == [set(), {"connected"}]
            elif peer not in said["no_backlog"]:
                assert sides in ([{"accepted"}, {"connected"}], [{"connected"}, {"accepted"}])


def synced_files(kutap, trace, tid):
    """The names within each call of fsync."""
    calls, names = [], set()
    for event in kutap.json_lines("events", trace, "--tid", tid, "--type",
                                  "resource,syscall_enter,syscall_exit"):
        if event["type"] == "resource":
            names.add(event["name"])
        elif event["type"] == "syscall_enter":
            names = set()
        elif event["name"] == "fsync":
            calls.append(names)
    return calls


def path_in_trace(kernel, path, mount="/tmp"):
    """What the module calls a file. With PREEMPT_RT it cannot follow mounts."""
    if kernel.name.endswith("-rt"):
        return "..." + path.removeprefix(mount).removesuffix(" (deleted)")
    return path


def check_files(kutap, trace, kernel, said):
    folder, = said["folder"]
    paths = [f"{folder}/{name}" for name in ("plain", "renamed", "renamed (deleted)",
                                             r"new\x0aline\xff")]
    paths = [path_in_trace(kernel, path) for path in paths]
    paths.append("..." + os.path.join("x" * 200, "x" * 200)[-224:])
    assert synced_files(kutap, trace, *said["pid"]) == [{path} for path in paths] + [set()]


def check_sleepers(kutap, trace, said):
    assert len(said["asleep"]) == 3
    for tid, kind, name in (line.split(" ", 2) for line in said["asleep"]):
        stall, = kutap.json("explain", trace, "--tid", tid)["stalls"]
        assert (kind, name) in [(part["resource"]["kind"], part["resource"]["name"])
                                for part in stall["parts"] if "resource" in part]


def test_steps_and_names_are_what_the_program_did(guest, kernel, share, kutap):
    steps, said = talk(guest)
    trace = share / "t.kutap"
    assert not kutap.json("info", trace)["lost_events"]
    check_steps(kutap, trace, steps, said)
    check_files(kutap, trace, kernel, said)
    check_sleepers(kutap, trace, said)


@pytest.mark.slow
def test_each_hook_can_be_left_out(guest, kernel, share, kutap):
    trace = share / "t.kutap"
    steps, said = talk(guest, "--without file")
    check_steps(kutap, trace, steps, said)
    assert not kutap.json_lines("events", trace, "--type", "resource")
    _, said = talk(guest, "--without socket")
    check_files(kutap, trace, kernel, said)
    assert not kutap.json_lines("events", trace, "--type", "socket")


@pytest.mark.slow
def test_the_slow_probes_record_the_same(boot, kernel, share, kutap):
    if kernel.arch != "amd64":
        pytest.skip("only x86 can be told to distrust its clock")
    steps, said = talk(boot(append="tsc=unstable"))
    trace = share / "t.kutap"
    assert kutap.json("info", trace)["clock"] == "monotonic"
    check_steps(kutap, trace, steps, said)
    check_files(kutap, trace, kernel, said)


def test_a_wrapped_snapshot_names_its_connection(guest, share, kutap):
    end = fly(guest, "module", """
        fly -S -o t.kutap --buffer 256k; talk sizes 4000; ask snapshot; land""").stdout.split()
    reads = [event for event in kutap.json_lines("events", snapshots(share)[0], "--type", "socket")
             if event["step"] == "read"]
    assert 1 < reads[0]["bytes"] < 3900
    assert [read["bytes"] for read in reads] == list(range(reads[0]["bytes"], 4001))
    assert {(*end_of(read), read["accepted"]) for read in reads} == {(*end, True)}


def test_quick_reads_of_a_file_are_not_named(counting_guest, share, kutap):
    counting_guest.run("kutap record -o /tmp/t.kutap -- cost read 4000; mv /tmp/t.kutap .")
    events = kutap.json_lines("events", share / "t.kutap", "--comm", "cost", "--type",
                              "resource,syscall_exit")
    assert sum(event["name"] == "read" for event in events) >= 5000
    # An interrupt can make one slow.
    assert sum(event["name"].endswith("/zero") for event in events) < 10
