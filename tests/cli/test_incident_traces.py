# SPDX-License-Identifier: MIT
"""Judges traces that tests/guest/test_incidents.py once recorded, without a guest."""

from tests.incidents.judge import judge


def pytest_generate_tests(metafunc):
    traces = sorted(metafunc.config.getoption("--traces").glob("*.kutap"))
    metafunc.parametrize("trace", traces, ids=[trace.stem for trace in traces])


def test_kept_trace(kutap, trace):
    judge(kutap, trace)
