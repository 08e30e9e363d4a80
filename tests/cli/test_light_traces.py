# SPDX-License-Identifier: MIT
"""Reading what `kutap record --light` leaves: no system calls, faults or softirqs."""

import csv
import io

import pytest
from light import FACTS, lighten
from test_explain_requests import MS, US, S, event_loop

MACHINE = FACTS + """
    thread db 100
    thread peer 101 pid=100
    thread third 102 pid=100
    thread app 200
    thread softirqd 300 name=ksoftirqd/1 +kernel
    thread hog 400
    file log /var/log device=8:0
    tcp s 127.0.0.1:80 127.0.0.1:50000 +accepted
    tcp c 127.0.0.1:50000 127.0.0.1:80 +connected
    tcp far 10.0.0.1:80 10.0.0.9:50000 +accepted
    unix us 11 12 path=/run/db.sock peer_pid=200 +accepted
    unix uc 12 11 path=/run/db.sock peer_pid=100 +connected
    0 0 run db +unsure
    0 1 run app +unsure
"""
NET_RX = "0 4 +softirq"


def sleep(time, call, state="sleeping", cpu=0):
    return f"{time} {cpu} call {call}\n" * bool(call) + f"{time} {cpu} switch idle {state}\n"


SLEEPS = (sleep("1ms", "epoll_wait") + f"""
    5ms 1 socket arrive far 10 1000
    +1us 1 wakeup db {NET_RX}
    +1us 0 switch db
    +1us 0 socket read far 10 1000
""" + sleep("10ms", "fsync", "io") + """
    20ms 1 wakeup db 0 5 +softirq
    +1us 0 switch db
    +1us 0 call fsync
    +0 0 resource log
""" + sleep("30ms", "epoll_wait") + """
    40ms 1 call write
    +0 1 wakeup db
    +1us 0 switch db
    +1us 0 socket read us 10
    +1us 1 socket write uc 10
    50ms 0 call write
    60ms 0 switch hog runnable
    70ms 0 switch db sleeping
""" + sleep("80ms", None, "blocked") + """
    90ms 1 wakeup db
    +1us 0 switch db
    end 100ms
""")


@pytest.fixture
def make(mktrace):
    return lambda script: mktrace(MACHINE + script)


def long_waits(kutap, trace):
    return [(span["name"], span.get("call"), span.get("waker_in"))
            for span in kutap.json_lines("spans", trace, "--tid=100", "--kind=wait",
                                         "--min-duration=1ms")]


def test_a_wait_has_its_call_and_waker(kutap, make):
    assert long_waits(kutap, make(SLEEPS)) == [
        ("network", "epoll_wait", "NET_RX"), ("disk", "fsync", "BLOCK"),
        ("pipe", "epoll_wait", "write"), ("cpu", None, None), ("memory", "page_fault", "app")]


def test_a_softirq_that_is_not_named_is_known_by_what_it_did(kutap, make):
    script = SLEEPS.replace(NET_RX, "+softirq").replace("0 5 +softirq", "+softirq")
    assert long_waits(kutap, make(script))[:2] == [
        ("network", "epoll_wait", "NET_RX"), ("disk", "fsync", "softirq")]


def test_a_sleep_has_its_resource_and_no_later_calls(kutap, make):
    table = kutap("export", make(SLEEPS), "--tid=100", "--format=waits-csv", "-o-").stdout
    assert [row["resource"] for row in csv.DictReader(io.StringIO(table))] == [
        "10.0.0.1:80 <- 10.0.0.9:50000", "/var/log", "unix:/run/db.sock", ""]


def test_a_wakeup_by_a_program_is_not_for_an_earlier_packet(kutap, make):
    trace = make(sleep("1ms", "epoll_wait") + """
        5ms 1 socket arrive far 10 1000
        +10us 1 call write
        +0 1 wakeup db
    """)
    assert not kutap.json("stats", trace, "--by=resource")["resource"]


@pytest.mark.parametrize("options, kept", [
    ("--from=3ms --to=85ms", slice(5)), ("--from=15ms --to=35ms", slice(1, 3)),
    ("--redact", slice(4))])
