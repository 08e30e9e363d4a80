# SPDX-License-Identifier: MIT
"""Compares what kutap says of a trace with the truth that was kept beside it."""

import json
import re
from collections import defaultdict

from .scenarios import SCENARIOS

MS = 1_000_000
SLOW_NS = 300 * MS


def judge(kutap, trace):
    truth = json.loads(trace.with_suffix(".json").read_text())
    checks = {"stall": check_stall, "healthy": check_healthy, "unclear": check_unclear,
              "saturated": check_saturated, "lossy": check_lossy, "counts": check_counts}
    checks[SCENARIOS[truth["scenario"]].check](kutap, trace, truth)


def clients_log(kutap, trace, truth):
    """The clients' requests, in the trace's time."""
    zero_ns = int(kutap.json("info", trace)["start_unix_ns"])
    return [{**entry, "start_ns": entry["start_ns"] - zero_ns} for entry in truth["requests"]]


def overlap_ns(one, other):
    return (min(one["start_ns"] + one["dur_ns"], other["start_ns"] + other["dur_ns"])
            - max(one["start_ns"], other["start_ns"]))


def text_of(item):
    if isinstance(item, dict):
        item = list(item.values())
    return "\n".join(map(text_of, item)) if isinstance(item, list) else str(item)


def check_stall(kutap, trace, truth):
    log = clients_log(kutap, trace, truth)
    worst = max(log, key=lambda entry: entry["dur_ns"])
    slow = [entry for entry in log if overlap_ns(entry, worst) > SLOW_NS]
    assert len(slow) >= 2 and worst["dur_ns"] > 600 * MS, "the incident was not staged"

    stall, *others = kutap.json("explain", trace)["stalls"] or [{"kind": None}]
    assert stall["kind"] == "request"
    assert sum(part["dur_ns"] for part in stall["parts"]) == stall["dur_ns"]
    request = stall["request"]
    assert request["side"] == "server"
    assert SLOW_NS < request["dur_ns"] <= worst["dur_ns"]
    assert overlap_ns(request, worst) > 0
    # The request that caused the stall need not count as delayed by it; each hop's may.
    during = [entry for entry in log if overlap_ns(entry, worst) > 0 or entry["dur_ns"] > 10 * MS]
    assert max(len(slow) - 1, 2) <= stall["requests"] <= len(during) * truth.get("hops", 1)
    assert stall["victims"]
    assert {victim["pid"] for victim in stall["victims"]} >= set(truth.get("victims", []))
    # One cause is one finding.
    assert not [other["title"] for other in others
                if other["kind"] == "request" and other["request"]["dur_ns"] > SLOW_NS
                and overlap_ns(other["request"], request) > SLOW_NS]

    check_culprit(stall, truth)
    check_root_cause(stall["root_cause"], truth)
    # These give no stacks of user code.
    if "code" in truth and truth["mode"] not in ("tracefs", "own_pids"):
        functions = [frame["function"] for frame in stall["root_cause"].get("stack", [])]
        assert any(re.search(truth["code"], function) for function in functions), functions
        assert re.search(truth["code"].strip("^$"), stall["verdict"])
    for pattern in truth.get("mentions", []):
        assert re.search(pattern, text_of({**stall, "render": ""}))


def check_culprit(stall, truth):
    if not truth["culprit"]:
        assert "culprit" not in stall
        return
    expected = dict(truth["culprit"])
    tids = expected.pop("tids")
    assert {key: stall.get("culprit", {}).get(key) for key in expected} == expected
    assert stall["culprit"]["tid"] in tids


def check_root_cause(root, truth):
    assert root["cause"] in SCENARIOS[truth["scenario"]].causes
    # Where a disk or a cgroup held a thread up, the time is that victim's and not the culprit's.
    if "resource" in truth or "device" in truth:
        assert root["thread_tid"] in truth["victims"]
        resource, expected = root["resource"], truth.get("resource", {})
        assert {key: resource.get(key) for key in expected} == expected
        if "device" in truth:
            assert resource["name" if resource["kind"] == "device" else "device"] == truth["device"]
    else:
        assert root["thread_tid"] in truth["culprit"]["tids"]


def explain_without_stall(kutap, trace, truth):
    # Or else finding nothing would be easy.
    found = kutap.json_lines("requests", trace)
    assert len([request for request in found if request["side"] == "server"]) >= 30
    explanation = kutap.json("explain", trace)
    assert not [stall["title"] for stall in explanation["stalls"] if stall["kind"] == "request"]
    return explanation


def check_healthy(kutap, trace, truth):
    assert max(entry["dur_ns"] for entry in truth["requests"]) < 100 * MS, "it was not healthy"
    summary = explain_without_stall(kutap, trace, truth)["summary"]
    assert re.search("nothing stalled|CPUs were the limit", summary, re.IGNORECASE)


def check_saturated(kutap, trace, truth):
    explanation = explain_without_stall(kutap, trace, truth)
    assert re.search("CPUs were the limit.*usually took", explanation["summary"])
    assert "several requests at once" not in text_of(explanation["notes"])


def check_unclear(kutap, trace, truth):
    assert explain_without_stall(kutap, trace, truth)["notes"]


def check_lossy(kutap, trace, truth):
    assert kutap.json("info", trace)["lost_events"], "nothing was lost"
    assert re.search("lost", text_of(explain_without_stall(kutap, trace, truth)["notes"]))


def check_counts(kutap, trace, truth):
    log = clients_log(kutap, trace, truth)
    found = [request for request in kutap.json_lines("requests", trace)
             if request["side"] == "server" and request["local"] == truth["local"]]
    assert abs(len(found) - len(log)) <= len(log) // 100
    assert all(request["finished"] for request in found)
    assert min(request["bytes_out"] for request in found) >= truth.get("least_reply_bytes", 0)

    # A Unix socket's client has no address.
    by_client = defaultdict(list)
    for entry in log:
        by_client[entry["client"]].append(entry)
    longer = [request for request in found if not any(
        overlap_ns(entry, request) >= 0 and entry["dur_ns"] >= request["dur_ns"]
        for entry in by_client[None] or by_client[request["peer"]])]
    assert not longer
