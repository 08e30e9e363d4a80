# SPDX-License-Identifier: MIT
"""The lint that keeps includes running one way."""

import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tools import includes


def lint(tree, source, text):
    for name in "lib/base/util.h", "lib/model/cursor.h", "lib/analyze/stats/stats.h", source:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text if name == source else "")
    return subprocess.run([sys.executable, includes.__file__, source], cwd=tree, text=True,
                          capture_output=True)


@pytest.mark.parametrize("source, header", [
    ("lib/decode/a.c", '"model/cursor.h"'), ("lib/base/a.h", '"../model/cursor.h"'),
    ("cli/record/a.c", "<model/cursor.h>"), ("lib/analyze/explain/a.c", '"analyze/stats/stats.h"'),
])
def test_an_include_that_runs_the_wrong_way_fails(tmp_path, source, header):
    done = lint(tmp_path, source, f"#include <stdio.h>\n#include {header}\n")
    assert done.returncode == 1 and done.stdout.startswith(f"{source}:2: ")


def test_one_that_runs_the_right_way_passes(tmp_path):
    done = lint(tmp_path, "lib/analyze/a.c", '#include "base/util.h"\n#include "model/cursor.h"\n')
    assert (done.returncode, done.stdout) == (0, "")


def test_a_new_folder_must_be_given_its_place(tmp_path):
    assert "not listed" in lint(tmp_path, "lib/new/a.c", "").stdout


def test_the_rules_allow_no_cycle():
    graph = {folder: set(below) - {folder} for folder, below in includes.MAY_INCLUDE.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(graph)
