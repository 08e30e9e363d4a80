# SPDX-License-Identifier: MIT
"""kutap requests, --port and stats --by service, on scripted conversations."""

import subprocess

import pytest
from light import lighten

US, MS, S = 1000, 1_000_000, 1_000_000_000
FLAGS = {"start_unseen", "lost", "overlapped", "stream"}

# The server has CPU 0 and the client CPU 1. Sockets `s` and `c` are the two ends of a connection.
HEAD = """
thread web 100
thread app 200
tcp s 127.0.0.1:80 127.0.0.1:50000 +accepted
tcp c 127.0.0.1:50000 127.0.0.1:80 +connected
tcp s2 127.0.0.1:80 127.0.0.1:50002 +accepted
unix us 11 12 path=/run/web.sock +accepted
unix uc 12 11 path=/run/web.sock +connected
0 0 run web
0 1 run app
"""


def call(name, at, cpu, step, socket, size, sequence=0, took=2 * US):
    """A system call whose step comes at its end."""
    return (f"{at}ns {cpu} syscall_enter {name} 3\n"
            f"{at + took}ns {cpu} socket {step} {socket} {size} {sequence}\n"
            f"{at + took}ns {cpu} syscall_exit {name} {size}\n")


def read(at, size=100, socket="s", cpu=0, sequence=0):
    return call("read", at - 2 * US, cpu, "read", socket, size, sequence)


def write(at, size=500, socket="s", cpu=0, sequence=0, took=5 * US):
    """As the module records it: at the call's start, with its count as the result."""
    return (f"{at}ns {cpu} syscall_enter write 3\n"
            f"{at}ns {cpu} socket write {socket} 0 {sequence}\n"
            f"{at + took}ns {cpu} syscall_exit write {size}\n")


def step(at, name, socket="s", size=0, sequence=0, cpu=0):
    return f"{at}ns {cpu} socket {name} {socket} {size} {sequence}\n"


def ask(at, size=100, socket="s"):
    return step(at, "arrive", socket, size) + read(at + 50 * US, size, socket)


def turn(at, dur=MS, socket="s"):
    return ask(at, socket=socket) + write(at + dur, socket=socket)


def sleep(start, end, name="epoll_wait"):
    return (f"{start}ns 0 syscall_enter {name} 3\n{start}ns 0 switch idle sleeping\n"
            f"{end}ns 0 wakeup web\n{end}ns 0 switch web\n{end}ns 0 syscall_exit {name} 1\n")


def idle(start, end, name="epoll_wait"):
    return sleep(start + 20 * US, end - 20 * US, name)


def connect(at, accepted):
    return step(at, "establish") + step(accepted, "accept")


WARM = turn(1 * MS) + turn(3 * MS) + turn(5 * MS)
WARMED = [(1 * MS, MS), (3 * MS, MS), (5 * MS, MS)]


def brief(request):
    words = sorted(FLAGS & set(request)) + ["unfinished"] * (not request["finished"])
    return (request["start_ns"], request["dur_ns"], *words)


@pytest.fixture
def make(mktrace):
    return lambda script, end=10 * S: mktrace(f"{HEAD}{script}end {end}ns\n")


@pytest.fixture
def served(kutap, make):
    return lambda script: kutap.json_lines("requests", make(script), "--side", "server")


