# SPDX-License-Identifier: MIT
"""Reports of traces with a known stall, in each format."""

import base64
import io
import os
import re
import shlex
import subprocess
from html.parser import HTMLParser

import pytest
from PIL import Image
from test_render import HOSTILE, LEFT, RIGHT_MARGIN

# api needs a lock that flush holds, while backup has flush's CPU.
INVERSION = """
thread api 4312 pid=4300 process=shop
thread flush 4301 pid=4300 process=shop
thread backup 812
0     0 run api
1ms   0 mark request 7
10ms  0 syscall_enter futex
+1us  0 futex 0x7f00001000 0
+2us  0 switch idle sleeping
53ms  0 switch api
+5us  0 syscall_exit futex 0
60ms  0 mark /request 7
61ms  0 mark request 8
63ms  0 mark /request 8
64ms  0 mark request 9
65ms  0 mark /request 9
0     1 run flush
11990us 1 wakeup backup
12ms  1 switch backup runnable
20ms  1 syscall_enter read 3
30ms  1 syscall_exit read 4096
50ms  1 syscall_enter nanosleep
+1us  1 switch flush sleeping
52900us 1 syscall_enter futex
+2us  1 wakeup api
+2us  1 syscall_exit futex 1
end 80ms
"""
VERDICT = "For 38.0 ms of it, flush/4301 was waiting for CPU 1 behind backup/812."
LEAD = ("api/4312 was held up for 43.0 ms. Why It waited for a lock (futex 0x7f00001000) behind "
        "flush/4301 (a thread of shop), which spent 38.0 ms waiting for CPU 1 behind backup/812. "
        "What to do Keep backup/812 off the CPUs that flush/4301 needs")
FORMATS = ["html", "pdf", "markdown"]
YELLOW, LILAC, BLUE = (0xf7, 0xe4, 0x63), (0xe1, 0xd8, 0xf5), (0x1f, 0x66, 0xb5)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words, self.images = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.words.append(" " * (tag != "span"))
        if tag == "img":
            self.images.append(base64.b64decode(dict(attributes)["src"].split(",")[1]))

    def handle_data(self, data):
        self.words.append(data)


@pytest.fixture
def read(kutap, tmp_path):
    """Makes a report, and gives its text with single spaces."""
    def read(form, *args):
        path = tmp_path / {"markdown": "folder"}.get(form, f"report.{form}")
        kutap("report", *args, "-o", path)
        if form == "html":
            text = "".join(Page(path).words)
        elif form == "pdf":
            text = subprocess.check_output(["pdftotext", "-layout", path, "-"], encoding="utf-8")
        else:
            text = re.sub(r"\\(.)|\|", r"\1", (path / "report.md").read_text())
        return " ".join(text.split())

    return read


def lead_of(folder):
    """The sentences of a Markdown report's first screen."""
    lines = re.findall(r"^> (?!\*\*Warning)(.*)$", (folder / "report.md").read_text(), re.M)
    return [re.sub(r"\\(.)|\*\*", r"\1", line) for line in lines]


@pytest.fixture(scope="module")
def inversion(mktrace):
    return mktrace(INVERSION)


@pytest.mark.parametrize("form", FORMATS)
def test_it_tells_the_whole_story_in_order(read, inversion, form):
    text = re.sub(r"(Why|What to do):", r"\1", re.sub(r"> |\*\*", "", read(form, inversion)))
    at = 0
    for words in ["What happened on testhost in 80.0 ms", LEAD, "Overview",
                  "busy for 73.1% of the time", "The worst stalls",
                  "1. api/4312 was held up for 43.0 ms", VERDICT,
                  "released by flush/4301 42.9 ms 99.8%",
                  "meanwhile, flush/4301 was waiting for CPU 1 behind backup/812 38.0 ms 88.4%",
                  "kutap render", "Where the time went", "user code 107 ms 66.9%",
                  "backup/812 38.0 ms 32.5%", "request 62.0 ms 3 2.00 ms 59.0 ms 59.0 ms",
                  "Losses and estimates", "20 events were recorded, and none was lost"]:
        assert words in text[at:], words
        at = text.index(words, at)


def colours_down(image, share):
    """The long runs of one colour in a column of the plot, from the top down."""
    x = 2 * LEFT + round(share * (image.width - 2 * (LEFT + RIGHT_MARGIN)))
    column = [image.getpixel((x, y)) for y in range(image.height)]
    runs = [colour for y, colour in enumerate(column)
            if column[y:y + 40] == [colour] * 40 and column[y - 1] != colour]
    return [colour for colour in runs if colour in (YELLOW, LILAC, BLUE)]


