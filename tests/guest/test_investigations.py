# SPDX-License-Identifier: MIT
"""Stalls that are staged for real, with a culprit known beforehand. docs/investigations.md shows
the output. They run in the counting guest, where the host's load cannot stretch a duration."""

import json
import textwrap

import pytest

MS = 1_000_000
CGROUPS = "/sys/fs/cgroup"
PRELUDE = f"""
    # inside CGROUP COMMAND...
    inside() {{ (echo $BASHPID >{CGROUPS}/$1/cgroup.procs; exec "${{@:2}}"); }}
"""


class Stage:
    """Records a scene, and reads what its actors said and what kutap makes of it."""

    def __init__(self, guest, share, kutap):
        self.guest, self.share, self.kutap = guest, share, kutap
        self.trace = share / "trace.kutap"
        self.said = []
        # There softirqs and timers run in threads, which are scheduled like any other.
        self.is_real_time = guest.kernel.name.endswith("-rt")

    def record(self, scene, options="", before="", after=""):
        (self.share / "scene.sh").write_text(textwrap.dedent(PRELUDE) + textwrap.dedent(scene))
        # The clock leaps while the guest waits for the host's files, so they are read beforehand.
        self.guest.run(f"""
            cp scene.sh /tmp/scene.sh
            cd /tmp
            if [ ! -e stage ]; then
                mkdir stage
                cp "$(type -P stage_stall)" "$(type -P stage_io)" /bin/sleep stage
                echo 'stage/stage_stall work warm 1 1 1; stage/sleep 0' >stage/warm.sh
                kutap record -o trace.kutap -- bash -e stage/warm.sh >/dev/null
            fi
            echo +cpu +memory >{CGROUPS}/cgroup.subtree_control
            {before}
            OLDPWD= PATH=/tmp/stage:$PATH kutap record {options} -o trace.kutap \
                -- bash -e scene.sh >said
            cd - >/dev/null
            {after}
            mv /tmp/trace.kutap /tmp/said .
        """)
        lines = (self.share / "said").read_text().splitlines()
        self.said = [json.loads(line) for line in lines if line.startswith("{")]

    def actors(self, name):
        return [actor for actor in self.said if actor["name"] == name]

    def starved_tid(self, holder):
        """Whom the convoy's hog keeps off the CPU: the sleeping holder, or its timer's thread."""
        if not self.is_real_time:
            return holder["tid"]
        return self.kutap.json_lines("spans", self.trace, "--comm", "ktimers/0")[0]["tid"]

    def throttled_ns(self):
        counters = dict(line.split() for line in (self.share / "cpu.stat").read_text().splitlines())
        return int(counters["throttled_usec"]) * 1000

    def stalls(self, *options):
        stalls = self.kutap.json("explain", self.trace, *options)["stalls"]
        for stall in stalls:
            assert sum(part["dur_ns"] for part in stall["parts"]) == stall["dur_ns"]
        return stalls

    def until_schedstat(self, actor):
        """The option that ends the window where the actor read its run-queue delay."""
        marks = self.kutap.json_lines("events", self.trace, "--type", "mark", "--tid", actor["tid"])
        return ["--to", f"{marks[-1]['time_ns']}ns"]

    def preemption_lag_ns(self, actor):
        """Its time from each wakeup that preempted it to the switch, which schedstat counts as
        waiting: such a wakeup makes the scheduler skip its next reading of the clock."""
        lag_ns, woke_ns = 0, None
        for event in self.kutap.json_lines("events", self.trace, "--tid", actor["tid"],
                                           *self.until_schedstat(actor)):
            if event["tid"] != actor["tid"]:
                continue
            if event["type"] == "switch" and woke_ns and event["prev_state"] == "runnable":
                lag_ns += event["time_ns"] - woke_ns
            if event["type"] == "wakeup":
                woke_ns = event["time_ns"]
            elif event["type"] not in ("irq_exit", "softirq_enter", "softirq_exit"):
                woke_ns = None
        return lag_ns

    def rows(self, table, *options):
        return self.kutap.json("stats", self.trace, "--by", table, *options)[table]


@pytest.fixture
def stage(counting_guest, share, kutap):
    return Stage(counting_guest, share, kutap)


def time_in(parts, cause, **wanted):
    return sum(part["dur_ns"] for part in parts
               if part["cause"] == cause and wanted.items() <= part.items())


