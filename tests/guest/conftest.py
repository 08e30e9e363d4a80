# SPDX-License-Identifier: MIT
"""Fixtures that boot guests. docs/testing.md describes them."""

import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import tools.guest
from tools.guest import DEFAULT_KERNELS, SERIES, Options

SOURCES = ("module", "tracefs")


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--kernels")
        default = SERIES if metafunc.config.getoption("--all") else DEFAULT_KERNELS
        names = chosen.split(",") if chosen else list(default)
        metafunc.parametrize("kernel", names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def kernel(request):
    return tools.guest.fetch(request.param)


@pytest.fixture(scope="session")
def share_root(tmp_path_factory):
    path = tmp_path_factory.mktemp("share")
    path.chmod(0o755)
    return path


@pytest.fixture
def share(share_root, request):
    """This test's directory: the same path on host and guest, and where scripts start."""
    name = re.sub(r"[^\w.]+", "-", request.node.name)[:40]
    path = Path(tempfile.mkdtemp(prefix=name, dir=share_root))
    path.chmod(0o777)
    return path


@pytest.fixture(scope="session")
def running_guests(kernel):
    """The guests that tests of one kernel share, by their options."""
    guests = {}
    yield guests
    for guest in guests.values():
        guest.close()


@pytest.fixture
def shared_guest(kernel, running_guests, share_root, share, request):
    failures_before = request.session.testsfailed
    used = []

    def get(options):
        if options not in running_guests or not running_guests[options].alive:
            running_guests[options] = tools.guest.boot(kernel, share_root, options)
        used.append(running_guests[options])
        used[-1].cwd = share
        return used[-1]

    yield get
    # A failed test may leave a recorder running or a CPU offline; the next must not inherit that.
    if request.session.testsfailed > failures_before:
        for guest in used:
            guest.close()


@pytest.fixture
def parallel(request, kernel):
    """Whether the test is marked as one about concurrency, on a kernel that can run so."""
    return bool(request.node.get_closest_marker("parallel")) and kernel.arch == "amd64"


@pytest.fixture
def guest(shared_guest, parallel):
    """Two CPUs, shared with other tests: leave it as you found it."""
    return shared_guest(Options(parallel=parallel))


@pytest.fixture
def counting_guest(shared_guest):
    """One CPU, on which a nanosecond is an instruction; shared with other tests."""
    return shared_guest(Options(count=True))


@pytest.fixture
def boot(kernel, share, parallel):
    """Boots guests of this test's own. Takes the fields of Options, and install_module."""
    with ExitStack() as guests:
        def start(install_module=True, **options):
            return guests.enter_context(tools.guest.boot(
                kernel, share, Options(parallel=parallel, **options),
                install_module=install_module))

        yield start


@pytest.fixture
def has_transfer(kernel):
    """Whether `kutap record --light` can do without the hook syscall."""
    return tuple(map(int, re.findall(r"\d+", kernel.release)[:2])) >= (6, 5)


@pytest.fixture
def lacked(kernel):
    """The default hooks that the kernel is too old for."""
    return ["kernel_lock"] if kernel.name == "5.10" else []


@pytest.fixture(params=SOURCES)
def source(request):
    """Each value of `kutap record --source` in turn."""
    return request.param
