# SPDX-License-Identifier: MIT
"""`kutap record --light`, against what sleeps.c, talk.c and converse.c know that they did."""

import json
import re
import shutil
import subprocess

import pytest
from flight import fly, labels, snapshots
from test_descriptors import check_sleepers, check_steps, path_in_trace, talk
from test_features import doctor_says, edit
from test_stall_triggers import HEALTHY, ONE_WAY, PREPARE, SLOW, converse, outcome, watch

from tools.guest import CHECKOUT, build_module

MS = 1_000_000
SUBSTITUTES = {"wait_call", "transfer"}
LEFT_OUT = {"fault", "fault_end", "mark", "softirq", "idle"}
FALLBACK = "kutap: recording every system call, which costs more, because "


@pytest.fixture
def needs_transfer(has_transfer):
    if not has_transfer:
        pytest.skip("this kernel has the hook syscall in place of transfer")


def record(guest, kutap, options, command="true"):
    """The command's result, the trace's hooks, and those that it calls missing."""
    result = guest.run(f"kutap record --light {options} -o /tmp/t.kutap -- {command}\n"
                       "mv /tmp/t.kutap .")
    info = kutap.json("info", guest.cwd / "t.kutap")
    return result, set(info["hooks"]), set(info["missing_hooks"])


def notes(result):
    """What the recorder said of its hooks."""
    return [line for line in result.stderr.splitlines() if "hook" in line]


def objects_of(kutap, trace, tid):
    found = set()
    for event in kutap.json_lines("events", trace, "--tid", tid, "--type", "futex,resource"):
        if event["type"] == "futex":
            found.add(f"futex {event['address']}")
        elif event["kind"] == "pipe":
            found.add(f"pipe {event['inode']}")
        else:
            found.add(f"{event['kind']} {event.get('local') or event['name']}")
    return found


def check_sleeps(kutap, trace, kernel, stacks, lines):
    for function, tid, call, waker, what in (line.split(" ", 4) for line in lines):
        waits = [span for span in kutap.json_lines("spans", trace, "--tid", tid)
                 if span["kind"] == "wait" and span["tid"] == int(tid)]
        if function == "spin":
            assert len([wait for wait in waits if "call" not in wait]) >= 4
            continue
        wait = max(waits, key=lambda wait: wait["dur_ns"])
        assert wait["dur_ns"] > 25 * MS and wait["call"] == call, function
        if waker == "none":
            stall, = kutap.json("explain", trace, "--tid", tid)["stalls"]
            assert what in ["{kind} {name}".format(**part["resource"])
                            for part in stall["parts"] if "resource" in part]
        else:
            assert wait["name"] == "timer" if waker == "timer" else wait["waker_in"] == waker
            if what.startswith("file "):
                what = "file " + path_in_trace(kernel, what.removeprefix("file "))
            assert objects_of(kutap, trace, tid) == {what} - {"none"}, function
        assert any(name == function for stack in stacks for name, _, _ in stack["frames"]
                   if (stack["kind"], stack["tid"]) == ("wait", int(tid))), function


def test_each_long_sleep_has_its_call_object_waker_and_stack(counting_guest, has_transfer, share,
                                                             kutap, build_dir, lacked):
    result, hooks, missing = record(counting_guest, kutap, "--source module", "sleeps")
    lines = result.stdout.splitlines()
    counting_guest.run(f"kill {lines[-1].split()[1]}")
    assert missing == {*lacked} and not hooks & LEFT_OUT
    assert hooks & {"syscall", *SUBSTITUTES} == (SUBSTITUTES if has_transfer else {"syscall"})
    assert notes(result) == ([] if has_transfer
                             else [FALLBACK + "this kernel lacks the hook transfer"])

    _, *stacks = map(json.loads, subprocess.run(
        [build_dir / "tests/guest/list_stacks", share / "t.kutap"], check=True,
        stdout=subprocess.PIPE).stdout.splitlines())
    assert len(lines) >= 10
    check_sleeps(kutap, share / "t.kutap", counting_guest.kernel, stacks, lines)


