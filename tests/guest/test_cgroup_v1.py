# SPDX-License-Identifier: MIT
"""Hosts with cgroup v1 alone, and with v2 beside it. Durations come from a counting guest."""

import json
import textwrap

import pytest

from tools.guest import Options

pytestmark = pytest.mark.slow

MS = 1_000_000
CGROUPS = "/sys/fs/cgroup"
PRELUDE = f"""
    # inside HIERARCHY/PATH[:...] COMMAND...
    inside() {{ (
        for path in ${{1//:/ }}; do echo $BASHPID >{CGROUPS}/$path/cgroup.procs; done
        exec "${{@:2}}"
    ); }}
    # start HIERARCHY/PATH[:...] NAME: a process that spins until the script ends.
    start() {{
        exec 3< <(inside $1 stage_stall work $2 1 1 100000000)
        read -r -u 3 _ spinner
        trap "kill $spinner; wait $! || :" EXIT
    }}
"""


class Host:
    def __init__(self, guest, share, kutap, source):
        self.guest, self.share, self.kutap, self.source = guest, share, kutap, source
        self.trace = share / "trace.kutap"

    def record(self, cgroups, before, scene, options=""):
        """Makes the cgroups, which are separated by blanks, and removes them afterwards."""
        (self.share / "scene.sh").write_text(textwrap.dedent(PRELUDE) + textwrap.dedent(scene))
        # The clock leaps while the guest waits for the host's files, so they are read beforehand.
        return self.guest.run(textwrap.dedent(PRELUDE) + f"""
            mkdir -p /tmp/out; cp scene.sh /tmp; cd /tmp/out
            if [ ! -e ../stage ]; then
                mkdir ../stage; cp "$(type -P stage_stall)" /bin/sleep /bin/cat ../stage
                kutap record -o /dev/null -- bash -c '../stage/sleep 0; ../stage/cat /dev/null'
            fi
            PATH=/tmp/stage:$PATH
            (cd {CGROUPS}; mkdir -p {cgroups})
            {before}
            OLDPWD= kutap record --source {self.source} {options} -o trace.kutap \
                -- bash -e ../scene.sh >said
            find {CGROUPS} -mindepth 2 -depth -type d -delete
            mv * {self.share}
        """)

    def actor(self, name):
        lines = (self.share / "said").read_text().splitlines()
        return next(actor for actor in (json.loads(line) for line in lines if line[0] == "{")
                    if actor["name"] == name)

    def cgroups_of(self, name, trace=None):
        rows = self.kutap.json("stats", trace or self.trace, "--by", "cgroup", "--comm", name)
        return sorted(rows["cgroup"], key=lambda row: -row["total_ns"])


@pytest.fixture(params=["v1", "hybrid"])
def host(request, shared_guest, share, kutap, source):
    return Host(shared_guest(Options(count=True, cgroups=request.param)), share, kutap, source)


@pytest.mark.parametrize("cpu", ["idle", "busy"])
def test_a_quota_is_named_and_agrees_with_cpu_stat(host, cpu):
    group = f"{CGROUPS}/cpu/checkout.slice"
    # As systemd does, the unit is only in the pids hierarchy. The decoys have the quota's inode.
    host.record("cpu/checkout.slice cpu/batch pids/decoy pids/checkout.slice/app.service",
                f"""[ ! -e {CGROUPS}/unified ] || mkdir {CGROUPS}/unified/decoy
                    echo 10000 >{group}/cpu.cfs_quota_us""",
                f"""{'start cpu/batch ffmpeg' if cpu == 'busy' else ''}
                    inside cpu/checkout.slice:pids/checkout.slice/app.service \
                        stage_stall work api 1 40 1000
                    cat {group}/cpu.stat >cpu.stat""")
    counters = dict(line.split() for line in (host.share / "cpu.stat").read_text().splitlines())
    throttled_ns = int(counters["throttled_time"])
    assert throttled_ns > 200 * MS

    rows = host.kutap.json("stats", host.trace, "--by", "cgroup")["cgroup"]
    row, = (row for row in rows if row["throttled_ns"])
    print(f"cpu.stat {throttled_ns}, kutap {row['throttled_ns']}")
    assert row["name"] == "/checkout.slice"
    assert row["throttled_ns"] == pytest.approx(throttled_ns, rel=0.1)
    assert host.cgroups_of("api")[0]["name"] == "/checkout.slice/app.service"

    # From Linux 6.18 the worker may exit in spite of a last throttling, which then holds main().
    threads = [sum(part["dur_ns"] for part in stall["parts"] if part["cause"] == "throttled")
               for stall in host.kutap.json("explain", host.trace, "--comm", "api")["stalls"]]
    assert max(threads) <= 1.1 * throttled_ns and sum(threads) >= 0.9 * throttled_ns
    assert max(threads) >= 0.9 * throttled_ns or host.guest.kernel.name == "7.3"
    root = host.kutap.json("explain", host.trace)["stalls"][0]["root_cause"]
    assert (root["cause"], root["name"], root["inferred"]) == ("throttled", row["name"], False)
    assert root["resource"]["limit"] == "cpu.cfs_quota_us"
    assert "10.0 ms in every 100 ms" in root["text"]