def sources(*more):
    return pytest.mark.parametrize("options", [
        pytest.param("", id="module"),
        *(pytest.param(options, id=options, marks=pytest.mark.slow)
          for options in ("--source=tracefs", *more))])


@sources("--without=throttle")
def test_a_quota_is_named_and_agrees_with_cpu_stat(stage, options):
    """Without stacks, whose helper would take the CPU while the cgroup has quota."""
    group = f"{CGROUPS}/checkout.slice"
    # Read at once, since the kernel would add a last throttling that outlasts the recording.
    stage.record(f"""inside checkout.slice/app stage_stall work api 2 20 1000
                     cat {group}/cpu.stat >cpu.stat""", f"{options} --without=stack",
                 before=f"""mkdir -p {group}/app; echo +cpu >{group}/cgroup.subtree_control
                            echo 10000 100000 >{group}/cpu.max""",
                 after=f"mv /tmp/cpu.stat .; rmdir {group}/app {group}")
    throttled_ns = stage.throttled_ns()
    assert throttled_ns > 200 * MS

    row, = (row for row in stage.rows("cgroup") if row["name"] == "/checkout.slice")
    assert row["throttled_ns"] == pytest.approx(throttled_ns, rel=0.1)

    # Some thread of the process was waiting during each of the cgroup's throttlings.
    threads = stage.stalls("--cgroup", "/checkout.slice")
    pieces = [time_in(stall["parts"], "throttled", name="/checkout.slice") for stall in threads]
    assert max(pieces) <= 1.1 * throttled_ns <= 1.1 / 0.9 * sum(pieces)
    for actor in stage.actors("api"):
        stall, = (stall for stall in threads if stall["tid"] == actor["tid"])
        planted_ns = stall["dur_ns"] - 2 * 20 * MS * 1.1
        assert time_in(stall["parts"], "throttled", name="/checkout.slice") >= 0.9 * planted_ns

    worst = stage.stalls()[0]["root_cause"]
    assert (worst["cause"], worst["name"]) == ("throttled", "/checkout.slice")
    if options != "--source=tracefs":
        assert worst["inferred"] == bool(options)


@sources("--without=throttle")
def test_a_noisy_neighbour_is_named_and_is_not_throttling(stage, options):
    """Without stacks: in so brief a scene, the helper that names them is a neighbour too."""
    stage.record("""
        exec 3< <(inside batch.slice stage_stall work ffmpeg 1 1 100000000)
        read -r -u 3 _ hog
        echo '{"name": "ffmpeg", "tid": '$hog'}'
        inside web.slice stage_stall work api 1 20 1000
        kill $hog
        wait $! || true
    """, f"--without stack {options}", before=f"""
        mkdir {CGROUPS}/{{web,batch}}.slice
        echo 300 >{CGROUPS}/batch.slice/cpu.weight
        echo 80000 100000 >{CGROUPS}/web.slice/cpu.max
    """, after=f"rmdir {CGROUPS}/{{web,batch}}.slice")
    (victim,), (hog,) = stage.actors("api"), stage.actors("ffmpeg")
    assert victim["runqueue_ns"] > 30 * MS

    until = stage.until_schedstat(victim)
    parts = stage.stalls("--tid", victim["tid"], *until)[0]["parts"]
    assert time_in(parts, "throttled") == 0
    assert time_in(parts, "cpu_wait") == pytest.approx(victim["runqueue_ns"], rel=0.05)
    assert (time_in(parts, "cpu_wait", tid=hog["tid"], name="ffmpeg", cgroup="/batch.slice")
            >= 0.9 * victim["runqueue_ns"])
    row, = (row for row in stage.rows("runqueue", *until) if row["tid"] == victim["tid"])
    assert row["total_ns"] == pytest.approx(victim["runqueue_ns"], rel=0.05)

    found, = (stall for stall in stage.stalls() if stall["tid"] == victim["tid"])
    assert found["root_cause"]["tid"] == hog["tid"]
    assert stage.stalls("--mark", "api")[0]["root_cause"]["tid"] == hog["tid"]


