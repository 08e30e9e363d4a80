# SPDX-License-Identifier: MIT
"""Pictures of traces with known content: where things are, in which colour, and what is said."""

import itertools
import math
import os
import re
import resource
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree
from collections import namedtuple

import pytest
from PIL import Image, ImageChops, ImageFont

Text = namedtuple("Text", "words x left right middle size")
HOSTILE = "</script><b>'\"&"
LEFT, RIGHT_MARGIN = 200, 128

# api reads from disk while batch takes its CPU, and then has to wait for that CPU.
STORY = """
thread api 100
thread batch 200
0     0 run api
100us 0 syscall_enter read 3
200us 0 switch batch io
700us 0 switch api runnable
800us 0 syscall_exit read 4096
850us 0 fault_enter +user
900us 0 fault_exit
0     1 run idle
400us 1 irq_enter 24 nvme0q1
450us 1 wakeup api 0
500us 1 irq_exit 24 nvme0q1
end 1ms
"""


class Picture:
    """The same picture as SVG, to find its text, and as PNG, for its pixels."""

    def __init__(self, stem):
        self.image = Image.open(f"{stem}.png").convert("RGB")
        self.svg = ElementTree.parse(f"{stem}.svg")
        self.right = self.image.width - RIGHT_MARGIN
        self.texts = [self.measure(node) for node in self.svg.iterfind(".//{*}text")]
        self.words = [text.words for text in self.texts]

    @staticmethod
    def measure(node):
        face = "DejaVuSans-Bold.ttf" if node.get("font-weight") else "DejaVuSans.ttf"
        size, x = int(node.get("font-size")), int(node.get("x"))
        width = ImageFont.truetype(face, size * 20).getlength(node.text) / 20
        left = x - width * {None: 0, "middle": 0.5, "end": 1}[node.get("text-anchor")]
        return Text(node.text, x, left, left + width, int(node.get("y")) - 4, size)

    def says(self, pattern):
        return [text for text in self.texts if re.search(pattern, text.words)]

    def row(self, name, index=0):
        return [t.middle for t in self.texts if t.words == name and t.right < LEFT][index]

    def in_row(self, name):
        return [t.words for t in self.texts if abs(t.middle - self.row(name)) < 8 and t.x >= LEFT]

    def x(self, share):
        return round(LEFT + share * (self.right - LEFT))

    def at(self, name, share, index=0):
        """A row's colour, that far through the window, below any label."""
        return self.image.getpixel((self.x(share), self.row(name, index) + 9))

    def key(self, meaning):
        """The colour that the legend gives."""
        text = next(text for text in self.texts if text.words == meaning)
        return self.image.getpixel((text.x - 12, text.middle))

    def colours(self, name, start, end, index=0):
        y = self.row(name, index) + 9
        return {self.image.getpixel((x, y)) for x in range(self.x(start), self.x(end))}


@pytest.fixture
def draw(kutap, tmp_path):
    serials = itertools.count()

    def draw(*args):
        stem = tmp_path / str(next(serials))
        for extension in ("png", "svg"):
            kutap("render", *args, "-o", f"{stem}.{extension}")
        return Picture(stem)

    return draw


@pytest.fixture(scope="module")
def story(mktrace):
    return mktrace(STORY)