CASES = {
    "a request in several reads":
        (ask(MS, 5) + ask(2 * MS, 9000) + read(3 * MS, 10) + write(4 * MS) + write(5 * MS),
         [(MS, 4 * MS)]),
    "a writer preempted after sending":
        (ask(MS) + write(2 * MS, took=S), [(MS, MS)]),
    "a write that sleeps for room":
        (ask(MS) + write(2 * MS, took=2 * S)
         + "3ms 0 switch idle sleeping\n1s 0 wakeup web\n1100ms 0 switch web\n", [(MS, S - MS)]),
    "a write that finds no room":
        (ask(MS) + write(2 * MS) + write(3 * MS, -11) + idle(3 * MS, S) + write(S), [(MS, S - MS)]),
    "a request that brings its connection":
        (connect(MS, S) + step(2 * MS, "arrive", size=100) + read(S + MS) + write(S + 2 * MS),
         [(MS, S + MS)]),
    "a connection that sits idle": (connect(MS, 2 * MS) + turn(5 * S), [(5 * S, MS)]),
    "a connection that is only closed":
        (connect(MS, 2 * MS) + step(S, "hangup") + step(S, "close"), []),
    "a server that speaks first": (connect(MS, 2 * MS) + write(3 * MS) + turn(S), [(S, MS)]),
    "a greeting that was kept waiting":
        (connect(MS, S) + write(S + MS) + turn(2 * S), [(MS, S), (2 * S, MS)]),
    "a notice that nothing asked for":
        (WARM + idle(6 * MS, S) + write(S) + turn(S + MS),
         WARMED[:2] + [(5 * MS, MS, "stream"), (S + MS, MS)]),
    "frequent notices":
        (turn(MS) + "".join(idle(at - 2 * MS, at) + write(at)
                            for at in range(4 * MS, 400 * MS, 2 * MS)), [(MS, MS, "stream")]),
    "an alert at an idle timeout":
        (WARM + idle(6 * MS, S) + write(S, 24) + step(S + MS, "close"), WARMED),
    "an error at an idle timeout":
        (WARM + idle(6 * MS, S) + write(S, 120) + step(S + MS, "close"), WARMED),
    "an alert right after the reply":
        (turn(MS) + write(3 * MS, 24) + step(4 * MS, "close"), [(MS, MS)]),
    "a reply whose writer runs halfway": (turn(MS) + write(S), [(MS, S - MS)]),
    "a reply whose writer waits for a lock halfway":
        (turn(MS) + idle(2 * MS, S, "futex") + write(S), [(MS, S - MS)]),
    "a reply that stalls after a full buffer":
        (ask(MS) + write(2 * MS, 8192) + idle(2 * MS, S) + write(S) + turn(S + MS),
         [(MS, S - MS), (S + MS, MS)]),
    "a reply that stalls before its usual second write":
        ("".join(turn(at) + write(at + 2 * MS) for at in (MS, 4 * MS))
         + turn(7 * MS) + idle(8 * MS, S) + write(S),
         [(MS, 2 * MS), (4 * MS, 2 * MS), (7 * MS, S - 7 * MS)]),
    "a one-way stream":
        ("".join(ask(at) for at in range(MS, 300 * MS, 20 * MS)),
         [(MS, 280 * MS + 50 * US, "stream")]),
    "a message that needs no reply":
        (WARM + ask(7 * MS) + turn(5 * S), WARMED + [(7 * MS, 5 * S - 6 * MS, "stream")]),
    "pipelining":
        (WARM + ask(7 * MS) + step(7500 * US, "arrive", size=100) + write(8 * MS) + read(9 * MS)
         + write(10 * MS) + turn(S),
         WARMED + [(7 * MS, MS, "overlapped"), (7500 * US, 2500 * US, "overlapped"),
                   (S, MS, "overlapped")]),
    "a handshake whose last reply is not awaited":
        (connect(MS, 2 * MS) + turn(2 * MS) + ask(4 * MS, 80) + step(4500 * US, "arrive", size=100)
         + write(5 * MS) + read(6 * MS) + write(7 * MS) + turn(S),
         [(MS, 2 * MS), (4500 * US, 2500 * US), (S, MS)]),
    "a goodbye": (WARM + ask(S, 5) + step(S + MS, "hangup") + step(2 * S, "close"), WARMED),
    "a request that is never read":
        (WARM + step(S, "arrive", size=100), WARMED + [(S, 9 * S, "unfinished")]),
    "a client that gives up":
        (WARM + ask(S) + step(3 * S, "hangup") + write(5 * S),
         WARMED + [(S, 2 * S, "unfinished")]),
    "a client that shuts its half and waits":
        (connect(MS, 2 * MS) + ask(2 * MS) + step(3 * MS, "hangup") + write(S), [(MS, S - MS)]),
    "the end of a request that is read only after the server has shut its half":
        (step(MS, "arrive", size=108) + read(2 * MS) + write(S) + step(S + MS, "shutdown")
         + read(S + 2 * MS, 8) + step(S + 3 * MS, "close"), [(MS, S - MS)]),
    "a reply to a request from before the trace":
        (write(S) + turn(2 * S), [(S, 0, "start_unseen"), (2 * S, MS)]),
    "a read that began before the trace":
        (step(MS, "arrive", size=100, sequence=900) + write(2 * MS) + turn(S),
         [(2 * MS, 0, "start_unseen"), (S, MS)]),
    "a read with no arrival": (read(MS) + write(2 * MS), [(MS, MS, "start_unseen")]),
    "a loss on another CPU":
        (ask(MS) + "2ms 1 gap\n1s 1 run app\n" + write(2 * S),
         [(MS, MS, "lost", "unfinished"), (2 * S, 0, "lost", "start_unseen")]),
    "a loss that sequence numbers rule out":
        (ask(MS) + write(2 * MS, sequence=1000) + ask(3 * MS) + "4ms 1 gap\n1s 1 run app\n"
         + write(2 * S, sequence=1500), [(MS, MS), (3 * MS, 2 * S - 3 * MS)]),
    "a loss that only sequence numbers show":
        (ask(MS) + write(2 * MS, sequence=1000) + ask(3 * MS) + write(2 * S, sequence=9000),
         [(MS, MS), (3 * MS, 50 * US, "lost", "unfinished"), (2 * S, 0, "lost", "start_unseen")]),
    "a ring that begins late":
        (ask(MS) + "5s 2 run idle\n" + write(6 * S) + turn(7 * S),
         [(MS, 50 * US, "lost", "unfinished"), (6 * S, 0, "lost", "start_unseen"), (7 * S, MS)]),
    "a pause at the end":
        (ask(MS) + "1s 0 stop\n1s 1 stop\n", [(MS, S - MS, "unfinished")]),
    "a server whose reads are not seen":
        (step(MS, "arrive", "s", 100, 1000) + step(S, "arrive", "s", 100, 1100),
         [(MS, 0, "lost", "unfinished")]),
    "a process that exits in mid-request":
        (write(MS, 100, "uc", 1) + read(2 * MS, 100, "us") + "1s 0 switch idle dead\n",
         [(MS, S - MS, "unfinished")]),
    "addresses that are used again":
        (connect(MS, 2 * MS) + turn(2 * MS) + connect(S, S + MS) + turn(S + MS),
         [(MS, 2 * MS), (S, 2 * MS)]),
}


