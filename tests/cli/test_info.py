# SPDX-License-Identifier: MIT
"""What `info` says about a trace's origin and losses."""

import os

import pytest

LOSSY = """
header source=tracefs utc_offset_s=-12600
fact hooks switch,syscall
fact missing_hooks throttle
fact firing_rule runqueue>20ms
fact firing_thread api
fact firing "-5 21000000 100 99 1000 1"
thread api 100
0 0 run api
1ms 0 syscall_enter read
2ms 0 gap
5ms 0 lost syscall 1200
5ms 0 lost irq 34
5ms 0 run api
4ms 7 run idle
6ms 7 gap
7ms 7 lost syscall 5
7ms 7 run idle
end 10ms
"""


@pytest.fixture(scope="module")
def lossy(mktrace):
    return mktrace(LOSSY)


def test_json(kutap, lossy):
    info = kutap.json("info", lossy)
    wanted = dict(
        source="tracefs", cpus=2, cpu_ids=[0, 7], duration_ns=10_000_000, events=1, threads=1,
        lost_events=1239, lost_ns=4_000_000, unrecorded_ns=4_000_000, complete=True, problems=[],
        host="testhost", hooks=["switch", "syscall"], missing_hooks=["throttle"], tick_ps=1000,
        start_unix_ns="1700000000000000000", start_time="2023-11-14T18:43:20.000000000-03:30",
        file_bytes=lossy.stat().st_size, gap_count=2,
        gaps=[dict(cpu=0, start_ns=2_000_000, dur_ns=3_000_000, lost_events=1234, busiest=None),
              dict(cpu=7, start_ns=6_000_000, dur_ns=1_000_000, lost_events=5, busiest=None)],
        lost_by_cpu=[dict(cpu=0, lost_events=1234, lost_ns=3_000_000, unrecorded_ns=0),
                     dict(cpu=7, lost_events=5, lost_ns=1_000_000, unrecorded_ns=4_000_000)],
        firing=dict(rule="runqueue>20ms", start_ns=-5, dur_ns=21_000_000, tid=100, pid=99,
                    comm="api", uid=1000, unfinished=True))
    assert {key: info[key] for key in wanted} == wanted
    assert {c["class"]: c["lost_events"] for c in info["lost_by_class"]} == dict(syscall=1205,
                                                                                 irq=34)


def test_text(kutap, lossy):
    lines = {" ".join(line.split()) for line in kutap("info", lossy).stdout.split("\n")}
    assert lines >= {
        "CPUs 2 (0,7)", "Missing hooks throttle", "Lost events 1,239", "syscall: 1,205",
        "CPU 0 from 0.002000 s for 3.00 ms: 1,234 events", "Trigger runqueue>20ms",
        "Unrecorded 4.00 ms, summed over CPUs", "Complete yes"}


def test_selectors_narrow_the_counts(kutap, lossy):
    info = kutap.json("info", lossy, "--cpu", 7)
    assert (info["events"], info["lost_events"], info["gap_count"]) == (0, 5, 1)


