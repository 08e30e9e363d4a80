# SPDX-License-Identifier: MIT
"""Triggers. Durations are asserted only in the guest that counts instructions."""

import json
import shlex

import pytest
from flight import fly, labels, snapshots, tracefs_is_slow
from traces import numbers

MS = 1_000_000
STALLS = ["runqueue>20ms,comm=victim", "syscall:read>20ms,comm=victim", "interval:request>20ms"]
RULES = [*STALLS, "mark:timeout"]


def triggers(rules):
    return " ".join(f"--trigger {shlex.quote(rule)}" for rule in rules)


def watch(guest, source, rules, script, options="--cooldown 0"):
    """Without a cool-down, which would hide a second firing."""
    return fly(guest, source, f"""
        stalls flood 1; kutap mark warm; sleep 0
        fly --buffer 4M -o $d/t.kutap {triggers(rules)} {options}
        {script}
        land; find $d -name '*.kutap' -exec cp {{}} . ';'""")


def firings(kutap, share):
    infos = [(path, kutap.json("info", path)) for path in snapshots(share)]
    return [{**info["firing"], "path": path, "trace_ns": info["duration_ns"]}
            for path, info in infos]


def test_one_stall_fires_each_kind_once_and_is_whole_in_each(counting_guest, share, kutap, source):
    [tid] = numbers(watch(counting_guest, source, RULES, "stalls requests 50; sleep 1"))
    fired = firings(kutap, share)
    assert sorted(firing["rule"] for firing in fired) == sorted(RULES)
    for firing in fired:
        assert (firing["tid"], firing["comm"], firing["unfinished"]) == (tid, "victim", False)
        [wait] = [span for span in kutap.json_lines("spans", firing["path"], "--tid", tid,
                                                    "--min-duration", "20ms")
                  if span["kind"] == "wait" and span["name"] == "cpu"]
        assert wait["dur_ns"] == pytest.approx(50 * MS, abs=MS)
        is_mark = firing["rule"] == "mark:timeout"
        assert firing["dur_ns"] == (0 if is_mark else pytest.approx(50 * MS, abs=MS))
        assert 0 < firing["start_ns"] <= firing["trace_ns"] - firing["dur_ns"]
        assert firing["start_ns"] + firing["dur_ns"] == pytest.approx(
            wait["start_ns"] + wait["dur_ns"], abs=MS / 5)


@tracefs_is_slow
def test_the_same_run_without_the_stall_fires_none(counting_guest, share, source):
    result = watch(counting_guest, source, RULES, "stalls requests 0 >&2; sleep 1",
                   "--cooldown 0 --json")
    assert not snapshots(share) and json.loads(result.stdout)["events"] > 20_000


@tracefs_is_slow
def test_filters_and_thresholds_choose(counting_guest, share, kutap, source):
    wanted = ["runqueue>45ms,cgroup=/jobs,comm=victim", "mark:timeout,cgroup=/jobs/one"]
    others = ["runqueue>55ms,comm=victim", "runqueue>20ms,cgroup=/other", "mark:timeou",
              "syscall:write>20ms,comm=victim", "syscall:read>20ms,comm=victi",
              "interval:request>55ms", "interval:request>20ms,comm=other"]
    counting_guest.run("mkdir -p /sys/fs/cgroup/{jobs/one,other}")
    watch(counting_guest, source, wanted + others, """
        (echo $BASHPID >/sys/fs/cgroup/jobs/one/cgroup.procs; exec stalls requests 50); sleep 1
        rmdir /sys/fs/cgroup/{jobs/one,jobs,other}""")
    assert sorted(firing["rule"] for firing in firings(kutap, share)) == sorted(wanted)


