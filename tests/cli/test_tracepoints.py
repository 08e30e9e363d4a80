# SPDX-License-Identifier: MIT
"""Only what is refused before any source is opened. The rest is tested in guests."""

import pytest


@pytest.mark.parametrize("option, value, words", [
    ("-e", "", "is no tracepoint"),
    ("-e", "sched:sched_switch if ", "is no tracepoint"),
    ("-e", "sched:sched_switch next_pid == 1", "if sig == 9"),
    ("--counter", "kmem:rss_stat", "is no counter"),
    ("--counter", "rss_stat.size", "is no counter"),
    ("--counter", "kmem:*.size", "is no counter"),
    ("--counter", "kmem:rss_stat.size/", "is no counter"),
    ("--counter", "kmem:rss_stat.size/a,b,c,d,e", "up to 4 keys"),
])
def test_malformed_requests_are_misuse(kutap, tmp_path, option, value, words):
    # The buffer is one that no source would accept, should the check ever let these through.
    done = kutap("record", "--source", "tracefs", "--buffer", "64G", "-o", tmp_path / "t.kutap",
                 option, value, "--", "true", check=False)
    assert done.returncode == 2 and words in done.stderr and not list(tmp_path.iterdir())
