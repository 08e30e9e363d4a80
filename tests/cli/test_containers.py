# SPDX-License-Identifier: MIT
"""Containers, pods, units and titles in a stored trace: selectors, statistics and findings."""
import pytest

UID = "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab"
REDIS, SIDECAR, BATCH, UNNAMED = (digit * 64 for digit in "abcd")
POD = ("/kubepods.slice/kubepods-burstable.slice/"
       f"kubepods-burstable-pod{UID.replace('-', '_')}.slice")
CART = "cart-7d9f8b6c54-x2x4z"

NODE = f"""
    thread redis 100 cgroup=11 start=1000000000
    thread proxy 110 cgroup=12
    thread hog 200 cgroup=20 start=2000000000
    thread stray 300 cgroup=30
    thread cron 400 cgroup=40
    thread worker 50 name=kworker/0:1 +kernel start=5
    name cgroup 10 {POD}
    name cgroup 11 {POD}/cri-containerd-{REDIS}.scope
    name cgroup 12 {POD}/cri-containerd-{SIDECAR}.scope
    name cgroup 20 /machine.slice/libpod-{BATCH}.scope/container
    name cgroup 30 /docker/{UNNAMED}
    name cgroup 40 /system.slice/cron.service
    name pod {UID} {CART} scope=1
    name pod {UID} shop scope=2
    name container {REDIS} redis
    name container {SIDECAR} sidecar
    name container {BATCH} batch
    name process 100 "1000000000 0 1 "
    name process 200 "2000000000 0 7 hog: nightly report"
    name process 50 "5 0 0 kworker/0:1-events"
"""
EACH_RUNS = NODE + """
    0 0 run redis
    1ms 0 switch proxy sleeping
    3ms 0 switch hog sleeping
    7ms 0 switch stray sleeping
    12ms 0 switch cron sleeping
    13ms 0 switch worker sleeping
    end 14ms
"""
NEIGHBOUR = NODE + """
    0 0 run hog
    1ms 0 wakeup redis 0
    101ms 0 switch redis runnable
    end 102ms
"""


def quota(cgroup):
    return NODE + f"""
        name quota {cgroup} "10000 100000"
        0 0 run redis
        10ms 0 throttle 0 {cgroup} 1
        10ms 0 switch idle runnable
        100ms 0 unthrottle 0 {cgroup} 1
        100ms 0 switch redis runnable
        end 101ms
    """


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("options, tids", [
    (f"--pod {CART}", {100, 110}),
    ("--pod shop/cart", {100, 110}),
    ("--pod shop/* --tid 400", {100, 110, 400}),
    ("--container batch,redis", {100, 200}),
    ("--pod cart --container *", {100, 110}),
    (f"--container shop/{CART}/sidecar", {110}),
    (f"--container containerd://{REDIS},dddd", {100, 300}),
])
def test_selectors(kutap, mktrace, options, tids):
    rows = kutap.json("stats", mktrace(EACH_RUNS), "--by", "thread", *options.split())["thread"]
    assert {row["tid"] for row in rows} == tids


@pytest.mark.parametrize("options, hint", [
    ("--pod crat", "did you mean 'cart'?"),
    ("--pod other/cart", "--pod other/cart matches no thread"),
    ("--container reddis", "did you mean 'redis'?"),
    ("--pod cart --container batch", "matches no thread of those pods"),
])
def test_a_name_that_selects_nothing_is_an_error_with_a_hint(kutap, mktrace, options, hint):
    done = kutap("stats", mktrace(EACH_RUNS), *options.split(), check=False)
    assert done.returncode == 1 and hint in done.stderr


def test_statistics(kutap, mktrace):
    trace = mktrace(EACH_RUNS)
    tables = kutap.json("stats", trace)
    assert [(row["name"], row["total_ns"]) for row in tables["container"]] == [
        ("dddddddddddd", 5_000_000), ("batch", 4_000_000), (f"shop/{CART}/sidecar", 2_000_000),
        (f"shop/{CART}/redis", 1_000_000)]
    pod, = tables["pod"]
    assert (pod["name"], pod["pod"], pod["namespace"], pod["total_ns"]) == (
        f"shop/{CART}", CART, "shop", 3_000_000)
    assert "container" not in pod
    assert {row["pid"]: row.get("unit") for row in tables["process"]}[400] == "cron.service"
    text = kutap("stats", trace, "--by", "process").stdout
    assert "hog: nightly report/200" in text and "kworker/0:1-events/50" in text


