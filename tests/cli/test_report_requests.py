# SPDX-License-Identifier: MIT
"""A server's report: its first screen, its chart of requests, and its fit on a phone and on A4."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pytest
from browser import Tab
from PIL import Image
from test_explain_requests import MS, US, Machine, busy_loop, event_loop
from test_render import HOSTILE
from test_report import BLUE, FORMATS, Page, lead_of, read  # noqa: F401

TRACES = Path(__file__).parents[1] / "incidents/traces"
ACCENT, SHADE = (0xb0, 0x18, 0x8c), (0xf8, 0xea, 0xf5)
POD_UID, CONTAINER_ID = "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab", "a" * 64
LONG_PATH = "/var/lib/" + "/".join(f"a-folder-with-a-long-name-{i}" for i in range(6)) + "/wal"


def trace_of(mktrace, machine, end_ms=1500):
    return mktrace("\n".join([*machine.lines, f"end {end_ms}ms\n"]))


def quoted(text):
    return '"' + text.replace('"', '\\"') + '"'


def slow_disk(name="postgres", path=LONG_PATH, function="flush_log", pod="db-0", backup=False):
    """A server in a pod syncs a file for a second, while another request lies unread."""
    machine = Machine(db=f"2261234 name={quoted(name)} cgroup=11", backup="300")
    machine.lines += [
        f"name cgroup 11 /kubepods/pod{POD_UID}/{CONTAINER_ID}",
        f"name pod {POD_UID} {quoted(pod)} scope=1", f"name pod {POD_UID} shop scope=2",
        f"name container {CONTAINER_ID} db", f"file log {quoted(path)} device=8:0", "stacks",
        f"frame top function={quoted(function)}", "stack syncing top main"]
    for i, label in enumerate("ab"):
        machine.accepted(label, 5432, 50001 + i)
    machine.warm("db", *"ab")
    machine.ask(100 * MS, "db", "a")
    ahead, own = "0x800000 1000 2048", "0x800000 100 8"
    if backup:
        machine.at(100 * MS, "backup", f"block_queue {ahead} +write", f"block_issue {ahead}")
    machine.at(101 * MS, "db", "syscall_enter fsync 4", *[f"block_queue {own} +write"] * backup,
               "resource log", "switch idle io", "stack wait db syncing 1s")
    machine.arrive(200 * MS, "db", "b")
    if backup:
        machine.at(1100 * MS, "backup", f"block_complete {ahead}", f"block_issue {own}")
        machine.at(1101 * MS - US, "backup", f"block_complete {own}")
    machine.at(1101 * MS, "db", "softirq_enter 4", "wakeup db", "softirq_exit 4", "switch db")
    machine.at(1101 * MS + 5 * US, "db", "syscall_exit fsync 0")
    machine.write(1102 * MS, "db", "a")
    machine.read(1103 * MS, "db", "b")
    machine.write(1104 * MS, "db", "b")
    machine.sleep(1105 * MS, None, "db", by=None)
    return machine


@pytest.mark.parametrize("incident, reason, advice", [
    ("chain_lua_loop",
     r"They waited for node :\d+, which waited for redis-server :\d+, where redis-server/{pid} "
     r"spent \d+ ms running", "Look at what the client {peer} asked for"),
    ("table_lock", r"probably for a lock, behind postgres/{pid}, which spent \S+ s asleep",
     "why postgres/{pid} sleeps while others wait"),
    ("idle_in_transaction", r"behind postgres/{pid}, which spent \S+ s waiting for its client",
     "Look at the client {peer}: it sent nothing"),
    ("fork", r"They waited to be read while redis-server/{pid} spent \S+ m?s running inside clone",
     "why redis-server/{pid} forks"),
    ("python_regex", r"They waited for a lock \(futex \S+\) behind python3/", "kept python3/"),
    ("java_full_collection", r"^They waited for GC Thread#\d/\d+ \(a thread of java\), which "
     r"together with GC Thread#\d/\d+ spent (9\d\d ms|1\.\d+ s) running\.", "kept GC"),
])
def test_a_real_incident_is_told_in_a_sentence_with_advice(kutap, incident, reason, advice):
    culprit = json.loads((TRACES / f"{incident}.json").read_text())["culprit"]
    stall = kutap.json("explain", TRACES / f"{incident}.kutap")["stalls"][0]
    assert re.search(reason.format(**culprit), stall["reason"])
    assert advice.format(**culprit) in stall["advice"]


def test_advice_is_left_out_where_the_cause_is_not_known(kutap, mktrace):
    machine = event_loop()
    machine.ask(100 * MS, "cache", "a")
    machine.at(101 * MS, "cache", "syscall_enter ioctl 4", "switch idle blocked")
    machine.at(900 * MS, "cache", "wakeup cache 0 +irq", "switch cache", "syscall_exit ioctl 0")
    machine.write(901 * MS, "cache", "a")
    stall = kutap.json("explain", trace_of(mktrace, machine))["stalls"][0]
    assert "spent 799 ms blocked in ioctl()" in stall["reason"] and "advice" not in stall


@pytest.mark.slow
def test_threads_that_share_a_job_and_a_cpu_are_not_called_a_lack_of_cpus(read, tmp_path):  # noqa
    assert "saturated" in read("markdown", TRACES / "java_full_collection.kutap", "--top", "1")
    _, why, advice = lead_of(tmp_path / "folder")
    assert "They waited for GC Thread" in why and "the work that kept GC Thread" in advice


def test_a_quotas_advice_gives_its_use(kutap, mktrace):
    stall = kutap.json("explain", mktrace("""
        thread api 100 cgroup=7
        thread sidecar 200 cgroup=7
        name cgroup 7 /pod
        name quota 7 "20000 100000"
        0 0 run sidecar
        20ms 0 wakeup api
        20ms 0 throttle 0 7 1
        20ms 0 switch idle runnable
        100ms 0 unthrottle 0 7 1
        100ms 0 switch api
        end 101ms"""), "--tid", 100)["stalls"][0]
    assert "the quota of /pod, 20.0 ms in every 100 ms" in stall["reason"]
    assert re.match(r"Raise the CPU quota \(cpu.max\) of /pod, or move sidecar out of it: "
                    r".*sidecar used 100% of it", stall["advice"])


def test_the_first_screen_has_three_sentences_and_the_chart_marks_the_stall(read, mktrace,  # noqa
                                                                            tmp_path):
    read("markdown", trace_of(mktrace, busy_loop()))
    what, why, advice = lead_of(tmp_path / "folder")
    assert what == "2 requests to cache :6000 took up to 901 ms; the usual is 1.00 ms."
    assert why == ("Why: They waited to be read while cache/100 spent 900 ms running, "
                   "on a request from 10.0.0.9:50001.")
    assert advice.startswith("What to do: Look at what the client 10.0.0.9:50001 asked for")

    chart = Image.open(tmp_path / "folder/overview.png").convert("RGB")
    left, right = 2 * 246, chart.width - 2 * 20

    def where(colour):
        """Milliseconds and heights of that colour, above the CPUs' row."""
        plot = chart.crop((left, 70, right, 365))
        return [(1500 * (i % plot.width) / plot.width, i // plot.width)
                for i, pixel in enumerate(plot.getdata()) if pixel == colour]

    worst, dots, shade = where(ACCENT), where(BLUE), where(SHADE)
    assert all(abs(time - 200) < 15 for time, _ in worst) and worst
    assert min(shade)[0] < 205 and 1090 < max(shade)[0] < 1115
    fast, slow = ([y for time, y in dots if (time > 50) == late] for late in (False, True))
    assert min(fast) > max(slow) + 150


def test_a_healthy_server_says_so(read, tmp_path):  # noqa: F811
    text = read("markdown", TRACES / "healthy_postgres.kutap")
    what, requests, *_ = lead_of(tmp_path / "folder")
    assert what.startswith("Healthy: no request stalled") and "which usually took" in requests
    assert "What to do" not in text and "Stall 1" not in text


@pytest.mark.slow
def test_no_all_clear_is_given_while_events_are_missing(read, mktrace, tmp_path):  # noqa: F811
    machine = event_loop()
    machine.at(200 * MS, "cache", "gap")
    machine.at(900 * MS, "cache", "lost syscall 1234", "run cache")
    assert "Healthy" not in read("markdown", trace_of(mktrace, machine))
    assert lead_of(tmp_path / "folder")[0].startswith("Part of the recording is missing")


@pytest.mark.parametrize("form", [FORMATS[2], *(pytest.param(form, marks=pytest.mark.slow)
                                                for form in FORMATS[:2])])
def test_paths_symbols_and_pods_stay_text(read, mktrace, tmp_path, form):  # noqa: F811
    path, function, pod = f"/x/{HOSTILE}/[a](b)", "f<b>*g*", "<img>|`p`"
    text = read(form, trace_of(mktrace, slow_disk("<i>db", path, function, pod)))
    for words in ("<i>db :5432", f"on {path}", f"{function} < main", f"shop/{pod}/db",
                  "10.0.0.9:5000"):
        assert words in text
    if form == "html":
        assert not {"b", "i", "script"} & Page(tmp_path / "report.html").tags
    if form == "markdown":
        source = (tmp_path / "folder/report.md").read_text()
        unescaped = re.sub(r"\\.|^>|^    kutap .*", "", source, flags=re.M)
        assert not re.search(r"[<>&`]|\*g|\[a|\|`", unescaped)


MEASURE = r"""(() => {
    const width = document.documentElement.clientWidth, faults = [];
    const lines = range => new Set([...range.getClientRects()].map(box => box.bottom)).size;
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode();) {
        for (const word of node.data.matchAll(/\S+/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const box = range.getBoundingClientRect();
            const cell = node.parentElement.closest("td, th")?.getBoundingClientRect();
            if (word[0].length < 25 && lines(range) > 1) faults.push(`broken: ${word[0]}`);
            if (box.left < (cell?.left ?? 0) - 1 || box.right > (cell?.right ?? width) + 1)
                faults.push(`outside: ${word[0]}`);
        }
    }
    return {
        faults, width, scrollWidth: document.documentElement.scrollWidth,
        names: [...document.querySelectorAll("td:first-child")].map(cell => cell.offsetWidth),
        // A picture is drawn at twice its size.
        scales: [...document.images].map(image => 2 * image.width / image.naturalWidth),
        groups: [...document.querySelectorAll("figure")].map(
            figure => Boolean(figure.closest(".together")?.querySelector("h2, h3"))),
    };
})()"""


@pytest.fixture(scope="module")
def wide_words(kutap, mktrace, tmp_path_factory):
    """A trace with long names, and its report as a page."""
    trace, page = trace_of(mktrace, slow_disk()), tmp_path_factory.mktemp("page") / "report.html"
    kutap("report", trace, "-o", page)
    return trace, page


# A4 is 680 pixels wide within its margins.
@pytest.mark.parametrize("width, medium, least_scale",
                         [(390, "screen", 0.85), (680, "print", 0.75)])
def test_the_page_is_readable_on_a_phone_and_on_a4(browser, wide_words, width, medium, least_scale):
    tab = Tab(browser, width, 800)
    tab.call("Emulation.setScrollbarsHidden", hidden=True)
    tab.call("Emulation.setEmulatedMedia", media=medium)
    tab.open(wide_words[1])
    page = tab.evaluate(MEASURE)
    tab.close()
    assert not page["faults"] and not tab.problems and page["scrollWidth"] <= width
    assert len(page["names"]) > 10 and min(page["names"]) >= 250
    assert len(page["scales"]) == 3 and min(page["scales"]) >= least_scale
    assert all(page["groups"])


def pages_of(path):
    return subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True).split("\f")


