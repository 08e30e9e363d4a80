# SPDX-License-Identifier: MIT
"""Unwinding and names where they need a guest: on arm64, in containers, and on a hung mount."""

import pytest

pytestmark = pytest.mark.slow

SETUP = """
    build=$(dirname $(type -P kutap))/..; subject=$build/tests/symbols/subject
    export KUTAP_SYMBOLS_HELPER=$build/lib/kutap-symbols
    session() { $build/tests/symbols/symbols_session "$@" | grep -vx '[0-9.]*'; }
"""
OURS = {"stop", "handler", "compare", "realigned", "tour", "descend", "run_generated", "main"}


def answers(guest, script):
    return [line.split("\t") for line in guest.run(SETUP + script).stdout.splitlines()]


def ours(stack):
    return " ".join([stack[0], *(name for name in stack[1:] if name in OURS)])


@pytest.mark.parametrize("variant", ["omitted", "framed"])
def test_every_instruction_unwinds(guest, variant):
    stacks = answers(guest, f'printf "run ${{subject}}_{variant} tour\\nstep 5000\\n" | session')
    changes = [ours(stack) for before, stack in zip([[""]] + stacks, stacks)
               if ours(before) != ours(stack)]
    assert changes == [f"complete {inner}tour main" for inner in (
        "stop ", "", "realigned ", "compare realigned ", "handler compare realigned ",
        "compare realigned ", "realigned ", "", "stop ")]
    assert any("clock_getres" in stack[1] and "clock_getres" in stack[2] for stack in stacks)


def test_frame_pointers_lead_through_a_jit_and_beyond_the_copy(guest):
    jit, short, chained = answers(guest, """
        printf '%s\\n' "run ${subject}_framed jit" stack "run ${subject}_framed deep" \\
            "stack 2048" "stack 2048 chain" | session""")
    assert jit[2:6] == ["stop", "?", "run_generated", "main"] and jit[0] == "complete"
    assert short[0] == "truncated" and short.count("descend") < 6
    assert ours(chained).endswith(" stop " + "descend " * 41 + "main")


def test_a_containers_map_is_found_by_its_inner_pid(guest):
    assert answers(guest, """
        mkfifo /run/ready; echo '1000 10 host' >/tmp/perf-1.map
        unshare -mpf sh -c 'mount -t tmpfs none /tmp; echo 1000 10 inner >/tmp/perf-1.map
                            echo >/run/ready; exec sleep 600' >/dev/null 2>&1 &
        read </run/ready; inner=$(pgrep -P $!)
        printf "jit $inner\\nname 0x1000\\n" | session
        kill -9 $inner; rm /run/ready /tmp/perf-1.map""")[0][0] == "inner"


def test_a_hung_mount_costs_only_its_own_names(guest):
    """Nothing ever answers this FUSE mount's requests."""
    hung, again, stack = answers(guest, """
        modprobe fuse; mkdir /tmp/hung; exec 9<>/dev/fuse; cd /dev
        mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 none /tmp/hung
        printf '%s\\n' "file 0 /tmp/hung/a 5" "name 0" "file 0 /tmp/hung/b 6" "name 0" \\
            "run ${subject}_omitted deep" stack | session 9>&-
        exec 9>&-; umount -l /tmp/hung; rmdir /tmp/hung""")
    assert hung[0] == again[0] == "" and ours(stack).startswith("complete stop descend")
