# SPDX-License-Identifier: MIT
"""Debian 11's kernel, with its user space and a kutap that was built there."""

import pytest

from tools.guest.old_systems import build_in_debian11, debian11_root

pytestmark = pytest.mark.slow


def test_it_records_names_and_draws(kernel, boot, share, kutap, source):
    if kernel.name != "5.10":
        pytest.skip("Debian 11 has Linux 5.10")
    guest = boot(root=debian11_root(), build=build_in_debian11(), install_module=source == "module")
    result = guest.run(f"""
        grep -q '^11' /etc/debian_version
        kutap record --source {source} -o t.kutap -- sh -c 'sleep 0.3; cat /none || true'
        kutap render t.kutap -o t.png
        kutap export t.kutap --format folded --kind wait --comm sleep -o t.folded
        kutap stats t.kutap --by errno --comm cat""")
    info = kutap.json("info", share / "t.kutap")
    assert (info["source"], info["complete"]) == (source, True)
    assert "ENOENT" in result.stdout
    # Tracefs has no stacks before Linux 5.17.
    wanted = ";do_nanosleep;" if source == "module" else ";[waits in clock_nanosleep without"
    assert wanted in (share / "t.folded").read_text()
    assert (share / "t.png").read_bytes().startswith(b"\x89PNG")
