# SPDX-License-Identifier: MIT
"""kutap diff on real servers, which tests/incidents/changes.py records."""

import pytest

from tests.incidents.prepare import prepare
from tools.guest import CHECKOUT

pytestmark = pytest.mark.slow

SERVERS = {"redis": "redis-server", "postgres": "postgres"}
# For each change: the first part's cause, and what the verdict must name.
CAUSES = {
    "quota": ("throttled", "/shop"),
    "disk": ("disk", "nullb0"),
    "neighbour": ("cpu_wait", "md5sum"),
    "query": ("running", "time running"),
}


@pytest.fixture
def compare(kernel, boot, share, kutap):
    """Records those names, and gives a function that compares two of the recordings."""
    if kernel.name != "6.12":
        pytest.skip("the analysis is the same on every kernel")

    def record(server, *words):
        prepare(share, [server])
        boot(count=True, count_shift=2, memory_mib=2048).run(
            f"cd /tmp; PYTHONPATH={CHECKOUT} python3 -m tests.incidents.changes {share} "
            + " ".join(f"{server}-{word}" for word in words), timeout=1800)

        def service(*names):
            result = kutap.json("diff", *(share / f"{server}-{name}.kutap" for name in names))
            return next(service for service in result["services"]
                        if service["service"].startswith(SERVERS[server]))

        return service

    return record


@pytest.mark.parametrize("server", SERVERS)
def test_the_right_cause_comes_first(compare, server):
    service = compare(server, "healthy-100", *(f"{change}-1" for change in CAUSES))
    for change, (cause, named) in CAUSES.items():
        found = service("healthy-100", f"{change}-1")
        assert (found["outcome"], found["parts"][0]["cause"]) == ("slower", cause), change
        assert named in found["verdict"]
    # Redis's slower query runs for too few samples to be sure of naming its code.
    if server == "postgres":
        assert "Exec" in service("healthy-100", "query-1")["stacks"][0]["code"]


@pytest.mark.parametrize("server", SERVERS)
def test_healthy_traces_are_seldom_called_changed(compare, server):
    """The two of a pair are from different starts of the server."""
    seeds = range(1, 11), range(11, 21)
    service = compare(server, *("healthy-" + ",".join(map(str, half)) for half in seeds))
    changed = [pair for pair in zip(*seeds)
               if service(*(f"healthy-{seed}" for seed in pair))["changed"]]
    assert len(changed) <= 1
