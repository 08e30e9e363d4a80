# SPDX-License-Identifier: MIT
"""Add up the stages of tests/run: tally.py DIRECTORY STAGE...

Each stage leaves its exit status in STAGE.status and its JUnit results in STAGE.xml.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def _outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def outcomes(directory: Path, stage: str) -> list[tuple[str, str]]:
    """The name and outcome of each test. A stage that broke down is one more failure."""
    try:
        cases = ElementTree.parse(directory / f"{stage}.xml").iter("testcase")
        status = (directory / f"{stage}.status").read_text().strip()
    except (OSError, ElementTree.ParseError):
        return [("left no results", "failed")]
    found = [(case.get("name", "?"), _outcome(case)) for case in cases]
    if not found:
        return [("ran no tests", "failed")]
    if status != "0" and all(outcome != "failed" for _, outcome in found):
        found.append((f"ended with status {status}", "failed"))
    return found


def main(directory: str, *stages: str) -> int:
    total: Counter[str] = Counter()
    for stage in stages:
        for name, outcome in outcomes(Path(directory), stage):
            total[outcome] += 1
            if outcome == "failed":
                print(f"FAILED {stage}: {name}")
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
