# SPDX-License-Identifier: MIT
"""A real recording, exported or trimmed and then read again."""

from tests.export.kutrace_file import checked_entries
from tests.export.perfetto_file import PerfettoTrace
from tests.export.scenes import assert_same_window

WORK = "sh -c 'ls /usr | wc -l; sleep 0.02; dd if=/dev/zero of=/dev/null count=200'"
TICK_NS = 12.5
ON_CPU = "user,kernel,syscall,fault,irq,softirq,idle"


def record(guest):
    guest.run(f"{WORK}; kutap record -o /tmp/t.kutap -- {WORK}; mv /tmp/t.kutap .")


def test_a_kutrace_export_has_the_same_spans_to_a_tick(counting_guest, share, kutap):
    record(counting_guest)
    trace, copy = share / "t.kutap", share / "t.trace"
    kutap("export", trace, "-o", copy)
    assert len(checked_entries(copy.read_bytes())) > 1000
    wanted, got = (kutap.json_lines("spans", path, "--kind", ON_CPU) for path in (trace, copy))
    assert {"ls", "wc", "execve", "read", "page_fault"} <= {span["name"] for span in wanted}
    for span, original in zip(got, wanted, strict=True):
        span["name"] = span["name"].removesuffix("_vector")
        for key in "kind", "name", "tid", "pid", "comm", "result":
            assert span.get(key) == original.get(key)
        # Both traces round their times down to nanoseconds.
        assert abs(span["dur_ns"] - original["dur_ns"]) <= TICK_NS + 1


def test_two_cpus_in_every_format(guest, share, kutap):
    record(guest)
    trace = share / "t.kutap"
    from_ns, to_ns = (kutap.json("info", trace)["duration_ns"] * part // 4 for part in (1, 3))
    kutap("trim", trace, "--from", f"{from_ns}ns", "--to", f"{to_ns}ns", "-o", share / "trimmed")
    assert_same_window(kutap, trace, share / "trimmed", from_ns, to_ns)

    def calls(path, kind="syscall_enter"):
        events = kutap.json_lines("events", path, "--type", kind)
        return [(event["tid"], event["name"]) for event in sorted(events, key=lambda e: e["cpu"])]

    for name in "t.trace", "t.json", "t.pftrace":
        kutap("export", trace, "-o", share / name)
    checked_entries((share / "t.trace").read_bytes())
    assert calls(share / "t.trace") == calls(trace)
    # JSON cannot tell the call that a CPU is first seen in from one that begins there.
    assert set(calls(share / "t.json")) >= set(calls(trace))
    wakeups = kutap.json_lines("events", trace, "--type", "wakeup")
    exported = PerfettoTrace((share / "t.pftrace").read_bytes()).wakeups
    assert sorted((one.time_ns, one.waker_tid, one.from_interrupt) for one in exported) == sorted(
        (event["time_ns"], event["tid"], "by_interrupt" in event) for event in wakeups)