@pytest.mark.slow
@pytest.mark.usefixtures("needs_transfer")
def test_calls_and_faults_run_no_probe(counting_guest):
    """Here a nanosecond is an instruction, and even an empty probe takes dozens."""
    measure = "cost getppid 50000; cost fault 10000"
    costs = counting_guest.run(f"""
        {measure}; kutap record -S --light --buffer 1M -o /tmp/t.kutap -- sh -c '{measure}'""")
    call, fault, traced_call, traced_fault = map(float, costs.stdout.split())
    assert traced_call - call < 5 and traced_fault - fault < 15


@pytest.mark.usefixtures("needs_transfer")
@pytest.mark.parametrize("options", [
    "--light", pytest.param("--light -S --trigger 'request>1h'", marks=pytest.mark.slow)])
def test_socket_steps_are_what_the_program_did(guest, share, kutap, options):
    """A request rule makes the module use other probes."""
    is_snapshot = "-S" in options
    steps, said = talk(guest, options, "light", "kill -USR2 $PPID" if is_snapshot else "")
    trace = snapshots(share)[0] if is_snapshot else share / "t.kutap"
    assert not kutap.json("info", trace)["lost_events"]
    check_steps(kutap, trace, steps, said)
    check_sleepers(kutap, trace, said)


@pytest.mark.usefixtures("needs_transfer")
@pytest.mark.parametrize("address", [
    "7001", *(pytest.param(address, marks=pytest.mark.slow) for address in ("[7001]", "unix"))])
def test_only_slow_requests_fire_and_each_once(counting_guest, address):
    """No accept() is seen, so only the socket tells the added scenes from those in the queue."""
    slow = {**SLOW, "accepted-brief": ("a s r w r", "c 60 w 200 k r x", ("at end", 200)),
            "accepted": ("a s r w r", "c 300 w 1000 k r x", ("early", 1000))}
    scripts = {**slow, **HEALTHY, **ONE_WAY,
               "late-start": ("a r w r", "c 200 w r x"), "short-silent": ("a r", "c 200 x")}
    expected = {name: script[2] for name, script in slow.items()}
    expected[""] = expected.pop("accepted")  # It fires before any thread has read.
    expected["queued-silent"] = "early", 0  # Its end is the accept.
    if address == "unix":
        # Neither its connect() nor its close() is seen.
        del expected["queued-silent"], expected["given-up"]
        expected["given-up-late"] = "early", 0
    fired = watch(counting_guest, "light", ["request>100ms"],
                  [(address, name, *script[:2]) for name, script in scripts.items()])
    assert [(firing["comm"], outcome(firing)) for firing in fired
            if firing["comm"] not in ONE_WAY] == list(expected.items())
    streams = [firing["comm"] for firing in fired if firing["comm"] in ONE_WAY]
    assert len(streams) == len(set(streams))


@pytest.mark.slow
@pytest.mark.usefixtures("needs_transfer")
def test_a_new_unix_connection_inherits_no_request(counting_guest):
    """The one before it was closed unanswered and unseen, and its memory is used again."""
    sequels = {"greeted": ("a w r x", "c r 700 x"), "idle": ("a r x", "c 700 x"),
               "prompt": ("a r w r x", "c w r x"), "slow": ("a r 200 w r x", "c w r x")}
    # Which end closes first decides which of the new sockets gets which address.
    preludes = [("a r x", "c w 40 x 300"), ("a r 40 x", "c w 20 x 300")] * 2
    fired = watch(counting_guest, "light", ["request>100ms"], [
        ("unix", name, *(" ".join(f"{prelude[side]} {sequel[side]}" for prelude in preludes)
                         for side in (0, 1))) for name, sequel in sequels.items()])
    assert [(firing["comm"], *outcome(firing)) for firing in fired] == [("slow", "at end", 200)] * 4