def test_a_neighbour_is_named_once_by_its_container(kutap, mktrace):
    trace = mktrace(NEIGHBOUR)
    text = words(kutap("explain", trace).stdout)
    assert "behind hog/200 (container batch)" in text and text.count("container batch") == 1
    assert 'hog/200 is "hog: nightly report", pid 7 in its container.' in text
    assert f"pid 1 in container shop/{CART}/redis." in text and text.count(CART) == 1
    stall = kutap.json("explain", trace)["stalls"][0]
    assert (stall["namespace"], stall["pod"], stall["container"]) == ("shop", CART, "redis")
    assert {"container": "batch", "container_id": BATCH, "inner_pid": 7,
            "process_title": "hog: nightly report"}.items() <= stall["culprit"].items()


@pytest.mark.parametrize("cgroup, kind, name", [(10, "pod", f"shop/{CART}"),
                                                (11, "container", f"shop/{CART}/redis")])
def test_a_quota_is_named_once(kutap, mktrace, cgroup, kind, name):
    trace = mktrace(quota(cgroup))
    text = words(kutap("explain", trace).stdout)
    assert f"by the quota of {kind} {name}, 10" in text and f"quota of its {kind}, 10" in text
    assert text.count(CART) == 1 and "kubepods" not in text
    assert kutap.json("stats", trace, "--by", "pod")["pod"][0]["throttled_ns"] == 90_000_000


def test_explain_finds_the_stalls_that_a_pod_suffered(kutap, mktrace):
    trace = mktrace(NEIGHBOUR)
    stall, = kutap.json("explain", trace, "--pod", "cart", "--min-delay", "50ms")["stalls"]
    assert (stall["kind"], stall["tid"], stall["culprit"]["container"]) == ("found", 100, "batch")
    assert not kutap.json("explain", trace, "--container", "batch")["stalls"]


def test_a_reused_pid_does_not_inherit_a_title(kutap, mktrace):
    trace = mktrace(NEIGHBOUR.replace("start=2000000000", "start=9000000000"))
    culprit = kutap.json("explain", trace)["stalls"][0]["culprit"]
    assert culprit["container"] == "batch" and not {"process_title", "inner_pid"} & set(culprit)


def test_trim_keeps_names_and_redaction_removes_them(kutap, mktrace, tmp_path):
    trace, kept, redacted = mktrace(NEIGHBOUR), tmp_path / "kept.kutap", tmp_path / "bare.kutap"
    kutap("trim", trace, "--from", "500us", "-o", kept)
    kutap("trim", trace, "--from", "500us", "--redact", "-o", redacted)
    culprit = kutap.json("explain", kept)["stalls"][0]["culprit"]
    assert (culprit["container"], culprit["process_title"]) == ("batch", "hog: nightly report")
    text = kutap("explain", redacted, "--json").stdout + kutap("stats", redacted, "--json").stdout
    assert "cpu_wait" in text
    assert not [word for word in ("batch", "cart", "shop", "nightly", "aaaa") if word in text]


def test_a_stored_name_is_cut_and_stays_text(kutap, mktrace):
    trace = mktrace(NEIGHBOUR.replace(f"{BATCH} batch", f"{BATCH} \\x1b[2J{'é' * 3000}"))
    name = kutap.json("explain", trace)["stalls"][0]["culprit"]["container"]
    assert name == "\\x1b[2J" + "é" * 124


def test_replicas_of_a_service_are_told_apart(kutap, mktrace):
    trace = mktrace(NODE + """
        tcp first 10.0.0.1:6379 10.0.0.9:5000 netns=1 +accepted
        tcp second 10.0.0.2:6379 10.0.0.9:5001 netns=2 +accepted
        thread replica 210 name=redis cgroup=20
        0 0 run redis
        0 1 run replica
    """ + "".join(f"""
        1ms {cpu} socket read {socket} 10 1
        2ms {cpu} socket write {socket} 10 1
        3ms {cpu} socket close {socket} 0 0
    """ for cpu, socket in enumerate(("first", "second"))) + "end 4ms")
    rows = kutap.json("stats", trace, "--by", "service")["service"]
    assert {(row["name"], row["replica"]) for row in rows} == {
        ("redis :6379", f"shop/{CART}/redis"), ("redis :6379", "batch")}
    assert "redis :6379 in batch" in kutap("stats", trace).stdout