@sources()
def test_a_softirq_storm_is_named(stage, options):
    # The queue holds the packets back and spaces them out, so that they land on the victim.
    stage.record("""
        stage_stall work calm 1 1 20000
        sleep 1  # Meanwhile the recorder reads the files that stacks lead to.
        stage_stall flood 200 api 1 1 20000
    """, options, before="tc qdisc add dev lo root netem rate 600kbit",
                 after="tc qdisc del dev lo root")
    (calm,), (victim,) = stage.actors("calm"), stage.actors("api")
    planted_ns = victim["busy_ns"] - calm["busy_ns"]
    assert planted_ns > 15 * MS

    parts = stage.stalls("--mark", "api")[0]["parts"]
    cause = "cpu_wait" if stage.is_real_time else "softirq"
    # The kernel may leave some of the packets to ksoftirqd.
    assert sum(time_in(parts, either, name="NET_RX")
               for either in ("softirq", "cpu_wait")) >= 0.9 * planted_ns
    found, = (stall for stall in stage.stalls() if stall["tid"] == victim["tid"])
    assert (found["root_cause"]["cause"], found["root_cause"]["name"]) == (cause, "NET_RX")


@sources()
def test_a_convoy_leads_to_what_starved_the_holder_and_the_pool_is_left_out(stage, options):
    stage.record("stage_stall convoy 60", options)
    (holder,), (hog,) = stage.actors("flush"), stage.actors("backup")
    waiters = {actor["tid"] for actor in stage.actors("worker")}
    assert len(waiters) == len(stage.actors("pool")) == 8

    queries, starved = stage.stalls("--mark", "query"), stage.starved_tid(holder)
    assert {stall["tid"] for stall in queries} == waiters
    for stall in queries:
        lock = stall["parts"][0]
        assert (lock["cause"], lock["futex"]) == ("lock", holder["futex"])
        assert lock["waker_tids"][-1] == starved
        assert (time_in(lock["roots"], "cpu_wait", thread_tid=starved, tid=hog["tid"])
                >= 0.9 * 60 * MS)
    assert max(len(stall["parts"][0]["waker_tids"]) for stall in queries) == 8
    assert any(stall["parts"][0]["waker_tids"][0] == holder["tid"] for stall in queries)

    found = stage.stalls()
    assert not {stall["comm"] for stall in found} & {"pool", "db"}
    convoy, = (stall for stall in found if stall["tid"] in waiters)
    assert convoy["root_cause"]["thread_tid"] == starved
    assert convoy["root_cause"]["tid"] == hog["tid"]
    assert "7 other threads stalled alike" in convoy["note"]


@sources()
def test_major_faults_are_counted_as_the_kernel_counts_them(stage, options):
    stage.record("stage_stall touch /dev/nullb0 11", options,
                 before="modprobe null_blk gb=1 irqmode=2 completion_nsec=5000000",
                 after="modprobe -r null_blk")
    victim, = stage.actors("db")
    assert victim["major_faults"] == 11

    major = stage.stalls("--mark", "lookup")[0]["parts"][0]
    assert (major["cause"], major["name"], major["count"]) == ("fault", "major", 11)
    assert major["dur_ns"] >= 0.9 * 11 * 5 * MS
    assert major["longest_ns"] == pytest.approx(5 * MS, rel=0.1)
    worst = stage.stalls()[0]
    assert (worst["tid"], worst["root_cause"]["name"]) == (victim["tid"], "major")


@sources()
def test_reclaim_agrees_with_the_pressure_counter(stage, options):
    group = f"{CGROUPS}/small.slice"
    # The counter would include a wait for the CPU in mid-reclaim, so there is to be none.
    stage.record("inside small.slice chrt -f 1 stage_stall scan /dev/nullb0 48", options,
                 before=f"modprobe null_blk gb=1 irqmode=0; mkdir {group}; "
                        f"echo 8M >{group}/memory.max",
                 after=f"cp {group}/memory.pressure .; rmdir {group}; modprobe -r null_blk")
    victim, = stage.actors("scan")
    pressure_ns = int((stage.share / "memory.pressure").read_text().split()[4][6:]) * 1000
    assert pressure_ns > MS
    # The counter also runs during the probe that finds the limit, and reclaims can be brief.
    events = stage.kutap.json_lines("events", stage.trace, "--type", "reclaim_limit,reclaim_enter")
    pressure_ns -= sum(after["time_ns"] - event["time_ns"]
                       for event, after in zip(events, events[1:])
                       if event["type"] == "reclaim_limit")

    parts = stage.stalls("--tid", victim["tid"])[0]["parts"]
    assert time_in(parts, "reclaim", name="cgroup_reclaim") == pytest.approx(pressure_ns, rel=0.1)