@pytest.mark.parametrize("name", CASES)
def test_where_a_request_begins_and_ends(served, name):
    script, expected = CASES[name]
    assert [brief(request) for request in served(script)] == expected


# Where a light trace cannot tell the same.
LIGHT_CASES = {
    "a writer preempted after sending": [(MS, S + MS)],
    "a write that sleeps for room": [(MS, 2 * S + MS)],
    "a write that finds no room": [(MS, MS, "stream")],
    "a greeting that was kept waiting": [(2 * S, MS)],
    "a loss that sequence numbers rule out":
        [(MS, MS), (3 * MS, MS, "lost", "unfinished"), (2 * S, 0, "lost", "start_unseen")],
}


@pytest.mark.parametrize("name", CASES)
def test_where_a_request_begins_and_ends_in_a_light_trace(kutap, mktrace, name):
    """It ends after its last send, and not before."""
    script, expected = CASES[name]
    trace = mktrace(lighten(f"{HEAD}{script}end 10s"))
    found = kutap.json_lines("requests", trace, "--side=server")
    assert [brief(request) for request in found] == [
        (pytest.approx(start, abs=5 * US), pytest.approx(dur, abs=5 * US), *words)
        for start, dur, *words in LIGHT_CASES.get(name, expected)]


LOCAL = (write(MS, 100, "c", 1, 7000) + step(MS + 2 * US, "arrive", "s", 100, 7000, 1)
         + read(2 * MS, 100, sequence=7000) + write(3 * MS, 500, sequence=9000)
         + step(3 * MS + 2 * US, "arrive", "c", 500, 9000) + read(4 * MS, 500, "c", 1, 9000))