def test_a_stalls_picture_is_cropped_to_it_and_shows_victim_and_culprit(read, inversion, tmp_path):
    links = re.findall(r"!\[.*?\]\((.*?)\)", read("markdown", inversion))
    assert links == ["overview.png", "stall-1.png", "stall-2.png"]
    assert sorted(os.listdir(tmp_path / "folder")) == sorted([*links, "report.md"])
    image = Image.open(tmp_path / "folder/stall-1.png").convert("RGB")
    # backup on CPU 1; then api, flush and backup. In the whole trace, the stall ends at 0.66.
    assert colours_down(image, 0.79) == [BLUE, LILAC, YELLOW, BLUE]

    read("html", inversion)
    embedded = Page(tmp_path / "report.html").images[1]
    assert Image.open(io.BytesIO(embedded)).convert("RGB").tobytes() == image.tobytes()
    read("pdf", inversion)
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
    assert re.search(r"Held up.*?4312\sapi.*?What it waited for\s4301\sflush.*?"
                     r"Had the CPU\s812\sbackup", text, re.DOTALL)


def test_of_many_cpus_a_stalls_picture_has_those_involved(read, mktrace):
    others = "".join(f"0 {cpu} run idle\n" for cpu in range(2, 40))
    text = read("pdf", mktrace(INVERSION + others), "--top", "1")
    picture = text[text.index("The worst stalls"):text.index("What it was doing")]
    assert "CPU 39" in text and "CPU 1" in picture and "CPU 2" not in picture


def test_the_suggested_command_runs(read, kutap, inversion, tmp_path):
    (tmp_path / "it's odd.kutap").symlink_to(inversion)
    read("markdown", tmp_path / "it's odd.kutap")
    command = re.search(r"^    kutap (.*)$", (tmp_path / "folder/report.md").read_text(), re.M)
    kutap(*shlex.split(command[1]), cwd=tmp_path)
    assert '"pinned":[4312,4301,812]' in (tmp_path / "stall.html").read_text()


def test_options_choose_the_stalls(read, inversion):
    assert "2. flush" not in read("html", inversion, "--top", "1")
    assert "2. flush" not in read("html", inversion, "--min-delay", "40ms")
    assert "1. backup/812" in read("html", inversion, "--comm", "backup")
    marked = read("html", inversion, "--mark", "request", "--top", "1")
    assert "1. request 7 took 59.0 ms" in marked and "the median: request 8 took 2.00 ms" in marked
    quiet = read("html", inversion, "--from", "55ms")
    assert "Healthy: no thread stalled in these 25.0 ms" in quiet
    assert "The worst stalls" not in quiet and "Overview" in quiet


def test_cpus_that_were_saturated_for_a_while_are_the_headline(read, mktrace, tmp_path):
    """Eight workers take turns on two CPUs, for the middle half of the recording."""
    script = [f"thread w{i} {100 + i} name=worker" for i in range(8)]
    script += ["0 0 run idle", "0 1 run idle", "end 2s"]
    script += [f"500ms {i % 2} wakeup w{i}" for i in range(8)]
    for turn in range(100):
        state = "sleeping" if turn > 96 else "runnable"
        script += [f"{500 + 10 * turn}ms {cpu} switch w{2 * (turn % 4) + cpu} {state}"
                   for cpu in (0, 1)]
    script += [f"1500ms {cpu} switch idle sleeping" for cpu in (0, 1)]
    text = read("markdown", mktrace("\n".join(script)), "--top", "1")
    what, _, advice = lead_of(tmp_path / "folder")
    assert what == "The CPUs were the limit: both CPUs were saturated for 1.00 s of these 2.00 s."
    assert "Add CPUs" in advice and "worker used 100.0%" in advice
    assert "busy for 50.0% of the time, and saturated for 1.00 s" in text


