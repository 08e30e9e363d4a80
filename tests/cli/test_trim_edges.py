# SPDX-License-Identifier: MIT
"""The requests and sleeps that cross the edges of a trimmed trace."""

import csv
import io
import random
import re
import struct

import pytest

# A client asks a proxy, which asks a database over a Unix socket and replies in two parts. The
# database waits for its disk behind a backup. A second request is left unread.
CHAIN = """
name device 0x800000 sda
thread proxy 100
thread db 200
thread backup 300
tcp front 10.0.0.1:80 10.0.0.2:5000 +accepted
tcp other 10.0.0.1:80 10.0.0.3:5000 +accepted
unix call 5 6 path=/run/secret.sock +connected
unix served 6 5 path=/run/secret.sock +accepted
file log /srv/secret.log device=8:0
0 0 run proxy
0 1 run db
0 2 run backup
1ms 2 block_queue 0x800000 1000 2048 +write
2ms 2 block_issue 0x800000 1000 2048
10ms 2 socket establish front
11ms 2 socket arrive front 5 1000
15ms 2 socket arrive other 6 3000
20ms 0 socket accept front
25ms 0 socket read front 5 1000
30ms 0 socket write call 4
31ms 0 syscall_enter read 4
32ms 0 switch idle sleeping
35ms 1 socket read served 4
40ms 1 syscall_enter fsync 3
41ms 1 block_queue 0x800000 100 8 +write
42ms 1 switch idle io
55ms 2 block_complete 0x800000 1000 2048
55ms 2 block_issue 0x800000 100 8
60ms 2 block_complete 0x800000 100 8
60ms 2 wakeup db 1 +irq
61ms 1 switch db
65ms 1 resource log
65ms 1 syscall_exit fsync 0
70ms 1 syscall_enter write 5
70ms 1 socket write served 2
71ms 1 wakeup proxy 0
72ms 1 syscall_exit write 2
73ms 0 switch proxy
75ms 0 socket read call 2
75ms 0 syscall_exit read 2
80ms 0 socket write front 7 2000
90ms 0 socket write front 7 2007
end 100ms
"""
EDGES_MS = [0, 10.5, 13, 22, 27, 33, 45, 57, 63, 71, 77, 85, 100]


@pytest.fixture
def trim(kutap, tmp_path):
    def run(trace, from_ns, to_ns, *options):
        kutap("trim", trace, "--from", f"{from_ns}ns", "--to", f"{to_ns}ns", *options,
              "-o", tmp_path / "out")
        return tmp_path / "out"

    return run


def table(kutap, trace, name):
    text = kutap("export", trace, "--format", f"{name}-csv", "-o", "-").stdout
    return [{key: int(cell) if cell.isdigit() else cell for key, cell in row.items()}
            for row in csv.DictReader(io.StringIO(text))]


def crop(rows, from_ns, to_ns):
    """With `cut` for whether each began before the window, and ended after it."""
    for row in rows:
        start_ns, end_ns = row["start_ns"], row["start_ns"] + row["dur_ns"]
        if start_ns < to_ns and end_ns >= from_ns:
            yield row | dict(start_ns=max(start_ns - from_ns, 0),
                             dur_ns=min(end_ns, to_ns) - max(start_ns, from_ns),
                             cut=(start_ns < from_ns, end_ns >= to_ns))


def described(requests, hidden=()):
    ids = set() if "parent_id" in hidden else {request["id"] for request in requests}
    keys = {"side", "local", "peer", "start_ns", "dur_ns", "finished", "start_unseen", "lost",
            "overlapped", "stream", "request_sequence"} - set(hidden)
    return sorted(([request[key] for key in sorted(keys)], request["parent_id"] in ids)
                  for request in requests)


def assert_same_requests(whole, got, from_ns, to_ns, hidden=()):
    wanted = [row | dict(start_unseen=int(row["start_unseen"] or row["cut"][0]),
                         finished=int(row["finished"] and not row["cut"][1]))
              for row in crop(whole, from_ns, to_ns)]
    assert described(got, hidden) == described(wanted, hidden), (from_ns, to_ns)


def assert_same_waits(whole, got, from_ns, to_ns, hidden=()):
    def brief(row):
        keys = "start_ns dur_ns tid reason resource_kind resource device peer_pid blocker_pid"
        return [str(row[key]) for key in keys.split() if key not in hidden]

    assert sorted(map(brief, got)) == sorted(
        brief(row) for row in crop(whole, from_ns, to_ns) if row["dur_ns"]), (from_ns, to_ns)