def test_of_many_gaps_the_longest_are_listed(kutap, mktrace):
    lengths = [n * 37 % 151 for n in range(1, 151)]
    trace = mktrace("0 0 run idle\n" + "".join(
        f"+1us 0 gap\n+{n}us 0 lost irq 1\n+0 0 run idle\n" for n in lengths))
    info = kutap.json("info", trace)
    assert info["gap_count"] == 150
    assert [gap["dur_ns"] // 1000 for gap in info["gaps"]] == list(range(150, 50, -1))


def test_each_gap_names_who_made_the_most_events_before_it(kutap, mktrace):
    def calls(count):
        return "+1us 0 syscall_enter read\n+1us 0 syscall_exit read\n" * count

    trace = mktrace(
        "name cgroup 7 /batch.slice\nthread api 100\n"
        "thread one 201 pid=200 process=flood cgroup=7\n"
        "thread two 202 pid=200 process=flood cgroup=7\n"
        # Only the last 4,096 count. Of those api made more than either of the other threads.
        + "0 0 run api\n" + calls(5000) + "+1us 0 switch one runnable\n" + calls(600)
        + "+1us 0 switch two runnable\n" + calls(600) + "+1us 0 gap\n+9ms 0 run api\n"
        + calls(2) + "+1us 0 irq_enter 24 eth0\n+1us 0 irq_exit 24 eth0\n" * 3
        + "+1us 0 gap\n+1ms 0 run api\n")
    assert [gap["busiest"] for gap in kutap.json("info", trace)["gaps"]] == [
        dict(kind="process", pid=200, process="flood", cgroup="/batch.slice", events=2401,
             out_of=4096),
        dict(kind="interrupts", events=6, out_of=10)]
    text = kutap("info", trace).stdout
    assert "flood/200 (/batch.slice) made 2,401 of the 4,096 events before it" in text
    assert "interrupts made 6 of the 10 events before it" in text


def test_with_tracefs_a_gap_names_who_made_the_most_events_after_it(kutap, mktrace):
    call = "+1us 0 syscall_enter read\n+1us 0 syscall_exit read\n"
    trace = mktrace(
        "header source=tracefs\nthread api 100\nthread flood 200\n0 0 run api\n" + call
        + "+1us 0 gap\n+9ms 0 run flood\n" + call * 2000 + "+1us 0 switch api runnable\n"
        + call * 5000 + "+1us 0 gap\n+1ms 0 run flood\n" + call * 3)
    assert [gap["busiest"] for gap in kutap.json("info", trace)["gaps"]] == [
        dict(kind="process", pid=200, process="flood", events=4001, out_of=4096),
        dict(kind="process", pid=200, process="flood", events=6, out_of=6)]
    assert "flood/200 made 6 of the 6 events after it" in kutap("info", trace).stdout


@pytest.mark.parametrize("words", ["info", "info --json", "spans --from 18:43:20.004"])
def test_the_readers_time_zone_and_locale_do_not_matter(kutap, lossy, words):
    outputs = {kutap(*words.split(), lossy, env={**os.environ, "TZ": zone, "LC_ALL": locale}).stdout
               for zone, locale in [("UTC", "C"), ("AAA-14", "C.UTF-8"), ("BBB+9:30", "de_DE")]}
    assert len(outputs) == 1


@pytest.mark.parametrize("facts, cause, remedy", [
    ("hooks switch,syscall", "an older kutap recorded it", "a new recording"),
    ("hooks switch;known_hooks ALL", "without the hooks socket,file", "default hooks"),
    ("hooks switch;known_hooks switch;missing_hooks ALL", "module was older", "kutap-dkms"),
    ("hooks switch;known_hooks ALL;missing_hooks ALL", "kernel could not", "kutap doctor"),
    ("hooks switch;known_hooks ALL;missing_hooks ALL;tracefs", "tracefs could not", "the module"),
])
def test_says_why_requests_and_files_are_missing(kutap, mktrace, facts, cause, remedy):
    trace = mktrace("".join(
        "header source=tracefs\n" if fact == "tracefs" else f"fact {fact}\n"
        for fact in facts.replace("ALL", "socket,file").split(";")) + "0 0 run idle\nend 1ms")
    limitation, = [text for text in kutap.json("info", trace)["limitations"] if "requests" in text]
    assert "which file" in limitation and cause in limitation and remedy in limitation
    assert limitation in " ".join(kutap("info", trace).stdout.split())


def test_limitations_are_the_absent_hooks_and_the_recorders_own(kutap, mktrace):
    def limitations(facts):
        return kutap.json("info", mktrace(facts + "\n0 0 run idle\nend 1ms"))["limitations"]

    assert limitations("") == []
    assert limitations('fact limitation "no arrivals" scope=3') == ["no arrivals"]
    text = " ".join(limitations("fact hooks switch,socket\nfact known_hooks switch,socket,file"))
    assert "which file" in text and "without the hook file;" in text and "arrived" not in text
