# SPDX-License-Identifier: MIT
"""kutap export: the command, CSV and Perfetto."""

import csv
import io

import pytest

from tests.export import perfetto_file as perfetto
from tests.export.scenes import REQUEST, TRACEPOINTS


@pytest.fixture(scope="module")
def trace(mktrace):
    return mktrace(REQUEST)


def csv_rows(kutap, *args):
    text = kutap("export", *args, "--format", "csv", "-o", "-").stdout
    return list(csv.DictReader(io.StringIO(text), strict=True))


def perfetto_of(kutap, *args):
    done = kutap("export", *args, "--format", "perfetto", "-o", "-", text=False)
    return perfetto.PerfettoTrace(done.stdout)


@pytest.mark.parametrize("suffix, name", [
    ("csv", "csv"), ("pftrace", "perfetto"), ("trace", "kutrace"), ("json", "kutrace-json")])
def test_the_name_implies_the_format_and_a_pipe_gets_the_same(kutap, trace, tmp_path, suffix, name):
    path = tmp_path / f"out.{suffix}"
    kutap("export", trace, "-o", path)
    assert path.read_bytes() == kutap("export", trace, "--format", name, "-o", "-",
                                      text=False).stdout
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("words, hint", [
    ("--format csv", "missing -o"),
    ("-o out.txt", "missing --format"),
    ("-o out --format perfeto", "did you mean 'perfetto'?"),
    ("-o out.trace --tid 100", "use --format kutrace-json"),
])
def test_misuse(kutap, trace, tmp_path, words, hint):
    done = kutap("export", trace, *words.split(), check=False, cwd=tmp_path)
    assert done.returncode == 2 and hint in done.stderr
    assert not list(tmp_path.iterdir())


def test_csv_has_what_spans_lists(kutap, trace):
    rows, spans = csv_rows(kutap, trace), kutap.json_lines("spans", trace)
    keys = "start_ns dur_ns cpu tid pid kind name arg rpc_id call waker_tid waker_in".split()
    assert [[row[key] for key in keys] for row in rows] == [
        ["" if span.get(key) is None else str(span[key]) for key in keys] for span in spans]
    row = next(row for row in rows if row["result"] == "-11")
    assert (row["host"], row["thread"], row["process"], row["cgroup"]) == (
        "secret-host", "secret-api", "secret-server", "/secret.slice")
    assert (row["start_utc"], row["start_unix_ns"]) == (
        "2023-11-14T22:13:20.000040000Z", "1700000000000040000")
    assert {row["tid"] for row in csv_rows(kutap, trace, "--comm", "secret-db")} == {"200"}


@pytest.mark.parametrize("name, cell", [
    ("=1+1", "'=1+1"), ("+1", "'+1"), ("-bash", "'-bash"), ("@SUM(A1)", "'@SUM(A1)"),
    (" =1", "' =1"), ("＝1", "'＝1"), ("a;=1;b", "a;'=1;b"), ('\\"=1', "'\"=1"),
    ('a,\\"b\\"', 'a,"b"'), ("\\x09=1\\x0a", "\\x09=1\\x0a"), ("a-b=c", "a-b=c"),
])
def test_csv_names_stay_text(kutap, mktrace, name, cell):
    row, = csv_rows(kutap, mktrace(f'fact host "{name}"\nthread t 5 "name={name}"\n'
                                   "0 0 run t\nend 1us"))
    assert [row[key] for key in ("host", "thread", "name")] == [cell] * 3


def test_perfetto_cpu_tracks(kutap, trace):
    found = perfetto_of(kutap, trace)
    assert found.start_unix_ns == 1700000000000000000
    assert [(event.time_ns, event.fields[2], event.fields[4], event.fields[5])
            for event in found.of_type(perfetto.SCHED_SWITCH) if event.cpu == 0] == [
        (0, 0, 0, b"secret-api"), (14000, 100, 1, b"kworker/secret"), (16000, 9, 1, b"swapper"),
        (40000, 0, 0, b"secret-api"), (60000, 100, 0, b"swapper")]
    assert [(event.time_ns, event.tid, event.fields[2], event.fields[5])
            for event in found.of_type(perfetto.SCHED_WAKING)] == [
        (8000, 100, 200, 1), (35000, 0, 100, 0)]
    assert [event.fields for kind in (perfetto.IRQ_ENTRY, perfetto.SOFTIRQ_ENTRY, perfetto.CPU_IDLE,
                                      perfetto.CPU_FREQUENCY) for event in found.of_type(kind)] == [
        {1: 41, 2: b"secret-eth"}, {1: 3}, {1: 1, 2: 0}, {1: 2**32 - 1, 2: 0}, {1: 2400000, 2: 1}]


