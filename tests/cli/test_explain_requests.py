# SPDX-License-Identifier: MIT
"""kutap explain on scripted servers, in which each thread has a CPU of its own."""

import pytest
from light import lighten

US, MS, S = 1000, 1_000_000, 1_000_000_000
NET_RX, HRTIMER = 3, 8


class Machine:
    """Writes a script. A thread runs unless it is told to sleep."""

    def __init__(self, **threads):
        self.cpus = {name: cpu for cpu, name in enumerate(threads)}
        self.lines = ["fact hooks switch,syscall,wakeup,socket,file,block,dirty,memory_high,"
                      "kernel_lock,signal,stack"]
        self.peers = {}
        for name, details in threads.items():
            self.lines += [f"thread {name} {details}", f"0 {self.cpus[name]} run {name}"]

    def at(self, time, thread, *events):
        self.lines += [f"{time}ns {self.cpus[thread]} {event}" for event in events]

    def accepted(self, label, port, client):
        self.lines.append(f"tcp {label} 10.0.0.1:{port} 10.0.0.9:{client} +accepted")

    def remote(self, label, port):
        self.lines.append(f"tcp {label} 10.0.0.1:40000 10.0.0.7:{port} +connected")

    def local(self, label, port):
        """`label` is the calling end, and `label`_in the accepted one."""
        ends = f"127.0.0.1:{40000 + len(self.peers)}", f"127.0.0.1:{port}"
        self.lines += [f"tcp {label} {ends[0]} {ends[1]} +connected",
                       f"tcp {label}_in {ends[1]} {ends[0]} +accepted"]
        self.peers.update({label: f"{label}_in", f"{label}_in": label})

    def arrive(self, time, thread, socket):
        self.at(time, thread, f"socket arrive {socket} 10")

    def read(self, time, thread, socket):
        self.at(time - US, thread, "syscall_enter read 3")
        self.at(time, thread, f"socket read {socket} 10", "syscall_exit read 10")

    def write(self, time, thread, socket):
        self.at(time, thread, "syscall_enter write 3", f"socket write {socket}")
        if socket in self.peers:
            self.arrive(time + US, thread, self.peers[socket])
        self.at(time + 2 * US, thread, "syscall_exit write 10")

    def sleep(self, start, end, thread, call="epoll_wait", by=NET_RX, futex=0):
        """`by` is a softirq, a thread, or None for a sleep that does not end."""
        self.at(start, thread, f"syscall_enter {call} {futex & 0xffff}",
                *[f"futex {futex} 9"] * bool(futex), "switch idle sleeping")
        if by is None:
            return
        if isinstance(by, int):
            self.at(end, thread, f"softirq_enter {by}", f"wakeup {thread}", f"softirq_exit {by}")
        else:
            waking = "futex" if futex else "write"
            self.at(end - US, by, f"syscall_enter {waking} 1")
            self.at(end, by, f"wakeup {thread}")
            self.at(end + US, by, f"syscall_exit {waking} 1")
        self.at(end + US, thread, f"switch {thread}")
        self.at(end + 2 * US, thread, f"syscall_exit {call} 1")

    def ask(self, time, thread, socket):
        self.arrive(time, thread, socket)
        self.read(time + 10 * US, thread, socket)

    def warm(self, thread, *sockets, start=MS):
        """Five turns of 1 ms on each, with sleeps between, that are over by 90 ms."""
        for i, socket in enumerate(sockets * 5):
            time = start + i * 2 * MS
            self.sleep(time - 500 * US, time, thread)
            self.ask(time, thread, socket)
            self.write(time + MS, thread, socket)


def gist(result):
    return [(stall["kind"], stall.get("requests"), stall.get("culprit"),
             stall["root_cause"]["text"], round(stall["root_cause"]["dur_ns"] / MS),
             round(stall["dur_ns"] / MS))
            for stall in result["stalls"]], result["summary"].split(".")[0]


