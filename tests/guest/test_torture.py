# SPDX-License-Identifier: MIT
"""The module under abuse. torture.c, tenants.c, race.c and misuse.c say what they do."""

import hashlib
import json
import os
import time
from collections import Counter

import pytest
from traces import numbers

import tools.guest
from tools.guest import Options

ALL_ROUNDS = 1000
# Each round has the next seed, so a run can begin where the log of another ends.
SEED = int(os.environ.get("KUTAP_TORTURE_SEED", 1))
ROUNDS = int(os.environ.get("KUTAP_TORTURE_ROUNDS", max(ALL_ROUNDS + 1 - SEED, 1)))
ROUNDS_PER_BATCH = 25
ROUNDS_PER_LEAK_CHECK = 100
# In any run of this many, each subject has been awaited in both a light and another recording.
ROUNDS_FOR_EVERY_SUBJECT = 42

pytestmark = pytest.mark.parallel

# A loop under a quota makes the scheduler run what the throttle hook probes. The main load has no
# quota, since a thread that is throttled in the kernel holds up RCU, and so every unload.
# arm64 guests have no stress-ng. Expedited grace periods are shorter, and so also harsher.
START_STRESS = """
echo 1 >/sys/kernel/rcu_expedited
modprobe null_blk irqmode=2 completion_nsec=2000000
cd /sys/fs/cgroup
echo +cpu +memory >cgroup.subtree_control
mkdir stress quota
echo 20 >stress/cpu.weight
echo 2000 50000 >quota/cpu.max
load="stress-ng --switch 1 --fault 1 --fork 1 --futex 1 --udp 1 --timeout 0" workers=6
[ "$(uname -m)" = x86_64 ] || load=yes workers=1
sh -c "echo 0 >stress/cgroup.procs; cd /tmp; exec $load >/dev/null" 2>/tmp/stress.log &
sh -c "echo 0 >quota/cgroup.procs; while :; do :; done" &
until (($(wc -l <stress/cgroup.procs) >= workers)) && grep -q '^nr_throttled [1-9]' quota/cpu.stat
do sleep 0.2; done
"""
STRESS_USAGE = """
cat /tmp/stress.log >&2
test -n "$(cat /sys/fs/cgroup/stress/cgroup.procs)"
sed -n 's/^usage_usec //p' /sys/fs/cgroup/stress/cpu.stat
"""
STOP_STRESS = """
cd /sys/fs/cgroup
echo max >quota/cpu.max
for group in stress quota; do
    until rmdir $group; do
        kill -9 $(cat $group/cgroup.procs) || true
        sleep 0.2
    done
done
echo -cpu -memory >cgroup.subtree_control
[ ! -e /sys/module/null_blk/refcnt ] || modprobe -r null_blk
echo 0 >/sys/kernel/rcu_expedited
"""


def log(guest, text):
    folder = tools.guest.build_dir() / "results"
    folder.mkdir(exist_ok=True)
    line = f"{time.strftime('%F %T')} {text}"
    print(line, flush=True)
    with (folder / f"torture-{guest.kernel.name}.log").open("a") as file:
        print(line, file=file)


def run_batch(guest, seeds):
    before_us, = numbers(guest.run(STRESS_USAGE))
    start_s = time.monotonic()
    *races, torture, tenants, after_us = guest.run(
        f"tenants {seeds[0]} torture $(modinfo -n kutap) {seeds[0]} {len(seeds)}" + STRESS_USAGE,
        timeout=300 + 60 * len(seeds)).stdout.splitlines()
    made, kept, lost, unplugs = zip(*(map(int, race.split()) for race in races))
    counts = json.loads(torture) | json.loads(tenants) | {
        "ms of stress": (int(after_us) - before_us) // 1000,
        "marks kept": sum(kept), "marks lost": sum(lost)}
    log(guest, f"seeds {seeds[0]} to {seeds[-1]}, "
               f"{(time.monotonic() - start_s) / len(seeds):.1f} s a round: {json.dumps(counts)}")
    assert counts["rounds"] == len(seeds) == len(made)
    for seed, total, accounted, unplugged in zip(seeds, made, map(sum, zip(kept, lost)), unplugs):
        # Before 5.11, threads still run on a CPU that is going offline, in its unrecorded time.
        may_miss = unplugged and guest.kernel.name == "5.10"
        assert accounted == total or (may_miss and accounted < total), seed
    for name in ("hotplugs", "attachments", "containers", "disk uses", "closed under sleepers",
                 "ms of stress", "marks kept", "marks lost"):
        assert counts[name], name
    return counts