@pytest.mark.slow
def test_a_browser_prints_each_heading_with_its_picture(browser, wide_words, tmp_path):
    tab = Tab(browser, 1280, 720)
    tab.open(wide_words[1])
    printed = tab.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"]
    tab.close()
    (tmp_path / "r.pdf").write_bytes(base64.b64decode(printed))
    listing = subprocess.check_output(["pdfimages", "-list", tmp_path / "r.pdf"], text=True)
    pictures = [int(line.split()[0]) for line in listing.splitlines()[2:] if " image " in line]
    pages = pages_of(tmp_path / "r.pdf")
    assert pictures == [next(i + 1 for i, page in enumerate(pages) if heading in page)
                        for heading in ("How long requests took", "Stall 1:", "Where the time")]


def test_the_pdf_keeps_its_margins_and_cuts_no_word(kutap, wide_words, tmp_path):
    kutap("report", wide_words[0], "-o", tmp_path / "r.pdf")
    boxes = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "r.pdf", "-"], text=True)
    words = [(*map(float, word[:4]), word[4]) for word in re.findall(
        r'xMin="(\S+)" yMin="(\S+)" xMax="(\S+)" yMax="(\S+)">(.*?)<', boxes)]
    assert all(30 < left and right < 565 and 7 < bottom - top
               for left, top, right, bottom, _ in words)
    threads = [word for *_, word in words if re.search("postgres/|/226", word)]
    assert threads and all("postgres/2261234" in word for word in threads)
    raw = subprocess.check_output(["pdftotext", "-raw", tmp_path / "r.pdf", "-"], text=True)
    # On the first screen, in the verdict, in the picture and in the table.
    assert "".join(raw.split()).count(LONG_PATH) >= 4
    page, = (page for page in pages_of(tmp_path / "r.pdf") if "Stall 1:" in page)
    assert "This request: 1.00 s" in page