def assert_text_is_tidy(picture):
    for text in picture.texts:
        assert 0 <= text.left and text.right <= picture.image.width, text
        assert text.size / 2 < text.middle < picture.image.height - text.size / 2, text
    for a, b in itertools.combinations(picture.texts, 2):
        if abs(a.middle - b.middle) < (a.size + b.size) / 2:
            assert a.right <= b.left or b.right <= a.left, (a, b)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_each_kind_of_time_has_its_place_and_its_colour_in_the_legend(draw, story, theme):
    picture = draw(story, "--theme", theme)
    expected = [("CPU 0", 0.05, "user code"), ("CPU 0", 0.15, "system call"),
                ("CPU 0", 0.87, "page fault"), ("CPU 1", 0.2, "idle"),
                ("CPU 1", 0.42, "interrupt"), ("api", 0.3, "disk"), ("api", 0.6, "a CPU")]
    for row, share, meaning in expected:
        assert picture.at(row, share) == picture.key(meaning), meaning
    assert len({picture.key(meaning) for _, _, meaning in expected}) == len(expected)
    assert (sum(picture.image.getpixel((0, 0))) < 100) == (theme == "dark")
    assert not {"soft interrupt", "events lost", "network"} & set(picture.words)


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
COLOUR_BLINDNESS = {
    "protanopia": [(0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)],
    "deuteranopia": [(0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)],
    "tritanopia": [(1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)],
}


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_main_colours_differ_for_colour_blind_readers(draw, mktrace, theme):
    picture = draw(mktrace(events=20000, cpus=2, threads=6), "--theme", theme)
    meanings = ["user code", "system call", "page fault", "interrupt", "soft interrupt", "idle",
                "a CPU"]
    for kind, matrix in COLOUR_BLINDNESS.items():
        seen = {meaning: [255 * max(0, sum(weight * (value / 255) ** 2.2 for weight, value
                                           in zip(row, picture.key(meaning)))) ** (1 / 2.2)
                          for row in matrix] for meaning in meanings}
        for a, b in itertools.combinations(meanings, 2):
            assert math.dist(seen[a], seen[b]) > 50, (kind, a, b)


def test_edges_and_ticks_are_true_to_the_pixel(draw, story):
    picture = draw(story)
    y, call = picture.row("CPU 0") + 9, picture.key("system call")
    columns = [x for x in range(LEFT, picture.x(0.5)) if picture.image.getpixel((x, y)) == call]
    assert columns == list(range(picture.x(0.1), picture.x(0.2)))
    assert [tick.x for tick in picture.says(r"^300 µs$") if tick.size == 11] == [picture.x(0.3)] * 2


def test_header_labels_and_summaries(draw, story):
    picture = draw(story)
    assert picture.says("on testhost") and picture.says(r"Linux 6\.12\.0-test · 2 CPUs · 20\d\d-")
    assert "read(3) · 100 µs" in picture.in_row("CPU 0")
    assert "read(…) = 4096" in picture.in_row("CPU 0")
    assert "read(3) = 4096" in picture.in_row("api")
    assert "10% busy" in picture.in_row("CPU 1")
    assert {"waiting for disk in read · 250 µs", "waiting for a CPU · 250 µs",
            "ran 500 µs"} <= set(picture.in_row("api"))
    assert draw(story, "--title", "Slow read").words[0] == "Slow read"


def test_it_zooms_to_nanoseconds(draw, mktrace):
    trace = mktrace("""thread api 100
        0 0 run api
        1500000010ns 0 syscall_enter read 3
        +10ns 0 syscall_exit read 4096
        end 2s""")
    picture = draw(trace, "--from", "1.5s", "--to", "1500000040ns")
    assert "read(3) = 4096 · 10 ns" in picture.in_row("CPU 0")
    assert picture.colours("CPU 0", 0.25, 0.5) == {picture.key("system call")}
    assert picture.says(r"^After 1\.50* s$") and picture.says(r"^\+10 ns$")[0].x == picture.x(0.25)


def test_a_five_percent_interrupt_load_is_an_even_band_of_that_height(draw, mktrace):
    ticks = "".join(f"{i * 1000}ns 0 irq_enter 24 eth0\n+50ns 0 irq_exit 24 eth0\n"
                    for i in range(30000))
    picture = draw(mktrace(f"thread api 100\n0 0 run api\n{ticks}end 30ms"))
    user, irq = picture.key("user code")[0], picture.key("interrupt")[0]
    rows = range(picture.row("CPU 0") - 14, picture.row("CPU 0") + 14)
    for x in range(LEFT, picture.right):
        share = sum(picture.image.getpixel((x, y))[0] - user for y in rows) / (irq - user) / 28
        assert share == pytest.approx(0.05, abs=0.008), x