def test_both_ends_of_a_local_connection(kutap, make):
    client, server = kutap.json_lines("requests", make(LOCAL))
    shared = {"service": "web :80", "finished": True, "request_sequence": 7000,
              "reply_sequence": 9000}
    assert client.pop("id") != server.pop("id")
    assert client == {
        **shared, "side": "client", "pid": 200, "tid": 200, "comm": "app",
        "local": "127.0.0.1:50000", "peer": "127.0.0.1:80", "start_ns": MS, "dur_ns": 3 * MS,
        "queued_ns": MS - 2 * US, "bytes_in": 500, "bytes_out": 100,
        "peer_pid": 100, "peer_tid": 100, "peer_comm": "web"}
    assert server == {
        **shared, "side": "server", "pid": 100, "tid": 100, "comm": "web",
        "local": "127.0.0.1:80", "peer": "127.0.0.1:50000", "start_ns": MS + 2 * US,
        "dur_ns": 2 * MS, "queued_ns": MS - 2 * US, "bytes_in": 100, "bytes_out": 500,
        "peer_pid": 200, "peer_tid": 200, "peer_comm": "app"}


def test_a_client_that_writes_before_it_reads_is_pipelining(kutap, make):
    script = LOCAL + "".join(write(at, 100, "c", 1) + turn(at + MS) for at in (10 * MS, 20 * MS))
    requests = kutap.json_lines("requests", make(script + read(30 * MS, 1000, "c", 1)))
    assert [(request["side"], "overlapped" in request) for request in requests] == [
        ("client", False), ("server", False), ("client", True), ("server", True), ("server", True)]


def test_a_unix_request_begins_at_its_clients_connect(served):
    request, = served(call("ioctl", MS, 1, "connect", "uc", 0) + write(2 * MS, 100, "uc", 1)
                      + step(S, "accept", "us") + read(S + MS, 100, "us")
                      + write(S + 2 * MS, 500, "us"))
    assert brief(request) == (MS, S + MS)
    assert (request["service"], request["peer_tid"]) == ("web unix:/run/web.sock", 200)
    assert request["queued_ns"] == S


def test_an_idle_connection_still_shows_its_accept_queue(served):
    request, = served(connect(MS, 8 * MS) + turn(5 * S))
    assert (request["accept_queue_ns"], request["queued_ns"]) == (7 * MS, 50 * US)


def test_an_unread_request_names_the_services_reader(served):
    assert served(turn(MS) + step(S, "arrive", "s2", 100))[1]["tid"] == 100
    assert served(step(S, "arrive", "s2", 100))[0]["tid"] is None


@pytest.mark.parametrize("address, paired", [("127.0.0.1", False), ("10.0.0.1", True)])
def test_namespaces_pair_only_across_a_link(served, address, paired):
    other = address if not paired else "10.0.0.2"
    request, = served(f"tcp a {address}:80 {other}:50000 +accepted netns=1\n"
                      f"tcp b {other}:50000 {address}:80 +connected netns=2\n"
                      + write(MS, 100, "b", 1) + turn(2 * MS, socket="a"))
    assert ("peer_tid" in request) == paired