def test_perfetto_thread_tracks(kutap, trace):
    found = perfetto_of(kutap, trace)
    for wanted in [
        (100, "read", 12000, 42000, {"arg": 3, "result": -11}),
        (100, "page_fault", 44000, 46000, {}),
        ((100, "RPCs"), "SecretMethod", 4000, 50000, {"id": 77}),
        ((100, "secret-step"), "secret-step", 2000, 52000, {"id": 5}),
        ((100, "waits"), "network", 14000, 35000, {"waker_in": b"NET_RX"}),
        ("CPU 1 events", "lost", 28000, 38000, {"lost_events": 12}),
    ]:
        assert wanted in found.slices
    assert {(100, "secret-step", 2000), (100, "secret_function", 48000),
            ("CPU 0 events", "packet", 34000)} <= set(found.instants)
    assert found.counters == [("secret-depth", 24000, 42)]


def test_perfetto_counters_and_tracepoints(kutap, mktrace):
    trace = mktrace(REQUEST + TRACEPOINTS)
    found = perfetto_of(kutap, trace)
    name = kutap.json_lines("events", trace, "--type", "counter")[0]["name"]
    assert [counter[1:] for counter in found.counters if counter[0] == name] == [
        (5000, 65), (43000, 66), (55000, 67)]
    assert (200, "secret:tank", 55000) in found.instants


def test_perfetto_selection(kutap, trace):
    found = perfetto_of(kutap, trace, "--from", "13us", "--to", "41us", "--tid", "100")
    assert (100, "read", 0, 28000, {"arg": 3}) in found.slices
    assert {item.track[0] if isinstance(item.track, tuple) else item.track
            for item in found.slices} == {100}
    assert 200 in {event.fields[6] for event in found.of_type(perfetto.SCHED_SWITCH)}


@pytest.mark.parametrize("seed", [1, 2])
def test_perfetto_of_a_random_machine_is_well_formed(kutap, mktrace, seed):
    trace = mktrace(events=4000, wild=True, seed=seed)
    found = perfetto_of(kutap, trace)
    assert len(found.of_type(perfetto.SCHED_WAKING)) == len(
        kutap.json_lines("events", trace, "--type", "wakeup"))


# The second request waits for its turn, while the first waits for a disk.
SERVICE = """
thread api 100
name device 0x800000 sda
tcp a 10.0.0.1:80 10.0.0.2:5000 +accepted
tcp b 10.0.0.1:80 10.0.0.3:5000 +accepted
file log "=log" device=8:0
0 0 run api
10us 0 socket arrive a 5 1000
11us 0 socket arrive b 6 3000
12us 0 socket read a 5 1000
20us 0 syscall_enter fsync 3
21us 0 block_queue 0x800000 100 8 +write
22us 0 switch idle io
30us 0 block_issue 0x800000 100 8
50us 0 block_complete 0x800000 100 8
50us 0 wakeup api +irq
51us 0 switch api
52us 0 resource log
53us 0 syscall_exit fsync 0
60us 0 socket write a 7 2000
end 100us
"""


def table(kutap, trace, name, keys, *options):
    text = kutap("export", trace, "--format", name, "-o", "-", *options).stdout
    rows = list(csv.DictReader(io.StringIO(text), strict=True))
    assert all(None not in row and None not in row.values() for row in rows)
    return [" ".join(row[key] or "-" for key in keys.split()) for row in rows]


def test_tables_of_requests_and_waits(kutap, mktrace):
    trace = mktrace(SERVICE)
    keys = "start_ns dur_ns queued_ns side service peer bytes_out reply_sequence finished stream"
    assert table(kutap, trace, "requests-csv", keys) == [
        "10000 50000 2000 server api :80 10.0.0.2:5000 7 2000 1 0",
        "11000 89000 89000 server api :80 10.0.0.3:5000 0 - 0 0"]
    assert table(kutap, trace, "requests-csv", "tid peer", "--from", "70us") == [
        "100 10.0.0.3:5000"]
    keys = "start_ns dur_ns tid reason resource_kind resource device queued_ns"
    assert table(kutap, trace, "waits-csv", keys) == ["22000 28000 100 disk file '=log sda 8000"]


def test_perfetto_has_requests_and_what_waits_were_for(kutap, mktrace):
    slices = perfetto_of(kutap, mktrace(SERVICE), "--to", "90us").slices
    first, second = (found for found in slices if found.track == ("Requests", "api :80"))
    assert (first.start_ns, first.end_ns, first.args["peer"]) == (10000, 60000, b"10.0.0.2:5000")
    assert (second.end_ns, second.args["dur_ns"], second.args["unfinished"]) == (90000, 89000, 1)
    assert [found[1:] for found in slices if found.track == (100, "waits for")] == [
        ("=log", 22000, 50000, dict(kind=b"file", device=b"sda", queued_ns=8000))]