@pytest.mark.slow
@pytest.mark.usefixtures("needs_transfer")
def test_a_client_may_close_before_its_reply_is_reported(boot):
    """The client preempts the server in mid-send. "stale" leaves a request that got no reply."""
    scripts = {"slow": ("a r 200 w r", "h c w r x"), "prompt": ("a r w r", "h c w r x"),
               "stale": ("a r 40 x a w x", "h c w 20 x 700 c r x")}
    fired = watch(boot(count=True, append="preempt=full"), "light", ["request>100ms"],
                  [(address, name, *script) for address in (7001, "unix")
                   for name, script in scripts.items()])
    assert [(firing["comm"], firing["port"], *outcome(firing)) for firing in fired] == [
        ("slow", 7001, "at end", 200), ("slow", 0, "at end", 200)]


@pytest.mark.slow
@pytest.mark.usefixtures("needs_transfer")
def test_a_sleep_on_the_way_out_of_a_call_is_no_fault(guest, share, kutap):
    """Releasing a packet socket waits for RCU: after dup2() has its result, and in a death."""
    (share / "release.py").write_text("""
import os, signal, socket
first, second = (socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2))
print(os.getpid(), flush=True)
os.dup2(1, first.fileno())
signal.setitimer(signal.ITIMER_REAL, 0.1)
while True:
    pass
""")
    result, _, _ = record(guest, kutap, "--source module", "sh -c 'python3 release.py; :'")
    waits = [span for span in kutap.json_lines("spans", share / "t.kutap", "--tid",
                                               int(result.stdout)) if span["kind"] == "wait"]
    assert {"dup2", "exit"} == {wait.get("call") for wait in waits
                                if "rcu" in wait.get("waker_in", "").lower()}


@pytest.mark.slow
def test_rules_on_threads_need_no_other_hook(counting_guest):
    rules = ["blocked>100ms,comm=v-*", "oncpu>30ms,comm=v-[se]*", "runqueue>100ms,comm=v-*"]
    fired = watch(counting_guest, "light", rules, [("unix", *scene) for scene in [
        ("v-idle", "300 e a r", "2500 c 300 x"), ("v-blocked", "b200", ""),
        ("v-hung", "b1000", ""), ("v-spins", "10 p40 1", "")]])
    assert [(firing["comm"], firing["kind"], *outcome(firing)) for firing in fired] == [
        ("v-blocked", "blocked", "at end", 200), ("v-hung", "blocked", "early", 1000),
        ("v-spins", "oncpu", "at end", 40)]
    # A real-time thread keeps the only CPU from the other.
    waited, = watch(counting_guest, "light", rules[2:],
                    [("unix", "v-starved", "a r 1", "h c 10 w p300")])
    assert waited["kind"] == "runqueue" and 100 * MS < waited["dur_ns"] < 400 * MS


@pytest.mark.slow
@pytest.mark.parametrize("rule, hook, action", [
    ("mark:timeout", "mark", "kutap mark timeout"),
    ("syscall:flock>100ms", "syscall", converse([("unix", "v", "100 l", "l 300 u")])),
], ids=["mark", "syscall"])
def test_a_rule_adds_the_hook_that_it_needs(counting_guest, has_transfer, share, kutap, rule, hook,
                                            action, lacked):
    result = fly(counting_guest, "module", f"""
        {PREPARE}; printf 'light = yes\\ntrigger = {rule}\\n' >$d/conf
        fly --config $d/conf -o $d/t.kutap
        {action}; await test -e $d/t.000001.kutap; kutap status --json; kutap status >text
        land; cp $d/*.kutap .""")
    has_syscall = hook == "syscall" or not has_transfer
    info, status = kutap.json("info", snapshots(share)[0]), json.loads(result.stdout)
    assert info["firing"]["rule"] == rule and info["missing_hooks"] == lacked
    assert set(info["hooks"]) & {"syscall", *SUBSTITUTES, *LEFT_OUT} == {
        hook, *({"syscall"} if has_syscall else SUBSTITUTES)}
    assert labels(kutap, snapshots(share)[0]) == (["timeout"] if hook == "mark" else [])
    assert result.stderr.count(f"the trigger '{rule}' adds the hook {hook} ") == 1
    assert (status["light"], status["hooks"]) == (True, info["hooks"])
    assert re.search(r"^Hooks +light(.*)", (share / "text").read_text(), re.M)[1] == (
        ", and every system call" if has_syscall else "")