def test_a_trimmed_copy_has_the_same_waits(kutap, make, tmp_path, options, kept):
    kutap("trim", make(SLEEPS), *options.split(), "-o", tmp_path / "cut.kutap")
    cut = long_waits(kutap, tmp_path / "cut.kutap")
    assert cut[:kept.stop] == long_waits(kutap, make(SLEEPS))[kept]


def test_a_softirq_stays_the_waker_in_kutraces_format(kutap, make, tmp_path):
    kutap("export", make(SLEEPS), "-o", tmp_path / "out.trace")
    waits = long_waits(kutap, tmp_path / "out.trace")
    assert [waker for *_, waker in waits[:2]] == ["NET_RX", "BLOCK"]


def test_time_on_a_cpu_is_never_called_user_code(kutap, make, tmp_path):
    trace = make(SLEEPS)
    spans = kutap.json_lines("spans", trace, "--kind=user")
    assert {(span["kind"], span["estimated"]) for span in spans} == {("undivided", False)}
    assert kutap.json_lines("spans", trace, "--kind=undivided") == spans
    stats = kutap.json("stats", trace)
    times = stats["cpu"][0]["kind_ns"]
    assert (times["user"], times["undivided"], stats["syscall"]) == (0, 100 * MS, [])
    text = kutap("stats", trace).stdout
    assert "UNDIVIDED" in text and "USER" not in text and "SYSCALL" not in text
    assert "not recorded" in kutap("stats", trace, "--by=syscall").stdout
    assert ",user," not in kutap("export", trace, "--format=csv", "-o-").stdout
    assert "as user code" in kutap("export", trace, "-o", tmp_path / "out.trace").stderr
    kutap("report", trace, "-o", f"{tmp_path}/report/")
    report = next(tmp_path.glob("report/*.md")).read_text()
    assert "| user code or kernel, undivided |" in report and "| user code |" not in report
    for command in "info", "stats", "explain":
        assert " ".join(kutap(command, trace).stdout.split()).count("record without --light") == 1


def test_pictures_and_the_viewer_give_it_a_colour_of_its_own(kutap, make, explore, tmp_path):
    kutap("render", make(SLEEPS), "-o", tmp_path / "picture.svg")
    picture = (tmp_path / "picture.svg").read_text()
    assert "user code or kernel, undivided" in picture and picture.count("user code") == 1
    viewer = explore(make(SLEEPS))
    assert viewer.colour("CPU 1", 0.5) == viewer.key("user code or kernel, undivided")
    assert viewer.text("#legend").count("user code") == 1


def test_with_system_calls_only_faults_and_softirqs_are_undivided(kutap, mktrace):
    trace = mktrace("fact hooks switch,syscall\nfact known_hooks switch,syscall,fault,softirq\n"
                    "thread db 100\n0 0 run db\nend 1ms")
    assert [span["kind"] for span in kutap.json_lines("spans", trace)] == ["user"]
    text = " ".join(kutap("stats", trace).stdout.split())
    assert "USER SYSCALL RUNQUEUE" in text and "counts page faults and softirqs as" in text


def requests(kutap, trace):
    return [(request["side"], request["start_ns"], request["dur_ns"], request.get("peer_tid"),
             *(word for word in ("start_unseen", "overlapped", "stream") if word in request))
            for request in kutap.json_lines("requests", trace)]


def test_a_write_counts_from_when_its_data_arrived(kutap, make):
    """Each end is preempted in its send until the other has answered."""
    assert requests(kutap, make("""
        1ms 1 socket arrive s 10 1000
        2ms 0 socket read s 10 1000
        3ms 0 socket arrive c 20 5000
        4ms 1 socket write c 10 1000
        5ms 1 socket read c 20 5000
        6ms 1 socket arrive s 10 1010
        7ms 1 socket write c 10 1010
        500ms 0 socket write s 20 5000
        501ms 0 socket read s 10 1010
        502ms 0 socket arrive c 20 5020
        503ms 0 socket write s 20 5020
        504ms 1 socket read c 20 5020
    """)) == [("server", MS, 2 * MS, 200), ("client", MS, 4 * MS, 100),
              ("server", 6 * MS, 496 * MS, 200), ("client", 6 * MS, 498 * MS, 100)]


