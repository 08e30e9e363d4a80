# SPDX-License-Identifier: MIT
"""Only doctor's misuse. Its checks load and record, so they are tested in guests."""

import pytest


@pytest.mark.parametrize("words, hint", [
    ("--overhead", "cannot be --passive"),
    ("--source module", "is for --overhead"),
    ("--source kutrace", "does not know 'kutrace'"),
    ("trace.kutap", "unexpected 'trace.kutap'"),
])
def test_misuse_is_explained(kutap, words, hint):
    done = kutap("doctor", "--passive", *words.split(), check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert hint in done.stderr