@pytest.fixture
def explain(kutap, mktrace):
    """It also checks that a light recording of the same machine tells the same."""
    def run(machine, *options, end=3 * S, light=True):
        script = "\n".join([*machine.lines, f"end {end}ns\n"])
        result = kutap.json("explain", mktrace(script), *options)
        if light:
            assert gist(kutap.json("explain", mktrace(lighten(script)), *options)) == gist(result)
        for stall in result["stalls"]:
            assert sum(part["dur_ns"] for part in stall["parts"]) == stall["dur_ns"]
            for part in stall["parts"]:
                assert sum(root["dur_ns"] for root in part.get("roots", [part])) == part["dur_ns"]
        return result

    return run


def event_loop(name="cache", port=6000, **others):
    machine = Machine(**{name: 100}, **others)
    for i, label in enumerate("abc"):
        machine.accepted(label, port, 50001 + i)
    machine.warm(name, *"abc")
    return machine


def busy_loop():
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    machine.arrive(200 * MS, "cache", "b")
    machine.arrive(300 * MS, "cache", "c")
    machine.write(1100 * MS, "cache", "a")
    for i, label in enumerate("bc"):
        machine.read(1101 * MS + i * MS, "cache", label)
        machine.write(1101 * MS + i * MS + 100 * US, "cache", label)
    return machine


def test_a_busy_event_loop_is_one_finding_that_names_its_client(explain):
    result = explain(busy_loop())
    stall, = result["stalls"]
    assert result["summary"] == "2 of 18 requests were stalled, all by one cause."
    assert stall["title"] == "2 requests to cache :6000 took up to 901 ms; the usual is 1.00 ms"
    assert stall["verdict"] == "For 900 ms cache/100 was running, on a request from 10.0.0.9:50001."
    assert (stall["kind"], stall["requests"], stall["usual_ns"]) == ("request", 2, MS)
    assert (stall["request"]["peer"], stall["parts"][0]["cause"]) == ("10.0.0.9:50002", "queued")
    assert stall["parts"][0]["resource"]["name"] == "10.0.0.1:6000 <- 10.0.0.9:50002"
    assert (stall["culprit"]["tid"], stall["culprit"]["peer"]) == (100, "10.0.0.9:50001")
    assert [(victim["tid"], victim["delay_ns"]) for victim in stall["victims"]] == [
        (100, (900_100 + 801_100) * US)]


def test_a_request_can_be_chosen_by_its_id_or_port(kutap, mktrace, explain):
    machine = busy_loop()
    path = mktrace("\n".join([*machine.lines, "end 3s\n"]))
    first = kutap.json_lines("requests", path)[0]
    stall, = explain(machine, "--request", first["id"])["stalls"]
    assert (stall["request"], stall["dur_ns"]) == (first, MS)
    assert explain(machine, "--port", 6000)["stalls"][0]["requests"] == 2
    assert "has the id 7" in kutap("explain", path, "--request", 7, check=False).stderr
    assert kutap("explain", path, "--request", 7, "--mark", "x", check=False).returncode == 2


def test_a_healthy_server_says_that_nothing_stalled(explain):
    machine = event_loop()
    machine.sleep(100 * MS, 0, "cache", by=None)
    result = explain(machine)
    assert (result["stalls"], result["notes"]) == ([], [])
    assert result["summary"] == ("Nothing stalled. cache :6000 had 15 requests, which usually took "
                                 "1.00 ms and at most 1.00 ms.")


@pytest.mark.parametrize("ending", ["timeout", "another client", "never"])
def test_a_long_poll_is_no_stall(explain, ending):
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    machine.sleep(101 * MS, 1100 * MS, "cache",
                  by={"timeout": HRTIMER, "another client": NET_RX, "never": None}[ending])
    if ending == "another client":
        machine.ask(1100 * MS, "cache", "b")
        machine.write(1101 * MS, "cache", "b")
    if ending != "never":
        machine.write(1102 * MS, "cache", "a")
        machine.sleep(1103 * MS, 0, "cache", by=None)
    result = explain(machine)
    assert result["stalls"] == []
    assert "long poll" in result["notes"][0]


