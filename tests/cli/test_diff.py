# SPDX-License-Identifier: MIT
"""kutap diff on scripted servers whose requests have known causes."""

import html
import random
import re
import subprocess

import pytest
from PIL import Image

US, MS = 1000, 1_000_000
PERIOD = 20 * MS
GREW, SHRANK = (0xf2, 0x70, 0x5f), (0x5b, 0x9b, 0xe6)
STACKS = """
stacks period=1ms
stack parsing parse serve main
stack sorting compare sort_rows serve main
stack sorting_self sort_rows serve main
"""


def server(count=60, *, cpu=0, name="shop", tid=100, port=6000, path=None, cgroup=0, label=None,
           seed=0, run=MS, sort=0, disk=0, neighbour=0, quota=0, file="/data/log.1", stall=None,
           stacks=False, hangs=False):
    """A thread on a CPU of its own. Each of run, sort, disk, neighbour and quota is a time."""
    chance, me, other = random.Random(seed), f"t{tid}", f"n{tid}"
    lines = [f'thread {me} {tid} name="{name}" cgroup={cgroup}',
             f"thread {other} {tid + 1} name=backup", f"file f{tid} {file}",
             f"unix s{tid} {tid} {tid + 1} path={path} +accepted" if path else
             f"tcp s{tid} 10.0.0.1:{port} 10.0.0.9:{40000 + seed} netns={tid} +accepted",
             f"0 {cpu} run {me}"]
    now = 0

    def then(delay, *events):
        nonlocal now
        now += delay
        lines.extend(f"{now}ns {cpu} {event}" for event in events)

    def compute(stack, time):
        if stacks:
            lines.extend(f"{at}ns {cpu} stack sample {me} {stack} 1ms"
                         for at in range(now + MS // 2, now + time, MS))
        then(time)

    for index in range(count):
        then(US, "syscall_enter epoll_wait 1", "switch idle sleeping")
        then(PERIOD - now % PERIOD, "softirq_enter 3",
             *[f"socket arrive s{tid} 10"] * (not label), f"wakeup {me}", "softirq_exit 3")
        then(US, f"switch {me}")
        then(US, "syscall_exit epoll_wait 1")
        if label:
            then(US, f"mark {label} {index}")
        else:
            then(US, "syscall_enter read 3")
            then(US, f"socket read s{tid} 10", "syscall_exit read 10")
        if hangs and index == count - 1:
            then(US, "syscall_enter fsync 4", f"resource f{tid}", "switch idle io")
            then(2000 * MS, "ipi 0")
            break
        compute("parsing", int(run * chance.uniform(0.9, 1.1)) + (index == stall) * 900 * MS)
        compute("sorting", sort // 2)
        compute("sorting_self", sort // 2)
        if disk:
            then(US, "syscall_enter fsync 4", f"resource f{tid}", "switch idle io")
            then(disk, "softirq_enter 4", f"wakeup {me}", "softirq_exit 4")
            then(US, f"switch {me}")
            then(US, "syscall_exit fsync 0")
        if neighbour:
            then(US, f"switch {other} runnable")
            then(neighbour, f"switch {me} runnable")
        if quota:
            then(US, f"throttle {cpu} {cgroup} 77", "switch idle runnable")
            then(quota, f"unthrottle {cpu} {cgroup} 77", f"switch {me}")
        if label:
            then(US, f"mark /{label} {index}")
        else:
            then(US, "syscall_enter write 3", f"socket write s{tid}")
            then(US, "syscall_exit write 10")
    then(MS, "ipi 0")
    return "\n".join([STACKS * (stacks and not cpu), *lines, ""])


def pod(cgroup, name, uid):
    container = f"{cgroup:064x}"
    uid = f"{uid:08x}-4a5b-4c6d-8e7f-0123456789ab"
    return f"""
        name cgroup {cgroup} /kubepods/burstable/pod{uid}/{container}
        name pod {uid} {name} scope=1
        name pod {uid} store scope=2
        name container {container} app
    """


@pytest.fixture
def trace(mktrace):
    return lambda script: mktrace("fact hooks switch,syscall,wakeup,socket,file\n" + script)


@pytest.fixture
def diff(kutap, trace):
    def run(before, after, *options):
        result = kutap.json("diff", trace(before), trace(after), *options)
        for service in result["services"]:
            for side in "before", "after":
                assert sum(part[f"{side}_ns"] for part in service["parts"]) == \
                    service[side]["mean_ns"]
            assert sum(part["delta_ns"] for part in service["parts"]) == service["delta_ns"] == \
                service["after"]["mean_ns"] - service["before"]["mean_ns"]
        return result

    return run


def outcomes(result):
    return {(service["service"], service.get("workload", "")): service["outcome"]
            for service in result["services"]}


QUOTA = 'name cgroup 2 /shop.slice\nname quota 2 "1000 20000"\n'


@pytest.mark.parametrize("change, cause, text", [
    ({"run": 4 * MS}, "running", "running"),
    ({"disk": 4 * MS}, "disk", "waiting for the disk in fsync() on /data/log.2"),
    ({"neighbour": 3 * MS}, "cpu_wait", "waiting for a CPU behind backup"),
    ({"quota": 3 * MS}, "throttled", "throttled by the quota of /shop.slice"),
])
def test_the_cause_comes_first_across_a_restart(diff, change, cause, text):
    usual = {"disk": MS, "cgroup": 2}
    result = diff(QUOTA + server(**usual),
                  QUOTA + server(35, tid=300, seed=1, file="/data/log.2", **{**usual, **change}))
    service, = result["services"]
    assert (service["service"], service["changed"], result["regressed"]) == (
        "shop :6000", True, True)
    assert (service["before"]["count"], service["after"]["count"]) == (60, 35)
    first = service["parts"][0]
    assert (first["cause"], first["text"]) == (cause, text)
    assert first["delta_ns"] == pytest.approx(3 * MS, rel=0.05)
    # A rotated file is not a new one.
    assert all(detail["new"] == (cause in ("cpu_wait", "throttled")) for detail in first["details"])


def test_another_file_is_new(diff):
    service, = diff(server(disk=MS), server(disk=4 * MS, file="/data/audit"))["services"]
    assert {detail["name"]: (detail["new"], detail["gone"])
            for detail in service["parts"][0]["details"] if detail["kind"] == "resource"} == {
        "/data/audit": (True, False), "/data/log.1": (False, True)}


def test_the_figures_are_those_of_stats(kutap, trace):
    path = trace(server(disk=MS))
    service, = kutap.json("diff", path, path)["services"]
    row, = kutap.json("stats", path, "--by", "service")["service"]
    assert [service["after"][key] for key in ("count", "mean_ns", "p50_ns", "p99_ns")] == [
        row["count"], row["total_ns"] // row["count"], row["p50_ns"], row["p99_ns"]]
    assert (service["outcome"], service["delta_ns"]) == ("within_noise", 0)


@pytest.mark.parametrize("after, options, outcome, status", [
    ({"seed": 1}, "", "within_noise", 0),
    ({"run": 2 * MS}, "", "slower", 3),
    ({"run": MS // 2}, "", "faster", 0),
    ({"run": 1090 * US}, "", "small", 0),
    ({"run": 1090 * US}, "--min-change 0", "slower", 3),
    ({"run": 2 * MS}, "--min-change 150%", "small", 0),
    ({"run": 2 * MS}, "--min-change 10% --min-change 2ms", "small", 0),
    ({"run": 9 * MS, "count": 12}, "", "too_few", 0),
    ({"stall": 30}, "", "stalled_after", 0),
    ({"stall": 30, "run": 2 * MS}, "", "slower", 3),
    ({"hangs": True}, "", "stalled_after", 0),
])
def test_check_fails_only_on_a_lasting_regression(kutap, trace, after, options, outcome, status):
    paths = trace(server()), trace(server(**after))
    result = kutap("diff", *paths, "--check", "--json", *options.split(), check=False)
    assert re.findall(r'"outcome": ?"(\w+)"', result.stdout) == [outcome]
    assert result.returncode == status
    assert ("no latency could be compared" in result.stderr) == (outcome == "too_few")


def test_a_stall_in_the_first_trace_does_not_hide_a_regression_silently(diff):
    service, = diff(server(stall=30), server(run=2 * MS))["services"]
    assert service["outcome"] == "stalled_before"
    assert "it is the second trace that is slower" in service["note"]


def test_a_service_that_never_reads_is_matched_by_its_port(diff):
    hung = """
        tcp s 10.0.0.1:6000 10.0.0.9:50000 +accepted
        0 0 run idle
        1ms 0 socket establish s
        2ms 0 socket arrive s 10
        end 3s
    """
    service, = diff(server(), hung)["services"]
    assert service["outcome"] == "stalled_after" and "1 request unanswered" in service["title"]


def test_pods_match_without_their_suffixes_and_replicas_count_together(diff):
    before = (pod(11, "cart-7d9f8b6c54-x2x4z", 1) + server(cgroup=11)
              + pod(12, "search-5c6d7f8b9c-b7k2p", 2) + server(cpu=1, tid=200, cgroup=12))
    after = (pod(21, "search-64f5c7d8b9-q9w8z", 3) + server(cgroup=21, run=3 * MS)
             + pod(22, "cart-6b7c8d9f54-m4n5p", 4) + server(30, cpu=1, tid=200, cgroup=22)
             + pod(23, "cart-6b7c8d9f54-z7z8x", 5) + server(40, cpu=2, tid=300, cgroup=23))
    result = diff(before, after)
    assert outcomes(result) == {("shop :6000", "store/search/app"): "slower",
                                ("shop :6000", "store/cart/app"): "within_noise"}
    assert result["services"][1]["after"]["count"] == 70


@pytest.mark.parametrize("before, after, matches", [
    ({"port": 41234}, {"port": 39876}, True),
    ({"path": "/tmp/a1x/app.sock"}, {"path": "/tmp/q7z/app.sock"}, True),
    ({"name": "python3.11"}, {"name": "python3.12"}, True),
    ({"name": "nginx"}, {"name": "redis"}, False),
    ({"label": "load"}, {"label": "save"}, False),
])
def test_what_a_restart_changes_is_matched(diff, before, after, matches):
    result = diff(server(**before), server(**after))
    assert list(outcomes(result).values()) == (["within_noise"] if matches else ["new", "gone"])
    if matches:
        assert result["services"][0]["before"]["service"] in result["services"][0]["note"]


def test_nothing_is_matched_by_guess(diff):
    two = server(port=41000) + server(cpu=1, tid=200, port=42000)
    assert sorted(outcomes(diff(two, server(port=43000))).values()) == ["gone", "gone", "new"]


def test_labels_are_compared_and_can_be_chosen(kutap, trace, diff):
    before = server(label="checkout") + server(cpu=1, tid=200)
    after = server(label="checkout", disk=2 * MS) + server(cpu=1, tid=200)
    first, second = diff(before, after)["services"]
    assert (first["service"], first["kind"], first["parts"][0]["cause"], second["changed"]) == (
        "checkout", "mark", "disk", False)
    assert list(outcomes(diff(before, after, "--mark", "checkout"))) == [("checkout", "")]
    assert list(outcomes(diff(before, after, "--port", "6000"))) == [("shop :6000", "")]
    missing = kutap("diff", trace(before), trace(after), "--mark", "cart", check=False)
    assert missing.returncode == 1 and "neither trace has an interval" in missing.stderr


def test_without_requests_the_machine_is_compared(kutap, trace):
    paths = trace(server()), trace("thread cruncher 7\n0 0 run cruncher\nend 2s\n")
    text = kutap("diff", *paths).stdout
    assert text.startswith("The second trace has no requests or marked intervals")
    assert re.search(r"\+1\.00 s +0 ns +1\.00 s  \| in cruncher \[new\]", text)
    assert "shop :6000 is only in the first trace" in text


@pytest.mark.parametrize("where", [{}, {"path": "/run/shop.sock"}, {"label": "checkout"}])
def test_new_code_is_named(diff, where):
    service, = diff(server(stacks=True, **where),
                    server(stacks=True, sort=4 * MS, **where))["services"]
    stack, = service["stacks"]
    assert (stack["code"], stack["new"]) == ("sort_rows < serve < main", True)
    assert stack["delta_ns"] == pytest.approx(4 * MS, rel=0.05)
    assert "sort_rows" in service["verdict"]


def test_the_report_colours_what_grew(kutap, trace, tmp_path):
    paths = trace(server(stacks=True)), trace(server(30, stacks=True, sort=4 * MS, tid=300))
    assert "is slower" in kutap("diff", *paths, "-o", tmp_path / "diff.pdf").stdout
    text = " ".join(subprocess.check_output(["pdftotext", tmp_path / "diff.pdf", "-"],
                                            encoding="utf-8").split())
    # For each request, though the first trace has twice as many.
    assert re.search(r"0 ns → 4\.0\d ms", text) and re.search(r"1\.0\d ms → 5\.0\d ms", text)
    for order, wide, narrow in (1, GREW, SHRANK), (-1, SHRANK, GREW):
        kutap("diff", *paths[::order], "-o", tmp_path / "folder/")
        assert "(flame-1.png)" in (tmp_path / "folder/report.md").read_text()
        image = Image.open(tmp_path / "folder/flame-1.png").convert("RGB")
        pixels = {colour: count for count, colour in image.getcolors(1 << 16)}
        assert pixels[wide] > 50 * pixels[narrow]  # which only the legend has


def test_names_stay_text_in_the_report(kutap, trace, tmp_path):
    paths = [trace(server(name="<script>x", run=run)) for run in (MS, 3 * MS)]
    page = kutap("diff", *paths, "-o", "-", "--format", "html").stdout
    assert page.startswith("<!") and "<script>" not in page
    assert "<script>x :6000" in html.unescape(page) and "There is no flame graph" in page


@pytest.mark.parametrize("words, hint", [
    ("A", "missing the second trace"),
    ("A A A", "one too many"),
    ("- -", "only one of the traces"),
    ("A A --min-change 10", "a percentage or a time"),
    ("A A --min-change -5%", "a percentage or a time"),
    ("A A --theme dark", "--theme is for a report"),
    ("A A --mark x --port 80", "does not go with --port"),
])
def test_misuse_is_explained(kutap, trace, words, hint):
    path = trace(server(1))
    result = kutap("diff", *[path if word == "A" else word for word in words.split()], check=False)
    assert result.returncode == 2 and hint in result.stderr


def test_a_report_never_replaces_a_trace(kutap, trace):
    paths = trace(server(1)), trace(server(2))
    for path in paths:
        assert kutap("diff", *paths, "-o", path, "--format", "html", check=False).returncode
        assert path.read_bytes().startswith(b"\x89KUTAP")