@tracefs_is_slow
def test_a_stall_that_never_ends_fires_once(guest, share, kutap, source):
    # A busy host may hold the victim up before the stall, so that must not be enough.
    rules = [rule.replace("20ms", "2s") for rule in STALLS]
    result = watch(guest, source, rules, """
        for pid in $(pgrep kutap) $$; do taskset -ap 1 $pid >&2; done
        # Under PREEMPT_RT the spinner would starve RCU for as long as the snapshots take.
        rcu=$(pgrep rcuc/1 || :); [ -z "$rcu" ] || chrt -fp 4 $rcu
        stalls endless & victim=$!
        await test -e $d/t.000003.kutap; sleep 1
        pkill -KILL -P $victim; wait $victim; sleep 0.3
        [ -z "$rcu" ] || chrt -fp 1 $rcu""")
    fired = firings(kutap, share)
    assert sorted(firing["rule"] for firing in fired) == sorted(rules)
    for firing in fired:
        assert firing["unfinished"] and [firing["tid"]] == numbers(result)
        assert firing["dur_ns"] >= 2000 * MS and firing["start_ns"] > 0


@pytest.mark.slow
@pytest.mark.parallel
def test_a_call_is_timed_across_a_migration(guest, share, kutap, source):
    [tid] = numbers(watch(guest, source, ["syscall:clock_nanosleep>200ms,comm=victim"],
                          "stalls migrating 250; await test -e $d/t.000001.kutap"))
    [firing] = firings(kutap, share)
    calls = [event["cpu"] for event in kutap.json_lines("events", firing["path"], "--tid", tid)
             if event["name"] == "clock_nanosleep" and event["tid"] == tid]
    assert firing["tid"] == tid and firing["dur_ns"] > 200 * MS
    assert calls[:1] == [0] and calls[1:] in ([1], [] if firing["unfinished"] else [1])


@pytest.mark.slow
def test_a_slow_interval_is_not_crowded_out(counting_guest, share, kutap, source):
    watch(counting_guest, source, ["interval:request>90ms"], "stalls crowd 100; sleep 1")
    assert [firing["dur_ns"] > 100 * MS for firing in firings(kutap, share)] == [True]


@pytest.mark.slow
def test_an_interval_may_end_in_another_process(counting_guest, share, kutap, source):
    watch(counting_guest, source, ["interval:job>2s"], """
        kutap mark job; kutap mark /job; kutap mark --id 7 job; kutap mark --id 7 /job; sleep 3
        kutap mark --id 8 job; kutap mark --id 9 /job; sleep 3""")
    assert [firing["unfinished"] for firing in firings(kutap, share)] == [True]


@tracefs_is_slow
def test_the_aftermath_is_included_and_the_cool_down_kept(counting_guest, share, kutap, source):
    result = watch(counting_guest, source, ["mark:timeout"], """
        kutap mark timeout; sleep 1; kutap mark aftermath; sleep 2; kutap mark later
        stalls flood 5; sleep 5; kutap mark timeout; sleep 0.5; kutap status --json
        """, "--after 2s --cooldown 6s")
    first, second = firings(kutap, share)
    assert labels(kutap, first["path"]) == ["timeout", "aftermath"]
    assert first["trace_ns"] - first["start_ns"] == pytest.approx(2100 * MS, abs=100 * MS)
    # Stopping cuts the second one's aftermath short, but does not lose it.
    assert labels(kutap, second["path"]).count("timeout") == 7
    status = json.loads(result.stdout)
    assert (status["firings"], status["suppressed_firings"]) == (2, 5)


@tracefs_is_slow
def test_a_commands_last_act_may_fire(guest, share, kutap, source):
    guest.run(f"kutap record --source {source} --buffer 1M --trigger mark:end -- kutap mark end")
    assert [labels(kutap, path) for path in snapshots(share)] == [["end"]]


@tracefs_is_slow
def test_a_config_file_means_what_was_typed(counting_guest, share, kutap, source):
    wanted = ["mark:timeout", 'mark:timeout,comm="kutap"', "mark:'timeout',comm=k?t[a-c]*"]
    doubted = {"mark:timeout,comm=kutap?*": "no thread has such a name yet",
               "runqueue>20": "a number without a unit means seconds"}
    (share / "c.conf").write_text(
        "\ufeffoutput = /tmp/flight/x.kutap # where\r\n"
        + "".join(f"trigger = {rule} # why\r\n" for rule in [*wanted, *doubted]))
    result = watch(counting_guest, source, [], "kutap mark timeout; sleep 1", "--config c.conf")
    assert sorted(firing["rule"] for firing in firings(kutap, share)) == sorted(wanted)
    assert snapshots(share)[0].name == "x.000001.kutap"
    assert result.stderr.count("warning: in the trigger") == len(doubted)
    for rule, reason in doubted.items():
        assert f"'{rule}': {reason}" in result.stderr


