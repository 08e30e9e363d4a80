# SPDX-License-Identifier: MIT
"""The socket and file hooks through tracefs, against what a program knows that it did."""

import json
from pathlib import Path

import pytest
from conversations import REPLY

pytestmark = pytest.mark.slow

CONVERSATIONS = f"python3 {Path(__file__).with_name('conversations.py')}"


@pytest.fixture(autouse=True)
def needs_python(kernel):
    if kernel.arch != "amd64":
        pytest.skip("the arm64 guest has no Python")


def steps(events):
    return [(event["step"], event.get("bytes", 0)) for event in events]


def sequences(events, step):
    return [event["sequence"] for event in events if event["step"] == step]


def check_tcp(link, events, truth):
    client, server = (
        [event for event in events
         if (event.get("local"), event.get("peer")) == (link[end], link[other])]
        for end, other in (("client", "server"), ("server", "client")))
    served = [("arrive", 10), ("read", 4), ("read", 6), ("write", 0)]
    called = [("write", 0), ("arrive", REPLY), ("read", REPLY)]
    if not link["old"]:
        served = [("establish", 0), ("accept", 0), *served,
                  ("hangup", 0), ("shutdown", 0), ("close", 0)]
        called = [("connect", 0), *called, ("shutdown", 0), ("close", 0)]
    assert (steps(server), steps(client)) == (served, called), link
    request, = sequences(client, "write")
    assert sequences(server, "arrive") == [request]
    assert sequences(server, "read") == [request, (request + 4) % 2**32]
    assert sequences(server, "write") == sequences(client, "arrive") == sequences(client, "read")
    assert all(event.get("accepted") for event in server)
    assert all(event.get("connected") for event in client)
    assert {(event["family"], event["network_namespace"]) for event in client + server} == {
        ("tcp6" if link["kind"] == "tcp6" else "tcp4", truth["namespace"])}


def check_unix(link, events, truth):
    """Takes the link's events from the front of the list."""
    expected = [("client", "write", 0), ("server", "read", 4), ("server", "read", 6),
                ("server", "write", 0), ("client", "read", REPLY)]
    if not link["old"]:
        expected = [("client", "connect", 0), ("server", "accept", 0), *expected,
                    ("client", "close", 0), ("server", "close", 0)]
    own = [events.pop(0) for _ in expected]
    client, server = own[0]["socket_id"], own[0]["peer_socket_id"]
    ends = {(client, server): "client", (server, client): "server"}
    assert max(int(client), int(server)) < 2**53, "a kernel address"
    assert [(ends[event["socket_id"], event["peer_socket_id"]], *step)
            for event, step in zip(own, steps(own))] == expected, link
    for event in own:
        side = None if link["kind"] == "pair" else event["socket_id"] == server
        assert (event["name"], event["peer_pid"]) == (link["path"], truth["pid"])
        assert (bool(event.get("accepted")), bool(event.get("connected"))) == (
            side is True, side is False), link


def check_files(events, truth):
    """Each file is waited for three times, of which the first is too soon to be named surely."""
    named, waits = [], []
    for event in events:
        if event["type"] == "resource":
            named.append(event)
        elif event["type"] == "syscall_enter":
            named = []
            if event["name"] in ("dup2", "dup3"):
                waits.append([])
        elif event["name"] == "flock" and waits:
            waits[-1] += named
    for file, resources in zip(truth["files"], waits, strict=True):
        assert len(resources) in (2, 3)
        for resource in resources:
            assert (resource["kind"], resource["name"], resource["device"]) == (
                "file", file["name"], file["device"])
            assert resource["inode"] in (file["inode"], truth["unknown_inode"])
    assert truth["pipe"] in [event["inode"] for event in events if event.get("kind") == "pipe"]


def test_sockets_and_files_under_lockdown(boot, kernel, share, kutap):
    guest = boot(append="module.sig_enforce=1 lockdown=integrity", install_module=False)
    truth = json.loads(guest.run(f"{CONVERSATIONS} --source tracefs -o t.kutap").stdout)
    truth["unknown_inode"] = "0" if kernel.name == "5.10" else None
    trace = share / "t.kutap"
    info = kutap.json("info", trace)
    assert not info["lost_events"] and not {"socket", "file"} & set(info["missing_hooks"])
    assert any("short call" in sentence for sentence in info["limitations"])
    assert not any("could not probe" in sentence for sentence in info["limitations"])

    events = kutap.json_lines("events", trace, "--type", "socket")
    unix = [event for event in events if event["family"] == "unix" and event["pid"] == truth["pid"]]
    for link in truth["links"]:
        if "path" in link:
            check_unix(link, unix, truth)
        else:
            check_tcp(link, events, truth)
    assert not unix
    assert steps(event for event in events if event["tid"] == truth["early_tid"]) == [("read", 5)]
    check_files(kutap.json_lines("events", trace, "--tid", truth["pid"], "--type",
                                 "resource,syscall_enter,syscall_exit"), truth)


def test_a_wrapped_snapshot_knows_its_old_connections(guest, share, kutap):
    (share / "talk.py").write_text("""if 1:
        import os, socket, subprocess
        listener = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(listener.getsockname())
        server = listener.accept()[0]
        os.mkfifo("/tmp/ctl"), os.mkfifo("/tmp/ack")
        control, acks = os.open("/tmp/ctl", os.O_RDWR), os.open("/tmp/ack", os.O_RDWR)
        recorder = subprocess.Popen("kutap record --source tracefs -S --buffer 128k -o t.kutap "
                                    "--control fifo:/tmp/ctl,/tmp/ack".split())
        def ask(command):
            os.write(control, command + b"\\n")
            os.read(acks, 100)
        ask(b"ping")
        os.sched_setaffinity(0, {0})
        for size in range(1, 4001):
            client.send(bytes(size))
            server.recv(size, socket.MSG_WAITALL)
        ask(b"snapshot")
        ask(b"stop")
        os.unlink("/tmp/ctl"), os.unlink("/tmp/ack")
        print(client.getsockname()[1], server.getsockname()[1], recorder.wait())""")
    client, server, status = guest.run("python3 talk.py").stdout.split()
    reads = [event for event in kutap.json_lines("events", min(share.glob("t.*.kutap")),
                                                 "--type", "socket") if event["step"] == "read"]
    first = reads[0]["bytes"]
    assert status == "0" and 1 < first < 3900
    assert [event["bytes"] for event in reads] == list(range(first, 4001))
    assert {(event["local"], event["peer"], event["accepted"]) for event in reads} == {
        (f"127.0.0.1:{server}", f"127.0.0.1:{client}", True)}
