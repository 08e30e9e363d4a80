# SPDX-License-Identifier: MIT
"""request>, blocked>, oncpu> and syscall:*, and the ends of stalls. converse.c has the scripts."""

import json
import shlex

import pytest
from flight import fly, snapshots, tracefs_is_slow

MS = 1_000_000
# The counting guest's clock jumps while it reads the host's files. chown copies them to memory.
PREPARE = """modprobe kutap; programs=$(type -P firings converse)
    chown root $programs $(ldd $programs | grep -oP '/\\S+(?= \\(0x)')"""


def converse(scenes):
    return shlex.join(["converse", *(str(word) for scene in scenes for word in scene)])


def watch(guest, source, rules, scenes, prefix=""):
    """The firings, each with the report of its end, if any, as "end"."""
    result = guest.run(f"{PREPARE}; firings {source} {shlex.join(rules)} -- {prefix} "
                       + converse(scenes), timeout=400)
    *events, stop = [json.loads(line) for line in result.stdout.splitlines()]
    assert stop == {"event": "stop", "suppressed": 0}
    fired = {}
    for event in events:
        key = event["rule"], event["start_ns"], event["tid"]
        if event["event"] == "firing":
            assert key not in fired
            fired[key] = event
        else:
            assert fired[key]["unfinished"] and "end" not in fired[key]
            fired[key]["end"] = event
    assert all(bool(firing["unfinished"]) == ("end" in firing) for firing in fired.values())
    return list(fired.values())


def outcome(firing):
    """Whether it fired before the stall's end, and the whole length to the nearest 20 ms."""
    total_ns = firing.get("end", firing)["total_ns"]
    return "early" if firing["unfinished"] else "at end", round(total_ns / MS / 20) * 20


# The server's script, the client's, and what must come of them under request>100ms.
SLOW = {
    "reply": ("a r w r 200 w r", "c w r w r x", ("at end", 200)),
    "unanswered": ("a r 1000 w r", "c w r x", ("early", 1000)),
    "unread": ("a r w s r w r", "c w r 100 w 1000 k r x", ("early", 1000)),
    "queued": ("a r w x s a r w r", "c w r x 100 c w 1000 k r x", ("early", 1000)),
    "queued-silent": ("a r w x s a r", "c w r x 100 c 1000 k 1000 x", ("early", 1000)),
    "given-up": ("a r 1000 w", "c w 200 x", ("at end", 200)),
    "given-up-late": ("a r 2000 w", "c w 1000 x", ("early", 1000)),
    "long-poll": ("a r 3000 w r", "c w r x", ("early", 3000)),
    "after-idling": ("a r 200 w r", "c 1000 w r x", ("at end", 200)),
}
HEALTHY = {
    "prompt": ("a" + " r 60 w" * 5 + " r", "c" + " w r" * 5 + " x"),
    "idle": ("a r w r w r", "c w r 1500 w r 1500 x"),
    "silent": ("a r", "c 1500 x"),
    "greeting": ("a w r w r", "c r 1000 w r x"),
    "closed": ("a 1000 r w r", "c w x"),
    "exited": ("a 1000 r w r", "c w q"),
    "closed-queued": ("1000 a r w r", "c w x"),
    "server-exited": ("a r q", "c w 1500 x"),
    "pub-sub": ("a r w" + " 700 w" * 3 + " r", "c w r r r r x"),
}
ONE_WAY = {
    "fast-stream": ("a" + " r" * 61, "c" + " w 30" * 60 + " x"),
    "slow-stream": ("a" + " r" * 6, "c" + " w 900" * 5 + " x"),
    "acked-stream": ("a" + " r r r 200 w" * 3 + " r", "c" + " w 700 w 700 w r 700" * 3 + " x"),
}


@pytest.mark.parametrize("source,address", [
    ("module", "7001"),
    *(pytest.param(source, address, marks=pytest.mark.slow) for source, address in [
        ("module", "[7001]"), ("module", "unix"), ("tracefs", "7001"), ("tracefs", "unix")])])
def test_only_slow_requests_fire_and_each_once(counting_guest, source, address):
    scripts = {**SLOW, **HEALTHY, **ONE_WAY}
    if (source, address) == ("tracefs", "unix"):
        # No event tells that a process has exited with a Unix socket open.
        del scripts["exited"], scripts["server-exited"]
    fired = watch(counting_guest, source, ["request>100ms"],
                  [(address, name, *script[:2]) for name, script in scripts.items()])
    assert [(firing["comm"], outcome(firing)) for firing in fired
            if firing["comm"] not in ONE_WAY] == [(name, SLOW[name][2]) for name in SLOW]
    streams = [firing["comm"] for firing in fired if firing["comm"] in ONE_WAY]
    assert len(streams) == len(set(streams))
    assert {(firing["kind"], firing["port"]) for firing in fired} == {
        ("request", 0 if address == "unix" else 7001)}


@pytest.mark.slow
def test_filters_go_by_the_port_and_the_likely_reader(counting_guest, source):
    rules = {"request>100ms,port=80,7002": ["stopped", ""], "request>100ms,port=7001": [],
             "request>100ms,comm=stop*": ["stopped"], "request>100ms,comm=client": [],
             "request>100ms,cgroup=/jobs": ["stopped", "local"], "request>2s": [],
             "request>100ms,cgroup=/other": []}
    counting_guest.run("mkdir /sys/fs/cgroup/{jobs,other}")
    fired = watch(counting_guest, source, rules, [
        (7002, "stopped", *SLOW["queued"][:2]),
        ("unix", "local", *SLOW["unread"][:2]),
        # It has never accepted, and the last that did has gone.
        (7002, "unknown", "s a r w r", "100 c w 1000 k r x"),
    ], """sh -c 'echo $$ >/sys/fs/cgroup/jobs/cgroup.procs; exec "$@"' -""")
    counting_guest.run("rmdir /sys/fs/cgroup/{jobs,other}")
    assert {rule: [firing["comm"] for firing in fired if firing["rule"] == rule]
            for rule in rules} == rules


