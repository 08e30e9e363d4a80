# SPDX-License-Identifier: MIT
"""The module's raw stacks, read straight from its rings. raw_stacks.c makes the checks."""

import pytest
from traces import numbers


def stage(guest, scenes):
    return guest.run(f"modprobe kutap; raw_stacks {scenes}; modprobe -r kutap", timeout=600)


def test_registers_bytes_and_kernel_frames_are_right(guest):
    stage(guest, "odd_stacks whole_stacks repeats wakers stop 32_bits samples sleepers refusals")


@pytest.mark.slow
def test_idle_loops_crowd_out_no_long_wait(boot):
    """Counting, since on a busy host every sleeper's waits are of unusual lengths."""
    stage(boot(count=True, count_shift=2), "crowd")


@pytest.mark.slow
@pytest.mark.parallel
def test_a_cpu_that_comes_back_gives_stacks(guest):
    stage(guest, "hotplug")


@pytest.mark.slow
def test_samples_follow_cpu_time_also_between_sleeps(boot):
    guest = boot(count=True, count_shift=4)
    runs = [numbers(stage(guest, "rate")) for _ in range(6)]
    steady, steady_ms, broken, broken_ms = map(sum, zip(*runs))
    assert steady == pytest.approx(0.049 * steady_ms, rel=0.13)
    # A binomial count, whose deviation is 4%. CPU time also has some of the way out of idle.
    assert broken == pytest.approx(0.049 * broken_ms, rel=0.25)


@pytest.mark.slow
def test_lockdown_withholds_kernel_frames(boot):
    boot().run("""
        modprobe kutap; mount -t securityfs securityfs /sys/kernel/security
        echo confidentiality >/sys/kernel/security/lockdown
        raw_stacks lockdown""")
