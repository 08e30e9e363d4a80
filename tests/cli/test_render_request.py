# SPDX-License-Identifier: MIT
"""A request's picture: its rows, its labels, and the mark on its cause."""

import json
import random
import shlex

import pytest
from test_explain_requests import busy_loop
from test_render import HOSTILE, assert_text_is_tidy, draw  # noqa: F401
from test_report_requests import ACCENT, LONG_PATH, TRACES, slow_disk, trace_of

LEFT, MARGIN = 230, 20


def worst_request(kutap, trace):
    return kutap.json("explain", trace)["stalls"][0]["request"]["id"]


def colour_at(picture, name, share):
    """Below the label of the first row with that name."""
    middle = next(text.middle for text in picture.texts if text.words == name)
    x = LEFT + share * (picture.image.width - MARGIN - LEFT)
    return picture.image.getpixel((round(x), middle + 10))


def test_it_follows_a_chain_to_the_culprit_above_a_usual_request(kutap, draw):  # noqa: F811
    trace = TRACES / "chain_lua_loop.kutap"
    truth = json.loads(trace.with_suffix(".json").read_text())
    culprit, ports = f"redis-server/{truth['culprit']['pid']}", truth["ports"]
    picture = draw(trace, "--request", worst_request(kutap, trace))
    assert_text_is_tidy(picture)
    at = 0
    for words in ["A request to nginx", "This request:", f"nginx :{ports['nginx']}",
                  "waiting for a reply from node", f"node :{ports['node']}",
                  "waiting for a reply from redis-server", f"redis-server :{ports['redis']}",
                  "unread in a socket of redis-server", culprit,
                  f"running, on a request from {truth['culprit']['peer']}", f"Culprit: {culprit}",
                  "A usual request:", "Magnified", f"nginx :{ports['nginx']}", "the cause"]:
        at = next(i for i in range(at, len(picture.words)) if picture.words[i].startswith(words))


def test_bars_lie_where_their_time_did(kutap, mktrace, draw):  # noqa: F811
    trace = trace_of(mktrace, slow_disk())
    # It arrived at 200 ms, lay unread until 1103 ms, and was answered at 1104 ms.
    last = kutap.json_lines("requests", trace)[-1]
    picture = draw(trace, "--request", last["id"], "--width", 640)
    assert_text_is_tidy(picture)
    assert picture.image.width == 640 and picture.says("^This request: 904 ms")
    assert picture.says("^unread.* 903 ms$") and picture.says("^Call stack: flush_log < main$")
    assert LONG_PATH in "".join(picture.words) and picture.says("in shop/db-0/db")
    assert colour_at(picture, "postgres :5432", 0.9) == picture.key("not yet read")
    rows = [text.middle for text in picture.texts if text.words == "postgres/2261234"]
    assert picture.image.getpixel((600, rows[-1] + 10)) == picture.key("the cause") == ACCENT


def test_a_victims_stack_is_not_shown_as_the_culprits(kutap, mktrace, draw):  # noqa: F811
    trace = trace_of(mktrace, slow_disk(backup=True))
    picture = draw(trace, "--request", worst_request(kutap, trace))
    assert picture.says("^Culprit: backup/300$")
    assert picture.says("^Call stack of postgres/2261234: flush_log < main$")


@pytest.mark.slow
def test_names_stay_text(kutap, mktrace, draw):  # noqa: F811
    trace = trace_of(mktrace, slow_disk(HOSTILE, f"/{HOSTILE}", HOSTILE, "<pod>"))
    picture = draw(trace, "--request", worst_request(kutap, trace), "--theme", "dark")
    text = " ".join(picture.words)
    for words in (f"{HOSTILE} :5432", f"on /{HOSTILE}", f"Call stack: {HOSTILE}", "shop/<pod>/db"):
        assert words in text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_request_of_any_recording_is_tidy(kutap, draw, seed):  # noqa: F811
    dice = random.Random(seed)
    trace = dice.choice(sorted(TRACES.glob("*.kutap")))
    requests = sorted(kutap.json_lines("requests", trace), key=lambda request: request["dur_ns"])
    for request in dice.choice(requests), dice.choice(requests[-5:]):
        picture = draw(trace, "--request", request["id"], "--width", dice.randint(640, 1400))
        assert_text_is_tidy(picture)
        assert picture.says("^This request: ") and picture.says(f"equest {request['id']}, ")


@pytest.mark.slow
def test_explain_suggests_it_and_the_viewer_opens_on_it(kutap, mktrace, tmp_path):
    trace = trace_of(mktrace, busy_loop())
    stall = kutap.json("explain", trace)["stalls"][0]
    command = shlex.split(stall["render"])[1:]
    assert command[2:] == ["--request", str(stall["request"]["id"]), "-o", "stall.png"]
    kutap(*command[:-1], tmp_path / "stall.html")
    assert '"pinned":[100]' in (tmp_path / "stall.html").read_text()


@pytest.mark.parametrize("options, status, complaint", [
    (["--request", "7"], 1, "has the id 7"),
    (["--request", "first"], 2, "--request"),
    (["--request", "7", "--highlight", "x"], 2, "--highlight is for timelines"),
    (["--request", "7", TRACES / "fork.kutap"], 2, "one file"),
])
def test_bad_input_is_explained(kutap, tmp_path, options, status, complaint):
    done = kutap("render", TRACES / "table_lock.kutap", *options, "-o", tmp_path / "r.png",
                 check=False)
    assert done.returncode == status and complaint in done.stderr and not any(tmp_path.iterdir())