@pytest.mark.slow
def test_a_flood_of_connections_does_not_silence_a_rule(counting_guest):
    """Twice what the table holds are made while the request waits."""
    fired = watch(counting_guest, "module", ["request>5s,comm=victim"],
                  [(7001, "victim", "a r 8000 w r", "c w f30000 r q")])
    assert [outcome(firing) for firing in fired] == [("early", 8000)]


@tracefs_is_slow
def test_sleeps_calls_and_cpu_time(counting_guest, source):
    rules = ["blocked>100ms,comm=v-*", "syscall:*>100ms,comm=v-*", "oncpu>30ms,comm=v-*"]
    fired = watch(counting_guest, source, rules, [("unix", *scene) for scene in [
        ("v-idle", "300 e a r", "2500 c 300 x"),
        ("v-brief", "b60 b60 b60 p20 1 p20 1", ""),
        ("v-blocked", "b200", ""),
        ("v-hung", "b1000", ""),
        ("v-locked", "100 l", "l 1100 u"),
        ("v-spins", "10 p40 1", ""),
        ("v-exits", "10 p40", ""),
        # Preemption neither counts nor starts the count anew.
        ("v-starved", "10 p20 1", "10 p60"),
        ("v-shares", "10 p40 1", "10 p60"),
    ]])
    *others, shared = sorted(fired, key=lambda firing: firing["start_ns"])
    assert sorted((firing["comm"], firing["kind"], *outcome(firing)) for firing in others) == [
        ("v-blocked", "blocked", "at end", 200), ("v-blocked", "syscall", "at end", 200),
        ("v-exits", "oncpu", "at end", 40),
        ("v-hung", "blocked", "early", 1000), ("v-hung", "syscall", "early", 1000),
        ("v-locked", "syscall", "early", 1000), ("v-spins", "oncpu", "at end", 40)]
    assert (shared["comm"], shared["kind"]) == ("v-shares", "oncpu")
    assert shared["dur_ns"] > 60 * MS


@pytest.mark.slow
def test_a_spin_fires_while_it_goes_on_and_a_stop_hides_an_end(guest, source):
    spin, = watch(guest, source, ["oncpu>200ms,comm=victim"], [("unix", "victim", "1 p1200 1", "")])
    assert spin["unfinished"] and spin["end"]["total_ns"] >= 1150 * MS
    hang, = watch(guest, source, ["blocked>200ms,comm=victim"], [("unix", "victim", "b4000", "")],
                  """sh -c '"$@" >/dev/null 2>&1 & sleep 2' -""")
    assert hang["end"]["unfinished"] and not hang["end"]["total_ns"]
    assert hang["end"]["dur_ns"] >= hang["dur_ns"]
    guest.run("while pgrep -x converse; do sleep 0.5; done")


@tracefs_is_slow
def test_a_snapshot_waits_for_a_stalls_end_but_not_for_long(counting_guest, share, kutap, source):
    result = fly(counting_guest, source, f"""
        {PREPARE}
        fly --buffer 4M -o $d/t.kutap --trigger 'request>100ms' --cooldown 0 --json
        {converse([(7001, "brief", "a r 1000 w r", "c w r x")])}
        {converse([(7001, "long", "a r 6000 w r", "c w r x")])} &
        sleep 4; kutap status --json; kutap status >&2; wait $!
        land; cp $d/*.kutap .""")
    status, summary = (json.loads(line)["last_firings"] for line in result.stdout.splitlines())
    brief, long = (kutap.json("info", path) for path in snapshots(share))
    assert brief["firing"]["unfinished"] and brief["firing"]["dur_ns"] < 700 * MS
    assert brief["firing"]["total_ns"] == pytest.approx(1000 * MS, abs=10 * MS)
    assert (brief["firing"]["kind"], brief["firing"]["port"]) == ("request", 7001)
    assert 0 < brief["firing"]["start_ns"] < brief["duration_ns"] - brief["firing"]["total_ns"]
    assert "total_ns" not in long["firing"]
    assert long["duration_ns"] - long["firing"]["start_ns"] < 3000 * MS
    assert [(firing["comm"], firing["ongoing"]) for firing in status] == [
        ("brief", False), ("long", True)]
    assert [round(firing["total_ns"] / MS / 20) * 20 for firing in summary] == [1000, 6000]
    assert "it is still stalled" in result.stderr
    assert "on port 7001 stalled for 6.00 s in all" in result.stderr


@pytest.mark.slow
def test_the_recorders_own_work_starts_no_cool_down(counting_guest, source):
    """Writing a snapshot takes the recorder more CPU time than this."""
    result = fly(counting_guest, source, f"""
        {PREPARE}
        fly -o $d/t.kutap --trigger 'oncpu>1ms,comm=[kv][ui]*' --json
        ask snapshot; sleep 1
        {converse([("unix", "victim", "1 p5 1", "")])}
        land""")
    assert [firing["comm"] for firing in json.loads(result.stdout)["last_firings"]] == ["victim"]
