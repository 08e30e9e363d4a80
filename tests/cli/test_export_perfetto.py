# SPDX-License-Identifier: MIT
"""kutap export: what Perfetto's importer makes of a file, and what no format may hide."""

import pytest

from tests.export import perfetto_file as perfetto
from tests.export.scenes import NESTED_MARKS, REQUEST, slowest_interval


@pytest.fixture
def export(kutap, mktrace):
    def run(trace, *options):
        path = mktrace(trace) if isinstance(trace, str) else trace
        done = kutap("export", path, *options, "--format", "perfetto", "-o", "-", text=False)
        return perfetto.PerfettoTrace(done.stdout), done.stderr.decode()

    return run


def processes(found):
    """Each (pid, name) as Perfetto has it. A fork makes one, and so does a change of parent."""
    made, latest = [], {}

    def start(pid, parent=None, name=None):
        latest[pid] = {"pid": pid, "parent": parent, "name": name}
        made.append(latest[pid])
        return latest[pid]

    steps = [(event.time_ns, True, event.fields[1], event.tid, event.fields[2])
             for event in found.of_type(perfetto.TASK_NEWTASK) if not event.fields[3]]
    for time_ns, tree in found.process_trees:
        for entry in (perfetto.fields(value) for number, value in tree if number == 1):
            steps.append((time_ns, False, entry[1], entry.get(2, 0), entry[3]))
    for _, is_fork, pid, ppid, name in sorted(steps, key=lambda step: step[:2]):
        parent, process = latest.get(ppid) or start(ppid), latest.get(pid)
        if is_fork or not process or process["parent"] not in (None, id(parent)):
            process = start(pid)
        process.update(parent=id(parent), name=name.decode())
    return [(process["pid"], process["name"]) for process in made if process["pid"]]


FAMILY = """
thread shell 100
thread child 200 name=shell
thread helper 201 pid=200 name=helper process=make
thread heir 100
0 0 run shell
1us 0 fork child
2us 0 wakeup child
3us 0 switch child dead
4us 0 rename child make
5us 0 fork helper
6us 0 switch helper sleeping
"""


def test_a_forked_process_is_there_once(export):
    assert processes(export(FAMILY + "end 9us")[0]) == [(100, "shell"), (200, "make")]


def test_a_process_stays_one_after_its_parents_id_is_reused(export):
    script = FAMILY + "7us 0 switch child dead\n8us 0 fork heir\n9us 0 rename child cc\nend 10us"
    assert [pid for pid, _ in processes(export(script)[0])] == [100, 200, 100]


def test_wakeups_say_whether_an_interrupt_made_them(export):
    found, _ = export("""
        thread a 1
        thread b 2
        thread c 3
        0 0 run idle
        1us 0 softirq_enter 3
        2us 0 wakeup a
        3us 0 softirq_exit 3
        4us 0 switch a
        4us 0 wakeup b
        5us 0 irq_enter 9 eth0
        5us 0 wakeup c
        end 6us
    """)
    assert found.wakeups == [(2000, 0, 0, 1, True), (4000, 0, 1, 2, False), (5000, 0, 1, 3, True)]


def test_cpus_from_1024_are_renumbered(export):
    found, notes = export("""
        thread a 1
        thread b 2
        0 1023 run a
        0 4000 run idle
        1us 4000 idle_enter 1
        2us 1023 wakeup b 4000
        3us 1023 frequency 4000 2400000
        4us 1023 frequency 5000 2400000
        5us 4000 switch b
    """)
    assert "CPU 4000 is CPU 1022" in notes
    assert {event.cpu for event in found.ftrace} == {1022, 1023}
    assert [event.fields[field] for kind, field in (
        (perfetto.CPU_IDLE, 2), (perfetto.SCHED_WAKING, 5), (perfetto.CPU_FREQUENCY, 2))
        for event in found.of_type(kind)] == [1022] * 3


def test_too_many_cpus_are_refused(kutap, mktrace, export, tmp_path):
    trace = mktrace("".join(f"0 {cpu} run idle\n" for cpu in range(1025)) + "end 1us")
    done = kutap("export", trace, "-o", tmp_path / "out.pftrace", check=False)
    assert done.returncode == 1 and "such as with --cpu 0-1023" in done.stderr
    assert not list(tmp_path.iterdir())
    assert "CPU 1024 is CPU 0," in export(trace, "--cpu", "1-1024")[1]


def test_it_keeps_the_interval_that_explain_calls_slowest(kutap, mktrace, export):
    trace = mktrace(NESTED_MARKS)
    slices = [(found.start_ns, found.end_ns - found.start_ns)
              for found in export(trace)[0].slices if found.name == "req"]
    assert len(slices) == 2001
    assert max(slices, key=lambda found: found[1]) == slowest_interval(kutap, trace, "req")


FLAWED = REQUEST + 'fact warning "the disk was full"\n59us 0 lost nmi 7\n'


def test_perfetto_has_the_losses_and_problems(export):
    found, _ = export(FLAWED)
    assert {("Problems of the trace", "the disk was full", 0), ("CPU 0 events", "lost", 59000)
            } <= set(found.instants)
    assert found.lossy_cpus == {0, 1}


@pytest.mark.parametrize("suffix", ["csv", "trace", "json"])
def test_other_formats_say_what_they_cannot_hold(kutap, mktrace, tmp_path, suffix):
    notes = kutap("export", mktrace(FLAWED), "-o", tmp_path / f"out.{suffix}").stderr
    assert "19 events were lost" in notes and "problems, which this format cannot hold" in notes