def test_a_long_poll_is_no_stall_though_its_loop_never_sleeps(explain):
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    for time in range(102 * MS, 1100 * MS, 2 * MS):
        machine.ask(time, "cache", "b")
        machine.write(time + MS, "cache", "b")
    machine.write(1101 * MS, "cache", "a")
    assert explain(machine)["stalls"] == []


def test_requests_that_are_never_read_are_stalled(explain):
    machine = event_loop()
    machine.at(100 * MS, "cache", "switch idle stopped")
    machine.arrive(S, "cache", "b")
    stall = explain(machine)["stalls"][0]
    assert stall["title"].startswith("A request to cache :6000 went unanswered for 2.00 s")
    assert (stall["root_cause"]["cause"], stall["culprit"]["tid"]) == ("stopped", 100)


def workers(details="name=db"):
    machine = Machine(holder=f"100 {details}", one=f"101 {details}", two=f"102 {details}")
    for i, name in enumerate(machine.cpus):
        machine.accepted(f"to_{name}", 5000, 50001 + i)
        machine.warm(name, f"to_{name}")
    return machine


def test_a_wait_that_is_retried_leads_to_its_last_waker(explain):
    machine = workers()
    machine.sleep(90 * MS, 1500 * MS, "holder")
    machine.ask(1500 * MS, "holder", "to_holder")
    machine.write(1502 * MS, "holder", "to_holder")
    machine.ask(100 * MS, "one", "to_one")
    machine.sleep(101 * MS, 1101 * MS, "one", by=HRTIMER)
    machine.sleep(1102 * MS, 1501 * MS, "one", by="holder")
    machine.write(1502 * MS, "one", "to_one")
    stall, = explain(machine)["stalls"]
    wait = stall["parts"][0]
    assert (wait["dur_ns"], wait["count"], wait["tid"]) == (1399 * MS, 1, 100)
    assert (stall["culprit"]["tid"], stall["culprit"]["peer"]) == (100, "10.0.0.9:50001")
    assert "db/100 was waiting for its client 10.0.0.9:50001" in stall["verdict"]


def test_waits_that_outlast_the_trace_blame_nobody(explain):
    machine = workers()
    for name in "one", "two":
        machine.ask(100 * MS, name, f"to_{name}")
        machine.sleep(101 * MS, 2101 * MS, name, by=HRTIMER)
        machine.sleep(2102 * MS, 0, name, by=None)
    stall, = explain(machine)["stalls"]
    assert (stall["requests"], "culprit" in stall) == (2, False)
    assert stall["verdict"].endswith("was asleep in epoll_wait(), and not yet woken (inferred).")


def test_retries_before_a_handoff_go_to_the_first_holder(explain):
    machine = workers()
    machine.ask(90 * MS, "holder", "to_holder")
    machine.write(1103 * MS, "holder", "to_holder")
    machine.ask(100 * MS, "one", "to_one")
    for start in range(101 * MS, 1001 * MS, 100 * MS):
        machine.sleep(start, start + 99 * MS, "one", "futex", HRTIMER, futex=0x1000)
    machine.sleep(1001 * MS, 1102 * MS, "one", "futex", "two", futex=0x1004)
    machine.write(1103 * MS, "one", "to_one")
    machine.sleep(90 * MS, 900 * MS, "two", "poll", HRTIMER)
    machine.sleep(901 * MS, 1101 * MS, "two", "futex", "holder", futex=0x1000)
    stall, = explain(machine)["stalls"]
    assert (stall["culprit"]["tid"], stall["root_cause"]["cause"]) == (100, "running")
    assert {root["thread_tid"] for part in stall["parts"] for root in part.get("roots", [])
            if root["dur_ns"] > 2 * MS} == {100}