def parts(seeds, length):
    return [seeds[first:first + length] for first in range(0, len(seeds), length)]


def run_rounds(guest, seeds):
    totals = Counter()
    guest.run("modprobe -r kutap" + START_STRESS, timeout=600)
    for batch in parts(seeds, ROUNDS_PER_BATCH):
        totals.update(run_batch(guest, batch))
    guest.run(STOP_STRESS, timeout=600)
    if guest.options.parallel:
        print(guest.run("grep -H . /sys/module/stale_int3/parameters/resumed").stdout)
    # Other kernels lack a hook or two.
    if guest.kernel.name.startswith("6.12") and "rt" not in guest.kernel.name:
        assert totals["light rounds"] == sum(seed % 3 == 0 for seed in seeds)
        if len(seeds) >= ROUNDS_FOR_EVERY_SUBJECT:
            assert not [name for name, count in totals.items() if "with " in name and not count]


def make_random_calls(guest, count):
    starts, mappings = numbers(guest.run(
        f"modprobe kutap; misuse calls {SEED} {count}; modprobe -r kutap", timeout=180 + count))
    assert starts >= count / 500 and mappings >= count / 200


def test_a_few_rounds(guest):
    run_rounds(guest, range(SEED, SEED + 4))


def test_random_calls(guest):
    make_random_calls(guest, 1000)


@pytest.mark.slow
def test_many_rounds(guest):
    run_rounds(guest, range(SEED, SEED + min(ROUNDS, 200)))


@pytest.fixture
def debug_guest(request, share):
    """KASAN, UBSAN and lockdep speak up by themselves; kmemleak has to be asked."""
    # tests/run starts a process for each kernel, and only one of them should do this.
    if "6.12" not in (request.config.getoption("--kernels") or "6.12").split(","):
        pytest.skip("the debug kernel goes with 6.12")
    # With all those checks, the default machine's ACPI code for PCI interrupts times out.
    options = Options(cpus=3, parallel=True, qemu_args=("-machine", "q35"),
                      append="null_blk.irqmode=2 null_blk.completion_nsec=2000000")
    with tools.guest.boot(tools.guest.fetch_debug(), share, options) as guest:
        guest.run("mount -t debugfs debugfs /sys/kernel/debug")
        yield guest


def assert_no_leak(guest):
    """An object is reported once it is 5 s old and two scans have found it unchanged."""
    leaks = guest.run("""
        grep -q 'debug_locks: *1' /proc/lockdep_stats
        cd /sys/kernel/debug; sleep 6; echo scan >kmemleak; echo scan >kmemleak
        cat kmemleak""", timeout=900)
    assert leaks.stdout == ""


@pytest.mark.slow
def test_rounds_in_the_debug_kernel(debug_guest):
    module = hashlib.sha256(debug_guest.options.module.read_bytes()).hexdigest()[:12]
    for seeds in parts(range(SEED, SEED + ROUNDS), ROUNDS_PER_LEAK_CHECK):
        run_rounds(debug_guest, seeds)
        assert_no_leak(debug_guest)
        log(debug_guest, f"module {module} is clean for seeds {seeds[0]} to {seeds[-1]}; "
                         f"to go on, set KUTAP_TORTURE_SEED={seeds[-1] + 1}")


@pytest.mark.slow
def test_random_calls_and_failed_allocations_in_the_debug_kernel(debug_guest):
    make_random_calls(debug_guest, 10_000)
    allocations, refusals = numbers(debug_guest.run("""
        cd /sys/kernel/debug
        echo N | tee fail*/ignore-gfp-* >/dev/null
        echo 0 | tee fail*/verbose fail_page_alloc/min-order >/dev/null
        modprobe kutap; misuse allocations; modprobe -r kutap""", timeout=3600))
    print(f"{allocations} allocations failed in turn, and {refusals} of those ended the recording")
    # Each page of three rings, at the least.
    assert allocations > refusals > 3 * 32
    assert_no_leak(debug_guest)