@pytest.mark.parametrize("from_ms", EDGES_MS[:-1])
def test_what_crosses_an_edge_is_cut_to_it_and_says_so(kutap, mktrace, trim, from_ms):
    trace, from_ns = mktrace(CHAIN), int(from_ms * 1e6)
    requests, waits = table(kutap, trace, "requests"), table(kutap, trace, "waits")
    assert len(requests) == 4 and [wait["blocker_pid"] for wait in waits] == [300, ""]
    for to_ns in [int(ms * 1e6) for ms in EDGES_MS if ms > max(from_ms, 11)][::2]:
        copy = trim(trace, from_ns, to_ns)
        # A copy of a copy no longer knows whom a thread was working for as it began.
        for hidden in [], ["parent_id"]:
            assert_same_requests(requests, table(kutap, copy, "requests"), from_ns, to_ns, hidden)
            assert_same_waits(waits, table(kutap, copy, "waits"), from_ns, to_ns)
            copy = trim(copy, 0, to_ns - from_ns)


def test_a_window_without_events_still_has_its_stall(kutap, mktrace, trim):
    copy = trim(mktrace(CHAIN), 45_000_000, 50_000_000)
    assert {(row["service"], row["tid"], row["queued_ns"])
            for row in table(kutap, copy, "requests")} == {
        ("proxy :80", 100, 0), ("proxy :80", 100, 5_000_000),
        ("db unix:/run/secret.sock", 100, 0), ("db unix:/run/secret.sock", 200, 0)}
    assert [(row["resource"], row["queued_ns"]) for row in table(kutap, copy, "waits")
            if row["tid"] == 200] == [("/srv/secret.log", 5_000_000)]


def test_redacting_keeps_them_without_their_names(kutap, mktrace, trim):
    trace, window = mktrace(CHAIN), (45_000_000, 85_000_000)
    copy = trim(trace, *window, "--redact")
    requests, waits = table(kutap, copy, "requests"), table(kutap, copy, "waits")
    assert_same_requests(table(kutap, trace, "requests"), requests, *window, ["local", "peer"])
    assert_same_waits(table(kutap, trace, "waits"), waits, *window, ["resource"])
    text = str(requests + waits)
    assert not [word for word in ("secret", "10.0.0", "proxy", "db") if word in text]


def test_without_a_cpu_no_request_is_sure(kutap, mktrace, trim):
    requests = table(kutap, trim(mktrace(CHAIN), 0, 100_000_000, "--cpu", "1,2"), "requests")
    assert requests and all(row["lost"] and row["dur_ns"] <= 1_000_000 for row in requests)


def test_random_windows_of_a_busy_server(kutap, mktrace, trim):
    trace = mktrace(events=20000, connections=40)
    requests, choose = table(kutap, trace, "requests"), random.Random(1)
    duration_ns = kutap.json("info", trace)["duration_ns"]
    for _ in range(10):
        window = sorted(choose.sample(range(duration_ns), 2))
        assert_same_requests(requests, table(kutap, trim(trace, *window), "requests"), *window)


@pytest.mark.parametrize("seed", range(6))
def test_nonsense_at_the_edges_stays_within_the_trace(kutap, mktrace, seed):
    choose = random.Random(seed)

    def noise(count):
        return bytes(choose.choice([0, 0, 0, 1, 2, 255]) for _ in range(count))

    def request():
        ends = struct.pack("<QQ44xHH", *choose.sample([5, 6, 0], 2), 2, choose.randrange(4))
        return (ends + noise(152) + struct.pack("<q", choose.randrange(2 ** 60)) + noise(12)
                + bytes([choose.randrange(4)]) + noise(3))

    script = CHAIN + "fact trimmed 1\n" + "".join(
        f"name edge_request {i} {request().hex()} scope={scope}\n"
        for i in range(20) for scope in (0, 2, 4))
    wait = noise(128) + struct.pack("<qII", choose.randrange(2 ** 60), seed * 2, seed)
    script += f"name edge_wait 42000000 {wait.hex()} scope=200\n"
    trace = mktrace(script + f"name edge_wait 42000000 odd scope={2 << 24 | 200}")
    rows = table(kutap, trace, "requests") + table(kutap, trace, "waits")
    assert len(rows) > 2
    for row in rows:
        assert 0 <= (row["queued_ns"] or 0) <= row["dur_ns"] <= 100_000_000 - row["start_ns"]
    kutap("explain", trace)


@pytest.mark.parametrize("from_ms, to_ms", [(500, 2100), (0, 1500), (500, 1500)])
def test_explain_follows_a_cut_request_to_the_same_culprit(kutap, mktrace, trim, from_ms, to_ms):
    # The backup takes 2 s longer.
    trace = mktrace(re.sub(r"\d+(?=ms)", lambda ms: str(int(ms[0]) + 2000 * (int(ms[0]) > 50)),
                           CHAIN))
    copy = trim(trace, from_ms * 1_000_000, to_ms * 1_000_000)
    for path in trace, copy:
        request, = [row for row in table(kutap, path, "requests") if row["peer"] == "10.0.0.2:5000"]
        stall = kutap.json("explain", path, "--request", request["id"])["stalls"][0]
        assert (stall["root_cause"]["thread_tid"], stall["culprit"]["pid"]) == (200, 300)