@pytest.mark.parametrize("gap_ms, waited_ms", [(60, 991), (150, 100)])
def test_one_slow_retry_does_not_split_a_wait(explain, gap_ms, waited_ms):
    machine = workers()
    end = (1101 + gap_ms) * MS
    machine.ask(90 * MS, "holder", "to_holder")
    machine.write(end + MS, "holder", "to_holder")
    machine.ask(100 * MS, "one", "to_one")
    for start in range(101 * MS, 1001 * MS, 100 * MS):
        machine.sleep(start, start + 99 * MS, "one", "futex", HRTIMER, futex=0x1000)
    machine.sleep(end - 100 * MS, end, "one", "futex", "holder", futex=0x1000)
    machine.write(end + MS, "one", "to_one")
    parts = explain(machine, "--tid", 101)["stalls"][0]["parts"]
    assert sum(part["dur_ns"] for part in parts if part.get("tid") == 100
               and part["cause"] != "cpu_wait") == waited_ms * MS


@pytest.mark.parametrize("condition, mutex", [(0x1004, 0x1008), (0x1000, 0xffc), (0x1000, 0x2000)])
def test_a_mutex_beside_a_condition_variable_is_another_lock(explain, condition, mutex):
    machine = workers()
    machine.ask(90 * MS, "holder", "to_holder")
    machine.write(1103 * MS, "holder", "to_holder")
    machine.ask(100 * MS, "one", "to_one")
    for start in range(101 * MS, 1001 * MS, 100 * MS):
        machine.sleep(start, start + 99 * MS, "one", "futex", HRTIMER, futex=condition)
    machine.sleep(800 * MS + 100 * US, 800 * MS + 200 * US, "one", "futex", "two", futex=mutex)
    machine.sleep(1001 * MS, 1102 * MS, "one", "futex", "holder", futex=condition)
    machine.write(1103 * MS, "one", "to_one")
    stall, = explain(machine)["stalls"]
    assert (stall["culprit"]["tid"], stall["root_cause"]["dur_ns"] // MS) == (100, 9 * 99 + 101)


def two_waiters_that_retry(reply_ns):
    """`one` and `two` time out nine times on the lock, until 1,000 ms."""
    machine = workers("name=db pid=100")
    machine.ask(90 * MS, "holder", "to_holder")
    machine.write(1103 * MS, "holder", "to_holder")
    for name in "one", "two":
        machine.ask(100 * MS, name, f"to_{name}")
        for start in range(101 * MS, 1001 * MS, 100 * MS):
            machine.sleep(start, start + 99 * MS, name, "futex", HRTIMER, futex=0x1000)
        machine.write(reply_ns, name, f"to_{name}")
    return machine


def test_a_waiter_that_is_never_woken_waited_for_the_same_holder(explain):
    machine = two_waiters_that_retry(reply_ns=1103 * MS)
    machine.sleep(1001 * MS, 1090 * MS, "one", "futex", "holder", futex=0x1000)
    machine.sleep(1001 * MS, 1100 * MS, "two", "futex", HRTIMER, futex=0x1000)
    stall, = explain(machine)["stalls"]
    assert (stall["requests"], stall["culprit"]["tid"]) == (2, 100)


def taken_between_tries():
    """`one` finds the lock free after a timeout, and wakes `two` as it releases it."""
    machine = two_waiters_that_retry(reply_ns=1003 * MS)
    machine.sleep(1001 * MS, 1002 * MS, "two", "futex", "one", futex=0x1000)
    return machine


def test_a_waiter_that_takes_the_lock_between_tries_is_not_blamed(explain):
    stall, = [stall for stall in explain(taken_between_tries())["stalls"] if stall["tid"] != 100]
    assert (stall["requests"], stall["root_cause"]["cause"]) == (2, "lock")
    assert "culprit" not in stall


def test_a_holder_that_sleeps_until_its_lock_is_taken_is_blamed(explain):
    machine = taken_between_tries()
    machine.sleep(1000 * MS + 100 * US, 1000 * MS + 200 * US, "holder", "futex", "one",
                  futex=0x2000)
    stall, = explain(machine)["stalls"]
    assert (stall["requests"], stall["culprit"]["tid"]) == (2, 100)


def test_a_later_waiter_that_passes_the_lock_on_is_not_blamed(explain):
    machine = workers()
    machine.ask(90 * MS, "holder", "to_holder")
    machine.sleep(91 * MS, 1100 * MS, "holder", "nanosleep", HRTIMER)
    machine.write(1103 * MS, "holder", "to_holder")
    machine.ask(100 * MS, "one", "to_one")
    machine.sleep(101 * MS, 1102 * MS, "one", "futex", "two", futex=0x1000)
    machine.write(1103 * MS, "one", "to_one")
    machine.sleep(90 * MS, 900 * MS, "two")
    machine.ask(900 * MS, "two", "to_two")
    machine.sleep(901 * MS, 1101 * MS, "two", "futex", "holder", futex=0x2000)
    machine.write(1103 * MS, "two", "to_two")
    stall, = explain(machine)["stalls"]
    assert (stall["requests"], stall["tid"], stall["culprit"]["tid"]) == (2, 101, 100)
    assert stall["root_cause"]["dur_ns"] == 999 * MS


def test_one_thread_that_times_out_on_a_futex_may_be_a_long_poll(explain):
    machine = workers()
    machine.ask(100 * MS, "one", "to_one")
    machine.sleep(101 * MS, 1101 * MS, "one", "futex", HRTIMER, futex=0x1000)
    machine.write(1102 * MS, "one", "to_one")
    result = explain(machine)
    assert result["stalls"] == []
    assert "cannot be told from a long poll" in result["notes"][0]


def test_a_call_to_a_remote_service_names_it_and_no_culprit(explain):
    machine = event_loop("proxy")
    machine.remote("up", 5432)
    machine.ask(100 * MS, "proxy", "a")
    machine.write(101 * MS, "proxy", "up")
    machine.sleep(102 * MS, 500 * MS, "proxy")
    machine.ask(500 * MS, "proxy", "b")
    machine.write(501 * MS, "proxy", "b")
    machine.sleep(502 * MS, 1101 * MS, "proxy")
    machine.ask(1101 * MS, "proxy", "up")
    machine.write(1102 * MS, "proxy", "a")
    stall, = explain(machine)["stalls"]
    assert "culprit" not in stall
    assert stall["verdict"] == "For 1.00 s proxy/100 was waiting for a reply from 10.0.0.7:5432."


@pytest.mark.parametrize("gives_up", [False, True])
def test_a_call_is_followed_into_the_local_service(explain, gives_up):
    machine = event_loop("proxy", 80, app=200)
    machine.local("up", 8000)
    machine.ask(100 * MS, "proxy", "a")
    machine.write(101 * MS, "proxy", "up")
    machine.read(102 * MS, "app", "up_in")
    if gives_up:
        machine.sleep(102 * MS, 1101 * MS, "proxy", by=HRTIMER)
    else:
        machine.write(1101 * MS, "app", "up_in")
        machine.sleep(102 * MS, 1101 * MS + US, "proxy")
        machine.read(1101 * MS + 20 * US, "proxy", "up")
    machine.write(1102 * MS, "proxy", "a")
    stall, = explain(machine)["stalls"]
    assert (stall["request"]["service"], stall["culprit"]["tid"]) == ("proxy :80", 200)
    assert stall["parts"][0]["text"] == "waiting for a reply from app :8000"
    assert stall["root_cause"]["cause"] == "running"


def test_a_marked_interval_is_followed_through_a_socket_too(explain):
    machine = Machine(client=100, app=200)
    machine.local("up", 8000)
    machine.at(100 * MS, "client", "mark job")
    machine.write(101 * MS, "client", "up")
    machine.read(102 * MS, "app", "up_in")
    machine.sleep(103 * MS, 600 * MS, "app", "nanosleep", HRTIMER)
    machine.write(601 * MS, "app", "up_in")
    machine.sleep(102 * MS, 601 * MS + US, "client", "poll")
    machine.read(602 * MS, "client", "up")
    machine.at(603 * MS, "client", "mark /job")
    root = explain(machine, "--mark", "job")["stalls"][0]["root_cause"]
    assert (root["thread_tid"], root["cause"], root["dur_ns"]) == (200, "timer", 497 * MS)


def test_a_thread_in_a_window_is_headed_by_its_largest_part(explain):
    machine = Machine(api=100)
    machine.lines.append("thread hog 200")
    machine.at(100 * MS, "api", "switch hog runnable")
    machine.at(200 * MS, "api", "switch api sleeping")
    stall, = explain(machine, "--tid", 100, "--from", "50ms", "--to", "1050ms")["stalls"]
    assert stall["title"] == "api/100 was running for 900 ms of 1.00 s"
    assert stall["root_cause"]["cause"] == "running"
    assert "--shade 0.050s,1.050s" in stall["render"]


def full_pool(served_at):
    """A call holds the only connection to a database, and two more requests are set aside."""
    machine = event_loop("pool", db=200)
    machine.local("up", 5432)
    machine.ask(100 * MS, "pool", "a")
    machine.write(101 * MS, "pool", "up")
    machine.read(102 * MS, "db", "up_in")
    for time, label in (200 * MS, "b"), (300 * MS, "c"):
        machine.sleep(time - 98 * MS, time, "pool")
        machine.ask(time, "pool", label)
    machine.write(1101 * MS, "db", "up_in")
    machine.sleep(301 * MS, 1101 * MS + US, "pool")
    machine.read(1101 * MS + 20 * US, "pool", "up")
    machine.write(1102 * MS, "pool", "a")
    machine.sleep(1103 * MS, served_at, "pool", by=HRTIMER)
    machine.write(served_at + MS, "pool", "b")
    machine.write(served_at + 2 * MS, "pool", "c")
    return machine


def test_requests_that_are_set_aside_until_a_stall_ends_count_with_it(explain):
    result = explain(full_pool(served_at=1104 * MS))
    stall, = result["stalls"]
    assert (stall["requests"], stall["culprit"]["tid"], result["notes"]) == (3, 200, [])
    assert "2 requests had been set aside until it ended" in stall["note"]


def test_requests_that_stay_aside_after_a_stall_do_not_count_with_it(explain):
    result = explain(full_pool(served_at=2 * S))
    assert [stall["requests"] for stall in result["stalls"]] == [1]
    assert "long poll" in result["notes"][0]


def test_several_fast_clients_that_are_set_aside_get_no_all_clear(explain):
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    machine.ask(101 * MS, "cache", "b")
    machine.sleep(102 * MS, 1100 * MS, "cache", by=HRTIMER)
    machine.write(1101 * MS, "cache", "a")
    machine.write(1102 * MS, "cache", "b")
    result = explain(machine)
    assert result["stalls"] == []
    assert result["summary"].startswith("No request is known to have stalled.")


def test_a_long_poll_does_not_wait_for_the_log_that_it_wrote_to(explain):
    machine = event_loop()
    machine.remote("log", 514)
    machine.ask(95 * MS, "cache", "b")
    machine.write(96 * MS, "cache", "log")
    machine.write(97 * MS, "cache", "b")
    machine.ask(100 * MS, "cache", "a")
    machine.write(101 * MS, "cache", "log")
    machine.sleep(102 * MS, 1100 * MS, "cache", by=HRTIMER)
    machine.write(1101 * MS, "cache", "a")
    assert explain(machine)["stalls"] == []


def test_a_stall_is_found_after_a_read_that_began_before_the_trace(explain):
    machine = workers()
    machine.lines += ["thread old 103 name=db", "0 3 run idle"]
    machine.cpus["old"] = 3
    machine.accepted("to_old", 5000, 50009)
    machine.arrive(100 * MS, "old", "to_old")
    machine.at(100 * MS + US, "old", "wakeup old", "switch old", "syscall_exit recvfrom 10")
    machine.write(1100 * MS, "old", "to_old")
    stall, = explain(machine, light=False)["stalls"]
    assert (stall["dur_ns"], stall["culprit"]["tid"]) == (S, 103)
    assert (stall["parts"][0]["cause"], stall["request"]["bytes_in"]) == ("running", 10)
