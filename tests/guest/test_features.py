# SPDX-License-Identifier: MIT
"""A kernel that has moved on from the module, and a module that lags behind the tool."""

import json
import re
import shutil

import pytest

from tools.guest import CHECKOUT, build_module

pytestmark = pytest.mark.slow


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.S)
    assert count == 1
    path.write_text(text)


def doctor_says(guest, name, fails=False):
    checks = json.loads(guest.run("kutap doctor --json", check=not fails).stdout)["checks"]
    return next(check for check in checks if check["name"] == name)


def test_a_changed_prototype_costs_only_its_hook(kernel, lacked, boot, share, kutap, tmp_path):
    headers = kernel.copy_headers(tmp_path / "headers")
    edit(next(headers.parent.glob("*/include/trace/events/sched.h")),
         r"(sched_migrate_task,\s*TP_PROTO\(.*?)\)(,\s*TP_ARGS\(.*?)\)",
         r"\1, bool novelty)\2, novelty)")
    guest = boot(module=build_module(kernel, headers=headers, output=tmp_path / "module"))
    guest.run("kutap record --source module -o t.kutap -- ls; chmod a+r t.kutap")

    info = kutap.json("info", share / "t.kutap")
    assert info["complete"] and info["events"] > 100
    assert info["missing_hooks"] == ["migrate", *lacked]
    assert re.search(r"Missing hooks\W+migrate", kutap("info", share / "t.kutap").stdout)
    check = doctor_says(guest, "hook:migrate")
    assert check["status"] == "warning" and "prototype" in check["detail"]
    assert "hook:migrate" in guest.run("kutap doctor").stdout


def test_calls_are_recorded_where_sockets_do_not_fit(kernel, boot, share, kutap, tmp_path):
    source = shutil.copytree(CHECKOUT / "module", tmp_path / "source")
    edit(source / "features.c", "FEATURE DESCRIPTORS ", "FEATURE DESCRIPTORS no_such_symbol ")
    guest = boot(module=build_module(kernel, source, output=tmp_path / "module"))
    guest.run("kutap record --source module -o t.kutap -- cat /etc/passwd; chmod a+r t.kutap")

    assert {"socket", "file"} <= set(kutap.json("info", share / "t.kutap")["missing_hooks"])
    assert {"read", "write", "close"} <= {
        event["name"] for event in kutap.json_lines("events", share / "t.kutap")
        if event["comm"] == "cat" and event["type"] == "syscall_exit"}


def test_an_older_module_says_what_it_lacks(kernel, boot, share, kutap, tmp_path):
    source = shutil.copytree(CHECKOUT / "module", tmp_path / "older")
    edit(source / "version.h", r'"[\d.]+"', '"0.9.0"')
    edit(source / "device.c", r"\.features = ",
         ".features = ~(KUTAP_FEATURE_OVERWRITE | KUTAP_FEATURE_STALL_WATCHES) & ")
    for hook in "PACKET", "SOCKET", "FILE":
        edit(source / "hooks.c", rf"\t\[KUTAP_HOOK_{hook}\].*?\n", "")
    guest = boot(module=build_module(kernel, source, output=tmp_path / "module"))
    assert "warning" not in guest.run("kutap record --source module -o t.kutap -- true").stderr
    assert {"socket", "file"} <= set(kutap.json("info", share / "t.kutap")["missing_hooks"])

    for command, lacking in [("record --with packet -o /tmp/t.kutap -d 1ms", "the hook packet"),
                             ("record --trigger 'oncpu>1s' -d 1ms", "the triggers request>"),
                             ("doctor --overhead", "snapshot mode")]:
        refusal = guest.run(f"kutap {command.replace(' ', ' --source module ', 1)}", check=False)
        assert refusal.status == 1
        assert f"version 0.9.0, lacks {lacking}" in refusal.stderr
        assert "upgrade kutap-dkms" in refusal.stderr
    assert "0.9.0 is older" in doctor_says(guest, "versions", fails=True)["detail"]