def test_lost_and_unrecorded_time_are_hatched_and_never_idle(draw, mktrace):
    picture = draw(mktrace("""thread api 100
        0 0 run api
        200us 0 gap
        600us 0 lost syscall 1234
        600us 0 run api
        500us 1 run idle
        end 1ms"""))
    lost, unrecorded = picture.colours("CPU 0", 0.21, 0.59), picture.colours("CPU 1", 0.01, 0.49)
    assert len(lost) > 1 and len(unrecorded) > 1 and not lost & unrecorded
    assert any(red > green + 80 for red, green, _ in lost)
    assert picture.colours("CPU 1", 0.51, 0.99) == {picture.key("idle")}
    assert picture.says("^1,234 events lost") and picture.says("lost over 400 µs")


def test_a_loss_far_thinner_than_a_pixel_still_shows(draw, mktrace):
    picture = draw(mktrace("0 0 run idle\n1s 0 gap\n+1us 0 lost irq 2\n+0 0 run idle\nend 2s"))
    red, green, _ = picture.image.getpixel((picture.x(0.5) + 1, picture.row("CPU 0") - 14))
    assert red > green + 100


def test_a_file_that_is_cut_short_says_so(draw, mktrace, tmp_path):
    whole = mktrace(events=200000).read_bytes()
    (tmp_path / "cut").write_bytes(whole[:len(whole) * 3 // 4])
    assert draw(tmp_path / "cut").says("cut short")


def test_threads_outside_the_selection_are_grey_not_idle(draw, story):
    picture = draw(story, "--comm", "api")
    assert picture.at("CPU 0", 0.3) == picture.key("other work") != picture.key("idle")
    assert picture.at("CPU 0", 0.05) == picture.key("user code")
    assert picture.says("^100$") and not picture.says("^200$")


def test_focus_orders_the_rows_and_keeps_the_cpus_whole(draw, story):
    picture = draw(story, "--focus", "200,100")
    assert picture.row("batch") < picture.row("api")
    picture = draw(story, "--focus", "100")
    assert picture.at("CPU 0", 0.3) == picture.key("user code") and not picture.says("^200$")


def test_highlight_greys_the_rest_and_counts_what_matches(draw, story):
    picture = draw(story, "--highlight", "^(read|write)$")
    assert picture.at("CPU 0", 0.15) == picture.key("system call")
    assert picture.at("CPU 0", 0.05) == picture.key("other work")
    assert picture.says("matches 200 µs of CPU time, in 2 spans")


def test_shade_marks_its_stretch(draw, story):
    picture = draw(story, "--shade", "600us,800us")
    between_rows = picture.row("CPU 1") + 17
    tinted = [x for x in range(LEFT, picture.right)
              if picture.image.getpixel((x, between_rows))[1] < min(
                  picture.image.getpixel((x, between_rows))[::2])]
    assert (tinted[0], tinted[-1]) == pytest.approx((picture.x(0.6), picture.x(0.8)), abs=1)
    assert picture.at("CPU 1", 0.65) == picture.key("idle")
    label = picture.says("^200 µs$")[-1]
    assert (label.left + label.right) / 2 == pytest.approx(picture.x(0.7), abs=2)


def test_a_wakeup_is_an_arrow_from_the_waker_to_where_the_thread_runs(draw, story):
    shown, hidden = draw(story), draw(story, "--hide", "wakeups")
    assert shown.says("^wakeup") and not hidden.says("^wakeup")
    arrow = ImageChops.difference(*(
        picture.image.crop((0, picture.row("CPU 0"), picture.right, picture.row("CPU 1")))
        for picture in (shown, hidden))).getbbox()
    assert arrow[0] == pytest.approx(shown.x(0.45), abs=3)
    assert arrow[2] == pytest.approx(shown.x(0.7), abs=3)


def test_the_busiest_threads_get_rows_by_process_and_the_rest_are_counted(draw, mktrace):
    script = "".join(f"thread t{i} {100 + i} pid={100 + i % 2} process=p{i % 2}\n"
                     for i in range(20)) + "0 0 run idle\n"
    script += "".join(f"+{i}us 0 switch t{i} sleeping\n" for i in range(20))
    trace = mktrace(script + "+20us 0 switch idle sleeping\nend 1ms")
    picture = draw(trace)
    names = [t.words for t in picture.says(r"^(t\d+|p\d, .*)$") if t.x < LEFT]
    assert names == ["p1, process 101", *(f"t{i}" for i in range(19, 8, -2)),
                     "p0, process 100", *(f"t{i}" for i in range(18, 7, -2))]
    assert picture.says("12 shown, 8 left out")
    assert draw(trace, "--rows", "3").says("3 shown, 17 left out")


def test_a_thread_keeps_its_colour(draw, story):
    def line_above_cpu(picture, share):
        return picture.image.getpixel((picture.x(share), picture.row("CPU 0") - 17))

    whole, part = draw(story), draw(story, "--from", "300us", "--to", "400us")
    assert line_above_cpu(whole, 0.3) == line_above_cpu(part, 0.5) != line_above_cpu(whole, 0.05)
    assert line_above_cpu(whole, 0.3) == whole.image.getpixel((21, whole.row("batch")))


def test_no_thread_is_named_for_time_that_many_shared(draw, mktrace):
    script = "".join(f"thread t{i} {100 + i}\n" for i in range(10)) + "0 0 run t9\n"
    script += "".join(f"{i}us 0 switch t{i % 10} runnable\n" for i in range(20000))
    picture = draw(mktrace(script + "20ms 0 switch t3 runnable\nend 40ms"), "--hide", "threads")
    assert [text.x for text in picture.says("^many threads$")] == [LEFT]
    assert [(text.words, text.x) for text in picture.says(r"^t\d$")] == [("t3", picture.x(0.5))]


def test_a_parked_thread_is_not_said_to_wait_for_a_lock(draw, mktrace):
    """Both sleep on futexes that the holder wakes, but only the victim passes its lock on."""
    picture = draw(mktrace("""
        thread victim 1
        thread parked 2
        thread holder 3
        0 2 run holder
        0 0 run victim
        1ms 0 syscall_enter futex 0x1000
        +1us 0 futex 0x1000 0
        +1us 0 switch idle sleeping
        0 1 run parked
        1ms 1 syscall_enter futex 0x2000
        +1us 1 futex 0x2000 9
        +1us 1 switch idle sleeping
        90ms 2 syscall_enter futex
        +1us 2 wakeup victim
        +1us 2 wakeup parked
        +1us 2 syscall_exit futex 1
        +1us 0 switch victim
        +1us 0 syscall_exit futex 0
        +1us 1 switch parked
        +1us 1 syscall_exit futex 0
        91ms 0 syscall_enter futex 0x1000
        +1us 0 syscall_exit futex 0
        end 100ms"""))
    assert picture.in_row("victim")[1].startswith("waiting for a lock in futex")
    assert picture.in_row("parked")[1].startswith("asleep in futex")
    assert picture.at("victim", 0.5) == picture.key("a lock") != picture.at("parked", 0.5)


def test_only_the_cgroup_with_the_quota_is_shown_as_throttled(draw, mktrace):
    picture = draw(mktrace("""
        thread api 100 cgroup=8
        name cgroup 7 /pod
        name cgroup 8 /pod/app
        name cgroup 9 /pod2
        0 0 run api
        1ms 0 throttle 0 7 1
        1ms 0 throttle 0 8 2
        2ms 0 throttle 0 9 3
        8ms 0 unthrottle 0 7 1
        8ms 0 unthrottle 0 8 2
        9ms 0 unthrottle 0 9 3
        end 10ms"""))
    assert [text.words for text in picture.says("^/pod")] == ["/pod", "/pod2"]


def test_requests_marks_locks_and_queues_have_rows(draw, mktrace):
    picture = draw(mktrace("""thread api 100
        thread worker 101
        0 0 run api
        0 1 run worker
        100us 0 mark parse 7
        100us 0 rpc begin 42 GetUser
        200us 0 queue in 9 inbox
        300us 1 mark /parse 7
        400us 1 queue out 9 inbox
        500us 0 rpc end 42 GetUser
        500us 1 lock acquired 5 table
        600us 0 lock contended 5 table
        800us 1 lock released 5 table
        800us 0 lock acquired 5 table
        900us 0 number depth 17
        end 1ms"""))
    assert "#7 · 200 µs" in picture.in_row("parse") and "#9 · 200 µs" in picture.in_row("inbox")
    assert picture.colours("parse", 0.105, 0.295) == {picture.at("inbox", 0.3)}
    assert picture.at("parse", 0.09) == picture.at("parse", 0.31) != picture.at("parse", 0.2)
    assert "took 400 µs" in picture.in_row("GetUser #42")
    assert picture.says("worker holds it · 300 µs") and picture.says("api waits · 200 µs")
    assert picture.says("^depth = 17$")[0].x == pytest.approx(picture.x(0.9) + 7, abs=1)


def test_frequency_is_a_track_with_peak_and_final_even_if_set_before_the_window(draw, mktrace):
    trace = mktrace("""0 0 run idle
        0 0 frequency 0 800000
        400us 0 frequency 0 3200000
        600us 0 frequency 0 1600000
        end 1ms""")
    picture = draw(trace)
    assert picture.says(r"^peak 3\.2 GHz$") and picture.says(r"^final 1\.6 GHz$")
    ground, bottom = picture.key("idle"), picture.row("CPU 0", 1) + 14
    heights = [sum(picture.image.getpixel((picture.x(share), bottom - y)) != ground
                   for y in range(1, 29)) for share in (0.1, 0.42, 0.95)]
    assert heights == [2 + 6, 2 + 12 * 2, 2 + 12]
    assert draw(trace, "--from", "700us").says(r"^peak 1\.6 GHz$")


def test_rare_layers_appear_on_request(draw, mktrace):
    trace = mktrace("""thread api 100
        0 0 run idle
        100us 0 idle_enter 3
        400us 0 idle_exit
        500us 0 switch api
        600us 0 sample 0x4010 +user
        700us 0 packet in 77
        800us 0 counts 1500 0
        800us 0 syscall_enter read 3
        end 1ms""")
    plain, full = draw(trace), draw(trace, "--show", "idle-states,samples,ipc")
    assert full.says("^0x4010$") and plain.says("^packet in$")
    assert not plain.says("Idle states|0x4010|Instructions")
    assert full.says("^state 3 · 300 µs$") and full.says(r"^peak 1\.50$")


def test_512_cpus_are_a_heat_map(draw, mktrace):
    script = "thread hog 100\n" + "".join(f"0 {cpu} run idle\n" for cpu in range(512))
    picture = draw(mktrace(script + "500us 256 switch hog\nend 1ms"))
    assert picture.image.height < 1500 and picture.row("All CPUs") < picture.row("CPU 0")
    y = picture.row("CPU 256")
    busy = [row for row in range(picture.row("CPU 0") - 1, picture.row("CPU 496") + 30)
            if picture.image.getpixel((picture.x(0.75), row)) == picture.key("user code")]
    assert busy == [y - 1, y]
    assert picture.image.getpixel((picture.x(0.25), y)) == picture.key("idle")
    assert_text_is_tidy(picture)


def test_a_minor_interrupt_load_tints_its_line_of_the_heat_map(draw, mktrace):
    script = "".join(f"thread t{cpu} {100 + cpu}\n0 {cpu} run t{cpu}\n" for cpu in range(64))
    script += "".join(f"{i * 400}ns 8 irq_enter 24 eth0\n+100ns 8 irq_exit 24 eth0\n"
                      for i in range(10000))
    picture = draw(mktrace(script + "end 4ms"))
    mix = [0.75 * user + 0.25 * irq
           for user, irq in zip(picture.key("user code"), picture.key("interrupt"))]
    for x in range(LEFT, picture.right):
        assert picture.image.getpixel((x, picture.row("CPU 8") + 2)) == pytest.approx(mix, abs=2)


def test_a_snapshot_points_out_its_stall(draw, mktrace):
    picture = draw(mktrace('fact firing_rule cpu_wait>200us\nfact firing_thread api\n'
                           'fact firing "450000 250000 100 100 0 0"\n' + STORY))
    label = picture.says("^api set off cpu_wait>200us · 250 µs$")[0]
    assert (label.left + label.right) / 2 == pytest.approx(picture.x(0.575), abs=2)


def test_two_files_share_a_wall_clock_that_an_offset_corrects(draw, mktrace, story):
    later = mktrace("header later=1ms\n" + STORY)
    picture = draw(story, later)
    call = picture.key("system call")
    assert picture.at("CPU 0", 0.075) == picture.at("CPU 0", 0.575, index=1) == call
    assert len(picture.colours("CPU 0", 0.51, 0.99)) > 1 and picture.says("^not recorded$")
    assert picture.says(r"^After \d\d:\d\d:\d\d")
    picture = draw(story, later, "--offset", "-1ms")
    assert picture.at("CPU 0", 0.15) == picture.at("CPU 0", 0.15, index=1) == call
    assert picture.says("clock moved back by 1.00 ms") and not picture.says("^not recorded$")


@pytest.mark.parametrize("options", [[], ["--width", "640"], ["--from", "40us", "--to", "90us"],
                                     ["--title", "long " * 100, "--shade", "1us,2us"]])
def test_text_never_overlaps_or_leaves_the_page(draw, mktrace, options):
    assert_text_is_tidy(draw(mktrace(events=3000, cpus=6, threads=40, wild=True), *options))


def test_kutrace_sample(draw, samples):
    picture = draw(samples / "desktop-2025.trace")
    assert len([text for text in picture.says(r"^CPU \d$") if text.x < LEFT]) >= 6
    assert_text_is_tidy(picture)


def test_hostile_names_stay_text(draw, kutap, mktrace, tmp_path):
    quoted = HOSTILE.replace('"', '\\"')
    trace = mktrace(f'thread a 100 "name={quoted}"\nthread b 101 "name=\\x01\\xff\\xef\\xbf\\xbf"\n'
                    "0 0 run a\n0 1 run b\nend 1ms")
    picture = draw(trace, "--title", os.fsdecode(b"]]>\x02\xfe<!--"))
    assert HOSTILE in picture.words and "]]>\ufffd\ufffd<!--" in picture.words
    assert not list(picture.svg.iterfind(".//{*}script")) + list(picture.svg.iterfind(".//{*}b"))
    kutap("render", trace, "-o", tmp_path / "names.pdf")
    assert HOSTILE in subprocess.check_output(["pdftotext", tmp_path / "names.pdf", "-"], text=True)


@pytest.mark.parametrize("extension", ["svg", "pdf"])
@pytest.mark.parametrize("cpus", [2, 64])
def test_svg_and_pdf_look_like_the_png(kutap, mktrace, tmp_path, extension, cpus):
    trace = mktrace(events=5000, cpus=cpus)
    for name in ("a.png", f"b.{extension}"):
        kutap("render", trace, "-o", tmp_path / name)
    convert = {"svg": "rsvg-convert b.svg -o b.png",
               "pdf": "pdftoppm -png -r 96 -singlefile b.pdf b"}
    subprocess.run(convert[extension].split(), cwd=tmp_path, check=True)
    png, other = (Image.open(tmp_path / name).convert("RGB") for name in ("a.png", "b.png"))
    assert png.size == pytest.approx(other.size, abs=1)
    difference = ImageChops.difference(png.reduce(16), other.crop((0, 0, *png.size)).reduce(16))
    assert max(most for _, most in difference.getextrema()) < 48


def test_width_and_scale(kutap, story, tmp_path):
    def size(*options):
        kutap("render", story, "-o", tmp_path / "a.PNG", *options)
        return Image.open(tmp_path / "a.PNG").size

    width, height = size("--width", "900")
    assert width == 900 and size("--width", "900", "--scale", "2") == (1800, 2 * height)


def test_a_dense_svg_stays_under_2_mb_and_keeps_its_text(kutap, mktrace):
    trace = mktrace(events=600000, cpus=48, threads=200)
    svg = kutap("render", trace, "-o", "-", "--format", "svg", text=False).stdout
    assert len(svg) < 2_000_000
    assert "CPU 47" in [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.mark.parametrize("options, status, message", [
    (["-o", "out.gif"], 2, ".png, .svg, .pdf or .html"),
    (["--from", "500us", "--to", "500us"], 2, "window is empty"),
    (["--from", "5s"], 2, "end of the trace"),
    (["--width", "99999999"], 2, "16000"),
    (["--scale", "nan"], 2, "0.25 to 8"),
    (["--width", "16000", "--scale", "8"], 1, "too large"),
    (["--width", "16000", "--rows", "1000"], 1, "ask for fewer"),
    (["--highlight", "("], 1, "regular expression"),
    (["--show", "wakups"], 2, "wakeups"),
    (["--hide", "cpus,threads"], 1, "no row to draw"),
    (["--tid", "999"], 1, "no thread"),
    (["--focus", "999"], 1, "no thread"),
    (["--offset", "1ms"], 2, "after the first"),
    (["--shade", "2us,1us"], 2, "earlier time first"),
    (["-o", "/dev/full", "--format", "pdf"], 1, "No space left"),
])
def test_bad_input_is_explained_and_harmless(kutap, story, tmp_path, options, status, message):
    (tmp_path / "out.png").write_text("before")
    done = kutap("render", story, "-o", "out.png", *options, check=False, cwd=tmp_path)
    assert done.returncode == status and message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_without_fonts_only_the_viewer_is_written(kutap, story, tmp_path, monkeypatch):
    (tmp_path / "fonts.conf").write_text("<fontconfig><cachedir>/proc/none</cachedir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    for command, name in [("render", "a.png"), ("render", "a.svg"), ("report", "a.pdf")]:
        done = kutap(command, story, "-o", tmp_path / name, check=False)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "no font" in done.stderr
        assert not (tmp_path / name).exists()
    kutap("render", story, "-o", tmp_path / "a.html")


@pytest.mark.parametrize("command, name", [("render", "a.png"), ("report", "a.html"),
                                           ("report", "a.pdf")])
def test_too_little_address_space_is_a_message_not_a_crash(kutap, build_dir, story, tmp_path,
                                                           monkeypatch, command, name):
    # A cache of its own, because Fontconfig saves a partial one if it runs out of memory.
    (tmp_path / "fonts.conf").write_text(
        f"<fontconfig><dir>/usr/share/fonts</dir><cachedir>{tmp_path}</cachedir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    # A sanitizer's build fits no limit.
    plain = type(kutap)(build_dir.parent / "build/cli/kutap")
    for mib in range(20, 200, 8):
        done = plain(command, story, "-o", tmp_path / name, check=False,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mib << 20,) * 2))
        if not done.returncode:
            break
        assert done.returncode == 1 and "memory" in done.stderr, (mib, done.stderr)
        assert "package" not in done.stderr
    assert not done.returncode


def test_the_command_runs_without_cairo_and_names_the_missing_package(build_dir, kutap, story,
                                                                      tmp_path):
    assert "cairo" not in subprocess.check_output(["ldd", kutap.path], text=True)
    if "libkutap-render" in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip("libkutap-render is installed on this machine")
    (tmp_path / "cli").mkdir()
    (tmp_path / "lib").symlink_to(build_dir / "lib")
    alone = type(kutap)(shutil.copy(kutap.path, tmp_path / "cli"))
    done = alone("render", story, "-o", tmp_path / "a.png", check=False, env={
        key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"})
    assert done.returncode == 1 and "libkutap-render1" in done.stderr


def test_the_example_draws_onto_its_own_context(build_dir, draw, story, tmp_path):
    subprocess.run([build_dir / "render/draw_timeline", story, tmp_path / "f.png"], check=True)
    framed, plain = Image.open(tmp_path / "f.png").convert("RGB"), draw(story, "--width", "1200")
    assert framed.getpixel((0, 0)) == (51, 102, 153)
    inside = framed.crop((24, 24, framed.width - 24, framed.height - 24))
    assert inside.size == plain.image.size
    assert max(most for _, most in ImageChops.difference(inside, plain.image).getextrema()) < 8


def test_the_library_exports_what_its_header_and_version_script_name(build_dir, request):
    source = request.config.rootpath / "render"
    table = subprocess.check_output(["nm", "-D", "--defined-only",
                                     build_dir / "render/libkutap-render.so"], text=True)
    exported = set(re.findall(r" T (\w+)", table))
    script = (source / "libkutap-render.map").read_text()
    assert exported == set(re.findall(r"(kutap_\w+);", script))
    headers = "".join(path.read_text() for path in source.glob("include/kutap/*.h"))
    assert exported == set(re.findall(r"KUTAP_API [^(]*?(\w+)\(", headers))