def test_one_thing_has_one_name_and_one_figure(read, mktrace):
    """The hog is renamed after the stall, and interrupted. A fault sleeps."""
    text = read("pdf", mktrace("""
        thread api 100
        thread hog 231 name=runuser
        0 0 run api
        1ms 0 switch hog runnable
        10ms 0 irq_enter 24 eth0
        17ms 0 irq_exit 24 eth0
        61ms 0 switch api runnable
        62ms 0 fault_enter +user
        63ms 0 switch hog io
        64ms 0 rename hog psql
        67ms 0 wakeup api
        67ms 0 switch api sleeping
        68ms 0 fault_exit +major
        end 70ms"""), "--top", "1")
    assert "runuser/231 is the same thread as psql/231" in text
    assert "ran 57.0 ms" in text and "psql/231 57.0 ms" in text
    assert "page fault 2.00 ms" in text and "major 2.00 ms 1 6.00 ms" in text


@pytest.mark.parametrize("form", FORMATS)
def test_names_stay_text(read, mktrace, tmp_path, form):
    quoted = HOSTILE.replace('"', '\\"')
    script = INVERSION.replace("thread backup 812", f'thread backup 812 name="{quoted}"')
    script = script.replace("thread flush 4301", 'thread flush 4301 name="a|*b*_[c](d)`"')
    script += f'fact host "{quoted}"\nfact kernel "http://www.example.org"\n'
    text = read(form, mktrace(script))
    assert f"behind {HOSTILE}/812" in text and f"happened on {HOSTILE}" in text
    assert "a|*b*_[c](d)`/4301 was waiting" in text
    if form == "html":
        assert not {"b", "script"} & Page(tmp_path / "report.html").tags
    if form == "markdown":
        unescaped = re.sub(r"(?m)\\.|^>", "", (tmp_path / "folder/report.md").read_text())
        assert not re.search(r"[<>&`]|\*b|\[c|a\||://|www\.", unescaped)


def test_losses_and_estimates_are_stated(read, mktrace, tmp_path):
    trace = mktrace("thread api 100\n0 0 run api\n100us 0 fault_enter\n"
                    "150us 0 fault_exit +estimated\n400us 0 gap\n600us 0 lost syscall 1234\n"
                    "600us 0 run api\n300us 1 run idle\nfact missing_hooks futex\nend 1ms")
    text = read("html", trace)
    for words in ["Some of the recording is missing", "1,234 were lost", "not known for 200 µs",
                  "300 µs of CPU time was not recorded", "50.0 µs of CPU time is estimated",
                  "their events are missing: futex"]:
        assert words in text
    (tmp_path / "cut.kutap").write_bytes(mktrace(events=50000, cpus=2).read_bytes()[:-9000])
    assert "About the file:" in read("html", tmp_path / "cut.kutap")


@pytest.mark.slow
def test_a_long_pdf_keeps_within_its_pages(kutap, mktrace, tmp_path):
    trace = mktrace(events=60000, cpus=24, threads=90, wild=True)
    kutap("report", trace, "--min-delay", "1us", "--top", "3", "-o", tmp_path / "r.pdf")
    boxes = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "r.pdf", "-"], text=True)
    corners = re.findall(r'xMax="([\d.]+)" yMax="([\d.]+)"', boxes)
    assert boxes.count("<page") >= 3 and len(corners) > 500
    assert all(float(x) < 570 and float(y) < 825 for x, y in corners)


@pytest.mark.slow
def test_the_kutrace_sample_gets_a_report(read, samples):
    assert "gnome-shell" in read("markdown", samples / "desktop-2025.trace", "--top", "1")


@pytest.mark.parametrize("options, status, complaint", [
    ([], 2, "missing the report's name"),
    (["-o", "r.docx"], 2, "end it in .html or .pdf, or in /"),
    (["-o", "-", "--format", "markdown"], 2, "needs a folder"),
    (["-o", "r.html", "--top", "0"], 2, "--top"),
    (["-o", "r.html", "--from", "2s"], 2, "--from"),
    (["-o", "r.html", "--mark", "nothing"], 1, "nothing"),
    (["-o", "folder", "--comm", "nobody"], 1, "thread"),
    (["-o", "no/such/folder/"], 1, "cannot make the folder"),
    (["-o", "/dev/full", "--format", "html"], 1, "No space left"),
    (["-o", "/dev/full", "--format", "pdf"], 1, "No space left"),
])
def test_bad_input_is_explained(kutap, inversion, tmp_path, options, status, complaint):
    (tmp_path / "r.html").write_text("older")
    done = kutap("report", inversion, *options, cwd=tmp_path, check=False)
    assert done.returncode == status and complaint in done.stderr
    assert os.listdir(tmp_path) == ["r.html"] and (tmp_path / "r.html").read_text() == "older"
