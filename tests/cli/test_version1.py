# SPDX-License-Identifier: MIT
"""A guest's recording in version 1 of the format. Every later release must read it as 1.0 did.

Never record it again. Later releases may add keys, so only those in expected.json are compared.
"""

import hashlib
import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("version1")
TRACE = FOLDER / "recording.kutap"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def summary(items, keys):
    rows = sorted(json.dumps([item.get(key) for key in keys]) for item in items)
    return {"count": len(rows), "keys": keys,
            "sha256": hashlib.sha256("\n".join(rows).encode()).hexdigest()[:16]}


def test_its_facts(kutap):
    info = kutap.json("info", TRACE)
    assert {key: info[key] for key in EXPECTED["info"]} == EXPECTED["info"]


@pytest.mark.parametrize("command, group", [("events", "type"), ("spans", "kind")])
def test_everything_in_it(kutap, command, group):
    items = kutap.json_lines(command, TRACE)
    for name, wanted in EXPECTED[command].items():
        assert summary([item for item in items if item[group] == name], wanted["keys"]) == wanted


def test_its_workload_is_explained(kutap):
    stall, = kutap.json("explain", TRACE, "--mark", "job")["stalls"]
    begin, end = (event["time_ns"] for event in kutap.json_lines("events", TRACE, "--type", "mark")
                  if event["name"] in ("job", "/job"))
    assert sum(part["dur_ns"] for part in stall["parts"]) == stall["dur_ns"] == end - begin
