# SPDX-License-Identifier: MIT
"""Records the scenarios of tests/incidents on real servers, and judges what kutap says of them."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import tools.guest
from tests.incidents.judge import judge
from tests.incidents.prepare import prepare
from tests.incidents.scenarios import SCENARIOS
from tests.incidents.stage import EVERY_SCENARIO
from tools.guest import CHECKOUT, DEFAULT_KERNELS, Options

STAGING_TIMEOUT_S = 1800
# The modes that are not staged on both default kernels.
ONLY_KERNELS = {"tracefs": ["6.12"], "light": ["6.12"], "light_two_cpus": ["6.12"],
                "light_snapshot": ["6.12"], "light_fallback": ["6.1"]}


@dataclass(frozen=True)
class Case:
    name: str
    mode: str

    def __str__(self):
        return self.name if self.mode == "plain" else f"{self.name}-{self.mode}"

    @property
    def options(self):
        """Counting, so that a busy host plants no stall; but that takes a guest with one CPU."""
        if self.mode.endswith("two_cpus"):
            # If the CPUs took turns, a busy one would stall requests on the other.
            return Options(parallel=True, memory_mib=2048)
        # Secure Boot is the usual reason to use tracefs.
        return Options(count=True, count_shift=SCENARIOS[self.name].shift, memory_mib=2048,
                       append="lockdown=integrity" if self.mode == "tracefs" else "")

    @property
    def batch(self):
        """Cases that agree in this are recorded one after another, on the same servers."""
        return self.options, self.mode, SCENARIOS[self.name].servers

    def runs_on(self, kernel_name):
        return kernel_name in ONLY_KERNELS.get(self.mode, DEFAULT_KERNELS)


CASES = [pytest.param(Case(name, mode), marks=() if mode in scenario.quick else pytest.mark.slow)
         for name, scenario in SCENARIOS.items() for mode in EVERY_SCENARIO + scenario.modes]


@pytest.fixture(scope="session")
def recorded(kernel, running_guests, share_root, request):
    """Gives a case's trace. The chosen cases of a batch are recorded when the first is needed."""
    chosen = [item.callspec.params["case"] for item in request.session.items
              if "recorded" in item.fixturenames and item.callspec.params["kernel"] == kernel.name]
    batches = {}

    def record(batch):
        options, mode, servers = batch
        names = [case.name for case in chosen if case.batch == batch]
        folder = Path(tempfile.mkdtemp(prefix="incidents", dir=share_root))
        # Those without servers start their own.
        prepare(folder, servers or ["postgres", "nginx"])
        if options not in running_guests or not running_guests[options].alive:
            running_guests[options] = tools.guest.boot(kernel, share_root, options)
        return folder, running_guests[options].run(
            f"cd /tmp; PYTHONPATH={CHECKOUT} python3 -m tests.incidents --mode {mode} {folder} "
            + " ".join(names), timeout=STAGING_TIMEOUT_S, check=False).stderr

    def trace_of(case):
        if case.batch not in batches:
            batches[case.batch] = record(case.batch)
        folder, errors = batches[case.batch]
        assert (folder / f"{case.name}.json").exists(), errors
        return folder / f"{case.name}.kutap"

    return trace_of


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scenario(kernel, case, recorded, kutap, pytestconfig):
    if not case.runs_on(kernel.name):
        pytest.skip(f"{case} is not staged on {kernel}")
    trace = recorded(case)
    if kept := pytestconfig.getoption("--keep-traces"):
        kept.mkdir(parents=True, exist_ok=True)
        for suffix in ".kutap", ".json":
            shutil.copy(trace.with_suffix(suffix), kept / f"{case}{suffix}")
    judge(kutap, trace)
