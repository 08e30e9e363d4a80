# SPDX-License-Identifier: MIT
"""The module under abuse. torture.c, race.c and misuse.c say what they do."""

import os
import time

import pytest
from traces import numbers

import tools.guest
from tools.guest import Options

ROUNDS = int(os.environ.get("KUTAP_TORTURE_ROUNDS", 200))
SEED = int(os.environ.get("KUTAP_TORTURE_SEED", 1))
ROUNDS_PER_BATCH = 25

pytestmark = pytest.mark.parallel

# A loop under a quota makes the scheduler run what the throttle hook probes. The main load has no
# quota, since a thread that is throttled in the kernel holds up RCU, and so every unload.
# arm64 guests have no stress-ng.
START_STRESS = """
cd /sys/fs/cgroup
echo +cpu >cgroup.subtree_control
mkdir stress quota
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
echo -cpu >cgroup.subtree_control
"""


def run_rounds(guest, rounds):
    guest.run("modprobe -r kutap" + START_STRESS, timeout=600)
    used_us, = numbers(guest.run(STRESS_USAGE))
    for done in range(0, rounds, ROUNDS_PER_BATCH):
        batch, before_us = min(ROUNDS_PER_BATCH, rounds - done), used_us
        *races, ran, hotplugs, attachments, used_us = numbers(guest.run(
            f"torture $(modinfo -n kutap) {SEED + done} {batch}" + STRESS_USAGE,
            timeout=300 + 60 * batch))
        made, kept, lost = races[::3], races[1::3], races[2::3]
        print(f"{time.strftime('%T')} {done + ran} rounds; in the last {ran}: {hotplugs} hotplugs, "
              f"{attachments} attachments of perf and ftrace, "
              f"{(used_us - before_us) / 1e6:.1f} s of stress; "
              f"{sum(kept)} marks kept and {sum(lost)} lost of {sum(made)}", flush=True)
        assert ran == batch == len(made) and hotplugs and attachments and used_us > before_us
        assert [sum(pair) for pair in zip(kept, lost)] == made and sum(kept) and sum(lost)
    guest.run(STOP_STRESS, timeout=600)
    if guest.options.parallel:
        print(guest.run("grep -H . /sys/module/stale_int3/parameters/resumed").stdout)


def make_random_calls(guest, count):
    starts, mappings = numbers(guest.run(
        f"modprobe kutap; misuse calls {SEED} {count}; modprobe -r kutap", timeout=180 + count))
    assert starts >= count / 500 and mappings >= count / 200


def test_a_few_rounds(guest):
    run_rounds(guest, 4)


def test_random_calls(guest):
    make_random_calls(guest, 1000)


@pytest.mark.slow
def test_many_rounds(guest):
    run_rounds(guest, ROUNDS)


@pytest.fixture
def debug_guest(request, share):
    """KASAN and lockdep speak up by themselves; kmemleak is asked at the end."""
    # tests/run starts a process for each kernel, and only one of them should do this.
    if "6.12" not in (request.config.getoption("--kernels") or "6.12").split(","):
        pytest.skip("the debug kernel goes with 6.12")
    # With all those checks, the default machine's ACPI code for PCI interrupts times out.
    options = Options(cpus=3, parallel=True, qemu_args=("-machine", "q35"))
    with tools.guest.boot(tools.guest.fetch_debug(), share, options) as guest:
        guest.run("mount -t debugfs debugfs /sys/kernel/debug")
        yield guest
        if guest.alive:
            # An object is reported once it is 5 s old and two scans have found it unchanged.
            leaks = guest.run("""
                grep -q 'debug_locks: *1' /proc/lockdep_stats
                cd /sys/kernel/debug; sleep 6; echo scan >kmemleak; echo scan >kmemleak
                cat kmemleak""", timeout=900)
            assert leaks.stdout == ""


@pytest.mark.slow
def test_rounds_in_the_debug_kernel(debug_guest):
    run_rounds(debug_guest, ROUNDS)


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
