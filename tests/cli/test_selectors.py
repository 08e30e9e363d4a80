# SPDX-License-Identifier: MIT
"""Thread selectors: what they match, and what every command says when one matches nothing."""

import pytest

SCRIPT = r"""
thread main 100 name=postgres cgroup=1
thread writer 101 name=walwriter pid=100 process=postgres cgroup=1
thread long 200 name=prometheus-node
thread short 201 name=prometheus
thread cut 202 name=abcdefghijklmn\xc3
name cgroup 1 /system.slice/postgresql.service
0   0 run main
1ms 0 switch writer sleeping
2ms 0 switch long sleeping
3ms 0 switch short sleeping
4ms 0 switch cut sleeping
5ms 0 rename cut renamed
end 6ms
"""


@pytest.fixture(scope="module")
def trace(mktrace):
    return mktrace(SCRIPT)


def tids(kutap, trace, *options):
    return {span["tid"] for span in kutap.json_lines("spans", trace, *options)}


@pytest.mark.parametrize("command", [
    "info", "events", "spans", "stats", "stats --json", "explain", "replay", "render -o out.png",
    "report -o out.html", "export --format csv -o out", "export --format perfetto -o out",
    "trim --from-mark m -o out",
])
def test_every_command_refuses_a_name_that_matches_nothing(kutap, trace, tmp_path, command):
    done = kutap(*command.split(), trace, "--comm", "postgress", check=False, cwd=tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert "no such thread" in done.stderr and "did you mean 'postgres'?" in done.stderr


@pytest.mark.parametrize("options, hint", [
    ("--tid 999", "--tid 999"),
    ("--pid 101", "101 is a thread of process 100"),
    ("--comm Writer", "did you mean 'walwriter'?"),
    ("--comm prometheu", "did you mean 'prometheus' or 'prometheus-node'?"),
    ("--comm postgres/100", "did you mean 'postgres'?"),
    ("--cgroup postgresql.service", "did you mean '/system.slice/postgresql.service'?"),
    ("--comm prometheus-nodx-exporter", "--comm prometheus-nodx-exporter"),
])
def test_each_selector_gets_its_hint(kutap, trace, options, hint):
    done = kutap("stats", trace, *options.split(), check=False)
    assert (done.returncode, done.stdout) == (1, "") and hint in done.stderr


def test_a_trace_without_cgroups_says_so(kutap, mktrace):
    done = kutap("stats", mktrace("thread a 1\n0 0 run a\nend 1ms"), "--cgroup", "/a", check=False)
    assert done.returncode == 1 and "names no cgroups" in done.stderr


def test_the_unmatched_part_of_a_selection_is_a_warning(kutap, trace):
    done = kutap("stats", trace, "--tid", "998,100,999", "--comm", "postgress")
    assert "postgres/100" in done.stdout
    assert [line.split(" matches")[0] for line in done.stderr.splitlines()] == [
        "kutap: warning: --tid 998,999", "kutap: warning: --comm postgress"]


@pytest.mark.parametrize("options", ["--comm renamed --to 1ms", "--comm abc* --from 5.5ms",
                                     "--tid 0", "--cgroup /system.slice --from 4ms"])
def test_a_thread_outside_the_window_is_no_mistake(kutap, trace, options):
    assert kutap("stats", trace, *options.split()).stderr == ""


@pytest.mark.parametrize("name, expected", [
    ("prometheus-node-exporter", {200}), ("prometheus-node-exp*", {200}),
    ("prometheus-node-[e]xporter", {200}), ("abcdefghijklmné", {202}),
])
def test_a_long_name_matches_what_the_kernel_keeps_of_it(kutap, trace, name, expected):
    assert tids(kutap, trace, "--comm", name) == expected


def test_ids_are_read_as_they_are_printed(kutap, trace):
    assert tids(kutap, trace, "--tid", "walwriter/101,kworker/0:1/200") == {101, 200}
    assert tids(kutap, trace, "--pid", "postgres/100") == {100, 101}


def test_of_several_files_one_match_is_enough(kutap, trace, mktrace, tmp_path):
    words = ["render", mktrace("thread a 1\n0 0 run a\nend 1ms"), trace, "-o", tmp_path / "a.svg"]
    assert kutap(*words, "--comm", "postgres,a").stderr == ""
    assert "did you mean 'postgres'?" in kutap(*words, "--comm", "postgress", check=False).stderr
