# SPDX-License-Identifier: MIT
"""Measures the interactive page in headless Chromium, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.viewer
The window is 1920 by 1080, and Chromium draws without a GPU.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.decode import Case, make_trace
from tests.bench.render import render, report
from tests.cli.browser import Browser, Tab

OPEN_TARGET_S = 3.0
REDRAW_TARGET_MS = 33.0
REDRAW_TARGET_WITH_REQUESTS_MS = 50.0
RUNS = 3
CASES = [Case(8, 200, False), Case(64, 2000, False), Case(512, 10000, False)]
# A second host on the page of the first case. Its 200,000 requests bring 1.3 million spans.
SERVER = Case(8, 8, False, connections=1000)
SERVER_EVENTS = 2_100_000
SERVER_SPANS = 1_300_000

# From the start of a frame until the browser has laid out, painted and is free again.
TIME_FRAME = """(key => new Promise(done => {
  requestAnimationFrame(() => {
    const start = performance.now();
    scheduler.postTask(() => done(performance.now() - start), {priority: 'user-blocking'});
  });
  window.dispatchEvent(new KeyboardEvent('keydown', {key}));
}))"""
COUNT_SPANS = "JSON.parse(facts.textContent).counts.slice(0, 2).reduce((a, b) => a + b)"
COUNT_REQUESTS = "JSON.parse(facts.textContent).counts.at(-1)"
TIME_CLICK = """(selector => new Promise(done => {
  const start = performance.now();
  document.querySelector(selector).click();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
}))"""
CLICKS = {"list": "#requests-tab", "sort": "th.queued button", "open a request": "td.peer",
          "flame graph": "#flame-tab"}
# Down to nanoseconds and back, panning at every zoom; then down through the rows.
ZOOMS = list("wda" * 40 + "s" * 40)
SCROLLS = ["ArrowDown"] * 40


def cpu_time_s(tab: Tab) -> float:
    """Of the page's thread, since the page began to load."""
    metrics = tab.call("Performance.getMetrics")["metrics"]
    return next(float(metric["value"]) for metric in metrics if metric["name"] == "ThreadTime")


def time_opening(browser: Browser, page: Path, fragment: str) -> tuple[float, float, Tab]:
    """Wall and CPU time in seconds, in a new tab."""
    tab = Tab(browser, 1920, 1080)
    tab.call("Performance.enable")
    start = time.monotonic()
    tab.open(page, fragment)
    return time.monotonic() - start, cpu_time_s(tab), tab


def time_frames(tab: Tab, keys: list[str]) -> tuple[list[float], list[float]]:
    """Wall and CPU times in milliseconds, each ascending."""
    wall_ms, cpu_ms = [], []
    for key in keys:
        before_s = cpu_time_s(tab)
        wall_ms.append(tab.evaluate(f"{TIME_FRAME}({key!r})"))
        cpu_ms.append((cpu_time_s(tab) - before_s) * 1000)
    return sorted(wall_ms), sorted(cpu_ms)


def time_clicks(tab: Tab) -> str:
    """What the other panes take to work out, with everything in view."""
    figures = []
    for name, selector in CLICKS.items():
        tab.press("0")
        before_s = cpu_time_s(tab)
        wall_ms = tab.evaluate(f"{TIME_CLICK}({selector!r})")
        figures.append(f"{name} {wall_ms:.0f} ({(cpu_time_s(tab) - before_s) * 1000:.0f})")
    return "\n     ms after a click: " + ", ".join(figures)


def measure(browser: Browser, folder: Path, case: Case, events: int, has_server: bool) -> bool:
    trace, server, page = (folder / name for name in ("a.kutap", "b.kutap", "bench.html"))
    make_trace(trace, case, events - SERVER_SPANS * has_server)
    if has_server:
        make_trace(server, SERVER, SERVER_EVENTS)
    making_s, _ = render(trace, page, *[str(server)] * has_server)
    # Many CPUs start with their rows shut, which would be too easy.
    fragment = "#pane=timeline" + "&toggled=g0.cpus" * (case.cpus > 48)
    openings = []
    for run in range(RUNS):
        wall_s, cpu_s, tab = time_opening(browser, page, fragment)
        openings.append((wall_s, cpu_s))
        if run < RUNS - 1:
            tab.close()
    wall_s, cpu_s = sorted(openings)[RUNS // 2]
    spans, requests = tab.evaluate(COUNT_SPANS), tab.evaluate(COUNT_REQUESTS)
    wall_ms, cpu_ms = time_frames(tab, ZOOMS + SCROLLS)
    median, p95 = len(wall_ms) // 2, len(wall_ms) * 95 // 100
    target_ms = REDRAW_TARGET_WITH_REQUESTS_MS if has_server else REDRAW_TARGET_MS
    clicks = time_clicks(tab) if has_server else ""
    tab.close()
    return report(f"{case.cpus:4}{spans:10}{requests:10}{making_s:8.1f}"
                  f"{page.stat().st_size / 1e6:5.0f}"
                  f"{wall_s:8.2f} ({cpu_s:.2f})"
                  + "".join(f"{wall_ms[i]:10.0f} ({cpu_ms[i]:2.0f})" for i in (median, p95, -1))
                  + clicks,
                  wall_s < OPEN_TARGET_S and wall_ms[p95] < target_ms and not tab.problems)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000,
                        help="which make slightly more spans")
    parser.add_argument("--only-requests", action="store_true",
                        help="measure just the page that has requests")
    options = parser.parse_args()
    cases = [(case, False) for case in CASES if not options.only_requests] + [(CASES[0], True)]
    with tempfile.TemporaryDirectory() as folder:
        browser = Browser(Path(folder, "profile"))
        try:
            print("CPUs     spans  requests  make s   MB   open s (CPU)"
                  "    redraw ms: median, p95 and worst")
            met = [measure(browser, Path(folder), case, options.events, has_server)
                   for case, has_server in cases]
            print(f"Load average: {os.getloadavg()[0]:.1f}")
        finally:
            browser.close()
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