@sources()
def test_a_quiet_machine_gives_no_findings(stage, options):
    stage.record("stage_stall work api 4 20 100 20000; sleep 1", options)
    assert len(stage.actors("api")) == 4
    assert stage.stalls() == []
    assert stage.kutap("explain", stage.trace).stdout.startswith("No thread was held up")


def test_a_triggered_snapshot_begins_with_what_fired(stage):
    stage.record("stage_stall convoy 60; sleep 0.5", "--trigger 'interval:query>20ms'",
                 after="cp /tmp/trace.000001.kutap /tmp/trace.kutap; rm /tmp/trace.0*.kutap")
    (holder,), (hog,) = stage.actors("flush"), stage.actors("backup")
    first = stage.stalls()[0]
    assert (first["kind"], first["label"], first["comm"]) == (
        "firing", "interval:query>20ms", "worker")
    root = first["root_cause"]
    assert (root["thread_tid"], root["tid"]) == (stage.starved_tid(holder), hog["tid"])


@pytest.mark.slow
def test_on_several_cpus_the_kernels_own_counters_agree(guest, share, kutap):
    """The host's load stretches both sides alike, as long as no wakeup has to cross CPUs."""
    stage, group = Stage(guest, share, kutap), f"{CGROUPS}/checkout.slice"
    on_each_cpu = "for cpu in 0 1; do {} taskset -c $cpu stage_stall work api {} & done; wait"
    stage.record(on_each_cpu.format("inside checkout.slice", "1 20 2000") + "; sleep 0.3",
                 before=f"mkdir {group}; echo 20000 100000 >{group}/cpu.max",
                 after=f"cp {group}/cpu.stat .; rmdir {group}")
    row, = (row for row in stage.rows("cgroup") if row["name"] == "/checkout.slice")
    assert row["throttled_ns"] == pytest.approx(stage.throttled_ns(), rel=0.1)

    stage.record(on_each_cpu.format("", "3 20 2000"))
    for actor in stage.actors("api"):
        parts = stage.stalls("--tid", actor["tid"], *stage.until_schedstat(actor))[0]["parts"]
        assert time_in(parts, "throttled") == 0
        assert time_in(parts, "cpu_wait") + stage.preemption_lag_ns(actor) == pytest.approx(
            actor["runqueue_ns"], rel=0.05)


SLOW_DISK = "modprobe null_blk gb=1 irqmode=2 completion_nsec=30000000"


@sources()
def test_idle_aio_is_no_finding_and_submitted_aio_waits_for_the_disk(stage, options):
    # The poller is asleep as the recording begins, and again as it ends.
    stage.record("stage_io submit /dev/nullb0 4; stage_io reap /dev/nullb0 4; sleep 0.25", options,
                 before=f"{SLOW_DISK}; stage/stage_io poll & stage/sleep 0.05",
                 after="kill $!; wait $! || true; modprobe -r null_blk")
    found = {stall["comm"]: stall for stall in stage.stalls()}
    assert "poll" not in found
    for name in "submit", "reap":
        root = found[name]["root_cause"]
        assert (root["cause"], root["call"], root["count"]) == ("disk", "io_getevents", 4)
    poll, = stage.stalls("--comm", "poll")
    assert time_in(poll["parts"], "timer", call="io_getevents") > 0.99 * poll["dur_ns"]


@pytest.mark.slow
@sources()
def test_a_wait_that_a_kernel_thread_ends_is_its_own_cause_once(stage, options):
    """A loop device's worker completes the reads. With PREEMPT_RT a thread ends the sleeps too."""
    stage.record("stage_io read $LOOP 4; stage_io sleep 3", options,
                 before=f"""{SLOW_DISK}; modprobe loop
                            export LOOP=$(losetup -f --show --direct-io=on /dev/nullb0)""",
                 after="losetup -d $LOOP; modprobe -r null_blk")
    for name, cause in ("read", "disk"), ("sleep", "timer"):
        for stall in stage.stalls("--mark", "wait", "--comm", name):
            part = stall["parts"][0]
            assert (part["cause"], "roots" in part) == (cause, False)
            assert stall["verdict"].split(" That was in ")[0].endswith(f" it was {part['text']}.")