def test_another_thread_may_read_the_next_request_before_a_write_ends(kutap, make):
    found = requests(kutap, make("""
        0 2 run peer
        1ms 1 socket arrive s 10 1000
        +1us 1 socket write c 10 1000
        2ms 0 socket read s 10 1000
        3ms 0 socket arrive c 20 5000
        4ms 1 socket read c 20 5000
        5ms 1 socket arrive s 10 1010
        +1us 1 socket write c 10 1010
        6ms 2 socket read s 10 1010
        7ms 0 socket write s 20 5000
        8ms 2 socket arrive c 20 5020
        +1us 2 socket write s 20 5020
        9ms 1 socket read c 20 5020
    """))
    assert [request[1:] for request in found if request[0] == "server"] == [
        (MS, 2 * MS, 200), (5 * MS, 3 * MS, 200)]


def test_a_path_goes_through_a_unix_socket_whose_reader_is_first(kutap, make):
    trace = make("""
        1ms 1 socket arrive far 10 1000
        +1us 1 socket read far 10 1000
        2ms 1 socket write uc 10
    """ + sleep("+1us", "recvfrom", cpu=1).replace("+1us 1 switch", "+0 1 switch") + """
        3ms 0 socket read us 10
        900ms 0 call sendto
        +0 0 wakeup app
        +1us 1 switch app
        +1us 1 socket read uc 20
        +1us 1 socket write far 20 5000
        +50us 0 socket write us 20
    """)
    first = kutap.json_lines("requests", trace)[0]
    stall, = kutap.json("explain", trace, "--request", first["id"])["stalls"]
    assert stall["parts"][0]["text"] == "waiting for a reply from db unix:/run/db.sock"
    assert (stall["root_cause"]["thread_tid"], stall["root_cause"]["dur_ns"]) == (100, 897 * MS)


def test_a_send_that_waits_for_its_client_is_no_stall(kutap, mktrace):
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    machine.at(101 * MS, "cache", "syscall_enter write 3", "socket write a", "switch idle sleeping")
    machine.at(S, "cache", "softirq_enter 3", "wakeup cache", "softirq_exit 3", "switch cache",
               "resource a", "syscall_exit write 1000000")
    result = kutap.json("explain", mktrace(lighten("\n".join(machine.lines))))
    assert result["stalls"] == [] and "slow client" in result["notes"][0]


def test_a_connection_that_is_silent_is_no_request(kutap, make):
    trace = make("""
        1ms 0 socket establish far
        1ms 0 socket establish s
        2s 0 socket arrive far 10 1000
        +1us 0 socket read far 10 1000
        +1us 0 socket write far 20 5000
        end 4s
    """)
    request, = kutap.json_lines("requests", trace)
    assert (request["dur_ns"], "accept_queue_ns" in request) == (2 * US, False)
    assert {service["open"] for interval in kutap.json_lines("top", trace)
            for service in interval["services"]} == {0}


def test_a_unix_socket_that_has_ended_may_lend_its_id_to_another(kutap, make):
    turns = "".join(f"""
        {at}ms 1 socket write uc 10
        +1ms 0 socket read us 10
        +1ms 0 socket write us 200
        +1ms 1 socket read uc 200
        +1ms 0 socket hangup us
    """ for at in (1, 1001, 2001))
    assert [request[1:3] for request in requests(kutap, make(turns)) if request[0] == "server"] == [
        (at * MS, 2 * MS) for at in (1, 1001, 2001)]


@pytest.mark.parametrize("every, name", [(1, "clone"), (2, None)])
def test_samples_in_a_row_show_a_long_system_call(kutap, make, every, name):
    samples = "".join(f"{10 * at}ms 0 irq_enter 236 local_timer +vector\n"
                      + "+1us 0 call clone\n" * (at % every == 0)
                      + "+1us 0 irq_exit 236 local_timer +vector\n" for at in range(1, 100))
    stall, = kutap.json("explain", make(f"stacks period=10ms\n{samples}end 1s"), "--tid=100",
                        "--from=1ms", "--to=999ms")["stalls"]
    part = stall["parts"][0]
    assert part["text"] == (f"running inside {name}()" if name else "running")
    assert part["inferred"] == bool(name) and part["dur_ns"] > 970 * MS