@pytest.mark.slow
def test_hooks_can_be_added_and_left_out(guest, has_transfer, lacked, kutap):
    def chosen(options):
        result, hooks, missing = record(guest, kutap, f"--source module {options}")
        return hooks & {"syscall", "futex", "file", "socket", "stack", *SUBSTITUTES,
                        *LEFT_OUT}, missing ^ {*lacked}, len(notes(result))

    usual = {"futex", "file", "socket", "stack"}
    assert chosen("--with syscall,fault_end") == (
        usual | {"syscall", "fault", "fault_end"}, set(), 0)
    assert chosen("--with syscall,wait_call") == (usual | {"syscall"}, set(), 1)
    # Without requests no kernel needs the hook syscall.
    assert chosen("--without socket,stack --with mark,softirq") == (
        {"wait_call", "futex", "file", "mark", "softirq"}, set(), 0)
    if has_transfer:
        assert chosen("--without wait_call") == ({"transfer", "socket", "stack"}, set(), 0)
        return
    assert chosen("--without syscall") == (
        usual - {"socket"} | {"wait_call"}, {"socket", "transfer"}, 1)
    refusal = guest.run("kutap record --light --without syscall --trigger 'request>1s' -d 1ms",
                        check=False)
    assert refusal.status == 2 and "syscall cannot be left out" in refusal.stderr


@pytest.mark.slow
def test_tracefs_records_system_calls_instead(guest, share, kutap):
    result, hooks, missing = record(guest, kutap, "--source tracefs", "work calls 100")
    assert notes(result) == [FALLBACK + "tracefs lacks the hooks wait_call,transfer"]
    assert {"syscall", "socket", "file", "futex"} <= hooks
    assert not (hooks | missing) & (SUBSTITUTES | LEFT_OUT)
    events = kutap.json_lines("events", share / "t.kutap", "--tid", result.stdout.split()[0],
                              "--type", "syscall_enter,fault_enter")
    assert {event["type"] for event in events} == {"syscall_enter"}
    assert sum(event["name"] == "prctl" for event in events) == 100


@pytest.mark.slow
@pytest.mark.usefixtures("needs_transfer")
def test_an_older_module_records_system_calls_instead(kernel, boot, kutap, tmp_path):
    source = shutil.copytree(CHECKOUT / "module", tmp_path / "older")
    for hook in "WAIT_CALL", "TRANSFER":
        edit(source / "hooks.c", rf"\t\[KUTAP_HOOK_{hook}\].*?\n", "")
    guest = boot(module=build_module(kernel, source, output=tmp_path / "module"))
    result, hooks, missing = record(guest, kutap, "--with transfer")
    assert notes(result) == [FALLBACK + "the loaded module, which is older than this program, "
                             "lacks the hooks wait_call,transfer"]
    assert {"syscall", "socket", "steal"} <= hooks and not missing
    assert "the loaded module does not have it" in doctor_says(guest, "light")["detail"]


@pytest.mark.slow
def test_top_and_metrics_count_requests(counting_guest, share):
    """Each pair of scripts has 20 requests, which take 10 ms."""
    scene = converse([(7001, "shop", "a" + " r 10 w" * 20 + " r", "c" + " w r 5" * 20 + " x")])
    result = fly(counting_guest, "module", f"""
        {PREPARE}
        fly --light -S -o $d/t.kutap --metrics $d/m.prom --latency-metrics
        kutap top --light --json --buffer 1M -d 6s & sleep 3
        {scene}; wait $!; land; cp $d/m.prom .""")
    services = [service for line in result.stdout.splitlines()
                for service in json.loads(line)["services"] if service["service"] == "shop :7001"]
    assert sum(service["count"] for service in services) == 20
    assert all(10 * MS <= service["p50_ns"] < 12 * MS for service in services if service["count"])
    assert re.search(r'^kutap_request_duration_seconds_count\{service="shop :7001".*\} 20$',
                     (share / "m.prom").read_text(), re.M)
