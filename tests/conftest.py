# SPDX-License-Identifier: MIT
"""Options and fixtures for all Python tests. docs/testing.md describes them."""

import json
import subprocess
from pathlib import Path

import pytest

import tools.guest

pytest.register_assert_rewrite("tests.incidents.judge")

COMMAND_TIMEOUT_S = 300


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true",
                     help="also run slow tests, and by default on every kernel")
    parser.addoption("--kernels", metavar="LIST",
                     help=f"guest kernels, with commas, from: {', '.join(tools.guest.SERIES)}")
    parser.addoption("--keep-traces", type=Path, metavar="DIR",
                     help="keep the incidents' traces, and their truth, in this directory")
    parser.addoption("--traces", type=Path, metavar="DIR",
                     default=tools.guest.CHECKOUT / "tests/incidents/traces",
                     help="judge the incidents' traces that were kept in this directory")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [i for i in items if not i.get_closest_marker("slow")]


class Kutap:
    """Runs the built command on the host."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *args, check=True, **options):
        """Return the CompletedProcess. `options` go to subprocess.run; output is text."""
        __tracebackhide__ = True
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                    "timeout": COMMAND_TIMEOUT_S}
        if options.get("text", True):
            defaults["encoding"] = "utf-8"
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        done = subprocess.run([self.path, *map(str, args)], **{**defaults, **options})
        # A crash or a sanitizer's report must not pass for an expected failure.
        crashed = any(sign in str(done.stderr) for sign in ("Sanitizer:", ": runtime error: "))
        if crashed or (check and done.returncode):
            pytest.fail(f"{done.args} ended with status {done.returncode}:\n{done.stderr}")
        return done

    def json(self, *args, **options):
        """The one object that the command prints with --json."""
        return json.loads(self(*args, "--json", **options).stdout)

    def json_lines(self, *args, **options):
        """The objects that the command prints, one a line, with --json."""
        # Not splitlines(), which also splits at characters that a JSON string may hold.
        lines = self(*args, "--json", **options).stdout.split("\n")
        return [json.loads(line) for line in lines if line]


@pytest.fixture(scope="session")
def build_dir():
    return tools.guest.build_dir()


@pytest.fixture(scope="session")
def kutap(build_dir):
    path = build_dir / "cli/kutap"
    if not path.exists():
        pytest.fail(f"{path} is not built; run tests/run, or set KUTAP_BUILD")
    return Kutap(path)


@pytest.fixture(scope="session")
def samples():
    path = tools.guest.CHECKOUT.parent / "shared/samples"
    if not path.is_dir():
        pytest.skip("the KUtrace samples are not in ../shared/samples")
    return path