def test_a_thread_is_in_its_most_telling_cgroup(host):
    places = {
        "limited": ("cpu/limited:pids/user.slice/session.scope", "/limited"),
        "unit": ("pids/user.slice/session.scope", "/user.slice/session.scope"),
        "cache": ("memory/cache", "/cache"),
        "plain": ("systemd/other", "/"),
    }
    if host.guest.options.cgroups == "hybrid":
        places["unified"] = ("cpu/limited:unified/limited/inner", "/limited/inner")
    if host.guest.run(f"test -e {CGROUPS}/memory", check=False).status:
        del places["cache"]
    # Each once from before the recording, and once moved during it.
    host.record(" ".join(paths.replace(":", " ") for paths, _ in places.values()),
                "".join(f"""exec 3< <(inside {paths} stage_stall work old-{name} 1 1000 100 20000)
                            read -r -u 3 _ pid; pids+=" $pid"; exec {{kept}}<&3
                         """ for name, (paths, _) in places.items()) + "export pids",
                "".join(f"inside {paths} stage_stall work new-{name} 1 5 1000\n"
                        for name, (paths, _) in places.items()) + "kill $pids; sleep 0.1")
    assert {name: host.cgroups_of(name)[0]["name"]
            for name in (f"{age}-{name}" for age in ("old", "new") for name in places)} == \
        {f"{age}-{name}": path for age in ("old", "new") for name, (_, path) in places.items()}


def test_a_memory_limit_is_named(host):
    if host.guest.run(f"test -e {CGROUPS}/memory", check=False).status:
        pytest.skip("this kernel has no memory controller for cgroup v1")
    host.record("memory/small cpu/other",
                f"""modprobe null_blk gb=1 irqmode=0
                    echo 8M >{CGROUPS}/memory/small/memory.limit_in_bytes""",
                "inside memory/small:cpu/other stage_stall scan /dev/nullb0 24")
    host.guest.run("modprobe -r null_blk")
    stall = host.kutap.json("explain", host.trace, "--tid", host.actor("scan")["tid"])["stalls"][0]
    assert {(part["resource"]["name"], part["resource"]["limit"]) for part in stall["parts"]
            if part["cause"] == "reclaim"} == {("/small", "memory.limit_in_bytes")}


def test_a_trigger_takes_a_path_in_any_hierarchy(host):
    rules = ["mark:first,cgroup=/sys/fs/cgroup/cpu/jobs", "mark:second,cgroup=/units/late"]
    host.record("cpu/jobs/api cpu/jobs2 pids/units", "", f"""
        kutap mark first; inside cpu/jobs2 kutap mark first; inside pids/units kutap mark second
        sleep 1; inside cpu/jobs/api kutap mark first
        sleep 1; mkdir {CGROUPS}/pids/units/late
        inside cpu/jobs2:pids/units/late kutap mark second; sleep 1
    """, "--buffer 1M " + " ".join(f"--trigger {rule}" for rule in rules))
    snapshots = sorted(host.share.glob("trace.0*.kutap"))
    assert [(host.kutap.json("info", path)["firing"]["rule"],
             len(host.kutap.json_lines("events", path, "--type", "mark")))
            for path in snapshots] == [(rules[0], 4), (rules[1], 5)]
