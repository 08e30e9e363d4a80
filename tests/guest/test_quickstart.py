# SPDX-License-Identifier: MIT
"""./quickstart, which here never records the host."""

import json
import subprocess

import pytest

from tests.incidents.judge import judge
from tools.guest import CHECKOUT

pytestmark = pytest.mark.slow

STAGE = f"PYTHONPATH={CHECKOUT} TMPDIR=/tmp/private python3 -m tests.incidents"
LEFT_BEHIND = "pgrep -x 'redis-server|kutap' || :; ls -A /tmp/private"


@pytest.fixture(autouse=True)
def one_kernel(kernel):
    if kernel.name != "6.12":
        pytest.skip("quickstart's guest is 6.12")


def test_it_ends_with_the_verdict(kutap):
    done = subprocess.run([CHECKOUT / "quickstart", "--guest"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output = CHECKOUT / "quickstart-output"
    judge(kutap, output / "lua_loop.kutap")
    culprit = json.loads((output / "lua_loop.json").read_text())["culprit"]
    verdict = done.stdout.partition("Next, try:")[2]
    assert f"redis-server/{culprit['pid']}" in verdict and culprit["peer"] in verdict
    assert (output / "stall.png").read_bytes().startswith(b"\x89PNG")
    assert "redis-server" in (output / "report.html").read_text()


@pytest.mark.parametrize("ending", [
    f"{STAGE} . lua_loop",
    f"{STAGE} --kutap false . lua_loop || test $? = 1",
    f"""{STAGE} . lua_loop &
        until compgen -G '/tmp/private/*/trace.kutap' >/dev/null; do sleep 0.1; done
        kill $!; wait $! || test $? = 130""",
], ids=["done", "no_recorder", "terminated"])
def test_its_redis_and_files_are_gone_afterwards(guest, ending):
    guest.run(f"mkdir -p /tmp/private; {ending}")
    assert not guest.run(LEFT_BEHIND).stdout
