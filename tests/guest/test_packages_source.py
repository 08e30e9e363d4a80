# SPDX-License-Identifier: MIT
"""Installing what is committed: from a clone to a prefix, and from the tarball as RPMs."""

import os
import shutil

import pytest

from tools.guest import CHECKOUT, Guest, Options
from tools.guest.host import call

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(kernel, share_root):
    """A prefix, with the tarball beside it. The clone that made both is gone."""
    if kernel.name != "6.12":
        pytest.skip("one kernel is enough for an installation")
    clone, prefix = share_root / "clone", share_root / "source/prefix"
    call("git", "clone", f"file://{CHECKOUT}", clone)
    call("meson", "setup", "build", f"--prefix={prefix}", "--buildtype=plain", "-Dtests=false",
         cwd=clone)
    call("meson", "install", "-C", "build", cwd=clone)
    call("meson", "dist", "-C", "build", "--no-tests", cwd=clone)
    shutil.move(next(clone.glob("build/meson-dist/*.tar.xz")), prefix.parent)
    shutil.rmtree(clone)
    return prefix


def test_a_prefix_records_explains_and_draws(installed, kernel, share, share_root, tmp_path):
    source = shutil.copytree(next(installed.glob("src/kutap-*")), tmp_path / "module")
    call("make", f"-j{os.cpu_count()}", f"KDIR={kernel.headers}", cwd=source)
    with Guest(kernel, share_root, Options(module=source / "kutap.ko")) as guest:
        guest.cwd = share
        guest.run(f"""
            mount -t tmpfs nothing {CHECKOUT}
            PATH={installed}/bin:$PATH
            kutap record --source module -o t.kutap -- sleep 0.05
            kutap explain t.kutap
            kutap render t.kutap -o t.png""")
    assert (share / "t.png").read_bytes().startswith(b"\x89PNG")


def test_the_tarball_builds_as_rpms(installed, tmp_path):
    """Debian's rpm knows of no installed package, so the dependencies go unchecked."""
    call("rpmbuild", "-tb", "--nodeps", "--define", f"_topdir {tmp_path}",
         "--define", f"_dbpath {tmp_path}/db", next(installed.parent.glob("*.tar.xz")))
    rpms = {path.name.rsplit("-", 2)[0]: path for path in tmp_path.glob("RPMS/*/*.rpm")}
    assert set(rpms) == {"kutap", "kutap-dkms", "libkutap", "libkutap-render", "libkutap-devel"}

    def query(name, what):
        return call("rpm", "--dbpath", tmp_path / "db", "--query", "--package", what, rpms[name])

    assert "/dkms.conf\n" in query("kutap-dkms", "--list")
    assert "/kutap/kutap-symbols\n" in query("libkutap", "--list")
    assert "LGPL" in query("libkutap", "--info")
    assert "cairo" in query("libkutap-render", "--requires")
    assert "cairo" not in query("kutap", "--requires") + query("libkutap", "--requires")