# in_cgroup PATH COMMAND...
IN_CGROUP = """
    in_cgroup() { (echo $BASHPID >/sys/fs/cgroup/$1/cgroup.procs; shift; exec "$@"); }"""


def test_a_cgroup_rule_survives_a_restart(counting_guest, share, kutap, source):
    rule = "mark:timeout,cgroup=/jobs/api/"
    counting_guest.run("mkdir -p /sys/fs/cgroup/jobs/{api,api2,jobs/api}")
    watch(counting_guest, source, [rule], IN_CGROUP + """
        in_cgroup jobs/api2 kutap mark timeout; in_cgroup jobs/jobs/api kutap mark timeout; sleep 1
        rmdir /sys/fs/cgroup/jobs/{api,api2,jobs/api,jobs,}; mkdir -p /sys/fs/cgroup/jobs/api/one
        in_cgroup jobs/api/one kutap mark timeout; sleep 1
        rmdir /sys/fs/cgroup/jobs/{api/one,api,}""")
    [firing] = firings(kutap, share)
    assert labels(kutap, firing["path"]) == ["timeout"] * 3


@pytest.mark.slow
def test_a_cgroup_may_be_made_after_the_start(counting_guest, share, kutap, source):
    counting_guest.run("mkdir /sys/fs/cgroup/jobs")
    result = watch(counting_guest, source, ["mark:timeout,cgroup=/jobs/api"], IN_CGROUP + """
        kutap mark timeout; sleep 1; mkdir /sys/fs/cgroup/jobs/api
        in_cgroup jobs/api kutap mark timeout; sleep 1; rmdir /sys/fs/cgroup/jobs/{api,}""")
    [firing] = firings(kutap, share)
    assert len(labels(kutap, firing["path"])) == 2 and "no such cgroup yet" in result.stderr


@tracefs_is_slow
def test_a_thread_that_is_not_watched_ends_no_interval(counting_guest, share, kutap, source):
    wanted = ["interval:plain>2s,cgroup=/jobs", "interval:numbered>2s,cgroup=/jobs",
              "interval:kept>2s,comm=opener"]
    others = ["interval:ended>2s,cgroup=/jobs", "interval:handed>2s,comm=opener"]
    counting_guest.run("mkdir /sys/fs/cgroup/jobs")
    watch(counting_guest, source, wanted + others, IN_CGROUP + """
        in_cgroup jobs kutap mark plain; kutap mark /plain
        in_cgroup jobs kutap mark --id 7 numbered; kutap mark --id 7 /numbered
        in_cgroup jobs kutap mark ended; in_cgroup jobs kutap mark /ended
        interval_ends handover; kutap mark --id 7 /kept
        sleep 3; rmdir /sys/fs/cgroup/jobs""")
    assert sorted(firing["rule"] for firing in firings(kutap, share)) == sorted(wanted)


@pytest.mark.slow
def test_ends_from_elsewhere_take_the_latest_intervals(counting_guest, share, kutap, source):
    [oldest] = numbers(watch(counting_guest, source, ["interval:job>2s"],
                             "interval_ends nested; sleep 3"))
    assert [firing["tid"] for firing in firings(kutap, share)] == [oldest]


def test_an_unmatched_end_searches_no_whole_table(counting_guest):
    """Interrupts are off meanwhile. Visiting a slot takes at least two instructions."""
    slots = 1024
    unwatched, watched = numbers(watch(counting_guest, "module", ["interval:job>1s"],
                                       "interval_ends unmatched"))
    assert 0 < watched - unwatched < 2 * slots


@pytest.mark.slow
def test_a_stall_is_forgotten_while_disabled(counting_guest, share, source):
    watch(counting_guest, source, ["interval:job>2s"], """
        kutap mark job; ask disable; kutap mark /job; sleep 3; ask enable; sleep 3""")
    assert not snapshots(share)