def test_a_long_system_call_outlasts_samples_that_fall_on_another_thread(kutap, make):
    lines = ["stacks period=10ms"]
    for at in range(10, 1000, 20):
        lines += [f"{at}ms 0 irq_enter 236 local_timer +vector", "+1us 0 call clone",
                  "+1us 0 irq_exit 236 local_timer +vector", f"{at + 9}ms 0 call clone",
                  "+0 0 switch hog runnable", f"{at + 11}ms 0 switch db runnable"]
    stall, = kutap.json("explain", make("\n".join(lines)), "--tid=100", "--from=100ms",
                        "--to=1s")["stalls"]
    assert [part["text"] for part in stall["parts"] if part["cause"] == "running"] == [
        "running inside clone()"]


@pytest.mark.parametrize("operation, is_lock", [(128, True), (137, False)])
def test_a_futex_that_waiters_pass_on_is_a_lock_unless_it_is_a_condition(kutap, make, operation,
                                                                         is_lock):
    trace = make(f"""
        0 2 run peer
        0 3 run third
        1ms 2 futex 0x1000 {operation}
        1ms 3 futex 0x1000 {operation}
    """ + sleep("1ms", "futex", cpu=2) + sleep("1ms", "futex", cpu=3) + """
        500ms 0 call futex
        +0 0 wakeup peer
        +1us 2 switch peer
        501ms 2 call futex
        +0 2 wakeup third
        +1us 3 switch third
        end 1s
    """)
    stalls = kutap.json("explain", trace)["stalls"]
    assert [stall["culprit"]["tid"] for stall in stalls] == [100] * is_lock


def test_a_first_sleep_does_not_get_the_futex_of_the_next(kutap, make):
    trace = make("""
        0 2 run idle
        500ms 0 call futex
        +0 0 wakeup peer
        +1us 2 switch peer
        501ms 2 futex 0x1000 134
    """ + sleep("501ms", "futex", cpu=2) + "502ms 0 wakeup peer\n+1us 2 switch peer\nend 1s")
    assert kutap.json("explain", trace)["stalls"] == []


def test_a_thread_that_collects_aio_is_idle_until_its_process_submits(kutap, make):
    trace = make("name syscall 208 io_getevents\n0 2 run peer\n" + sleep("1ms", 208) + """
        900ms 2 block_queue 0x800000 0 8
        902ms 1 block_complete 0x800000 0 8
        +1us 1 wakeup db 0 5 +softirq
        +1us 0 switch db
    """)
    stall, = kutap.json("explain", trace, "--tid=100")["stalls"]
    assert stall["delay_ns"] == 2 * MS + 2 * US


def test_a_softirq_in_its_own_thread_is_late_by_that_threads_wait(kutap, make):
    trace = make(sleep("1ms", "recvfrom") + f"""
        2ms 1 wakeup softirqd
        500ms 1 switch softirqd runnable
        +1us 1 wakeup db {NET_RX}
        +1us 0 switch db
    """)
    root = kutap.json("explain", trace, "--tid=100")["stalls"][0]["root_cause"]
    assert (root["thread_tid"], root["cause"], root["tid"]) == (300, "cpu_wait", 200)


@pytest.mark.parametrize("work_us, changed", [(100, False), (400, True)])
def test_a_light_trace_differs_from_a_full_one_only_by_a_real_change(kutap, mktrace, work_us,
                                                                     changed):
    def script(work_us):
        lines = ["thread db 100", "tcp s 10.0.0.1:80 10.0.0.9:50000 +accepted", "0 0 run db"]
        for at in range(1, 100):
            lines += [f"{at}ms 0 socket arrive s 10", "+0 0 socket read s 10",
                      "+0 0 softirq_enter 3", "+30us 0 softirq_exit 3", "+0 0 fault_enter",
                      "+30us 0 fault_exit", f"+{work_us}us 0 syscall_enter write 3",
                      "+0 0 socket write s", "+30us 0 syscall_exit write 10"]
        return "\n".join(lines)

    result = kutap.json("diff", mktrace(script(100)), mktrace(lighten(script(work_us))))
    service, = result["services"]
    assert service["changed"] == changed and "--light" in result["notes"][0]
    assert [part["cause"] for part in service["parts"]] == ["running"]