def test_a_call_is_a_child_of_its_request_through_a_thread_pool(kutap, make):
    trace = make("thread worker 101 pid=100\ntcp db 10.0.0.2:40000 10.0.0.5:5432 +connected\n"
                 + "0 2 run idle\n" + ask(MS) + "2ms 0 wakeup worker\n2ms 2 switch worker\n"
                 + write(3 * MS, 30, "db", 2) + read(4 * MS, 30, "db", 2) + write(5 * MS, cpu=2)
                 + write(S, 30, "db", 1) + read(S + MS, 30, "db", 1))
    request, child, other = kutap.json_lines("requests", trace)
    assert (child["parent"], child["service"]) == (request["id"], "10.0.0.5:5432")
    assert "parent" not in other


def test_selectors_keep_ids_and_whole_requests(kutap, make):
    trace = make(WARM + turn(S, S) + turn(3 * S))
    slow = kutap.json_lines("requests", trace)[3:4]
    assert kutap.json_lines("requests", trace, "--from", "1.4s", "--to", "1.5s") == slow
    assert kutap.json_lines("requests", trace, "--min-duration", "2ms", "--port", "80") == slow
    assert not kutap.json_lines("requests", trace, "--comm", "app")


def test_text_says_what_could_not_be_told(kutap, make):
    lines = kutap("requests", make(WARM + step(S, "arrive", size=100))).stdout.splitlines()
    assert lines[0].split()[:6] == ["START", "DURATION", "QUEUED", "SIDE", "SERVICE", "THREAD"]
    assert "web :80" in lines[1] and "from=127.0.0.1:50000 in=100 out=500" in lines[1]
    assert lines[4].endswith(" unfinished")
    assert lines[5].startswith("Of these 4, 1 had no reply")


def test_a_trace_without_sockets_says_so(kutap, make):
    done = kutap("requests", make(""))
    assert not done.stdout and "no socket events" in done.stderr
    assert "'kutap info' says why" in kutap("requests", make("fact hooks syscall\n")).stderr


def test_port_selects_the_threads_that_served_it(kutap, make):
    trace = make(LOCAL)
    assert {span["tid"] for span in kutap.json_lines("spans", trace, "--port", "80")} == {100}
    assert "matches no request" in kutap("events", trace, "--port", "80,81").stderr
    for command in ("requests", "stats"):
        done = kutap(command, trace, "--port", "81", check=False)
        assert done.returncode == 1 and "there are some on 80" in done.stderr
    for port in ("0", "65536", "http"):
        assert kutap("requests", trace, "--port", port, check=False).returncode == 2


def test_stats_keep_doubtful_requests_out_of_percentiles(kutap, make):
    trace = make(WARM + ask(7 * MS) + turn(5 * S) + step(S, "arrive", "s2", 100))
    row, = kutap.json("stats", trace, "--by", "service")["service"]
    assert row == {"name": "web :80", "port": 80, "side": "server", "count": 3, "total_ns": 3 * MS,
                   "p50_ns": MS, "p99_ns": MS, "max_ns": MS, "max_start_ns": MS, "max_tid": 100,
                   "queued_ns": 150 * US, "unfinished": 1, "unsure": 1}
    assert "UNSURE" in kutap("stats", trace).stdout


def test_stats_show_calls_only_where_their_service_has_no_row(kutap, make):
    for selectors, side in ((), "server"), (("--comm", "app"), "client"):
        rows = kutap.json("stats", make(LOCAL), "--by", "service", *selectors)["service"]
        assert [row["side"] for row in rows] == [side]


def test_the_example_prints_slow_requests(build_dir, make):
    said = subprocess.check_output([build_dir / "examples/slow_requests", make(WARM + turn(S, S))])
    assert said == b"web :80 from 127.0.0.1:50000: 1000.0 ms, 0.1 ms of it queued\n"


def test_the_made_up_service_has_its_requests_and_stalls(kutap, mktrace):
    requests = kutap.json_lines("requests", mktrace(events=200_000, connections=1000))
    assert 19_000 < len(requests) < 22_000
    assert 900 < len({request["peer"] for request in requests}) <= 1000
    assert all(len(brief(request)) == 2 for request in requests)
    assert 2 <= sum(request["dur_ns"] > 100 * MS for request in requests) < 100
