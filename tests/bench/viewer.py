# SPDX-License-Identifier: MIT
"""Measures the interactive page in headless Chromium, and fails if a target is missed.

Run it from the top of the checkout: python3 -m tests.bench.viewer
The window is 1920 by 1080, and Chromium draws without a GPU.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.decode import Case, make_trace
from tests.bench.render import render, report
from tests.cli.browser import Browser, Tab

OPEN_TARGET_S = 3.0
REDRAW_TARGET_MS = 33.0
RUNS = 3
CASES = [Case(8, 200, False), Case(64, 2000, False), Case(512, 10000, False)]

# From the start of a frame until the browser has laid out, painted and is free again.
TIME_FRAME = """(key => new Promise(done => {
  requestAnimationFrame(() => {
    const start = performance.now();
    scheduler.postTask(() => done(performance.now() - start), {priority: 'user-blocking'});
  });
  window.dispatchEvent(new KeyboardEvent('keydown', {key}));
}))"""
COUNT_SPANS = "JSON.parse(facts.textContent).counts.slice(0, 2).reduce((a, b) => a + b)"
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


def measure(browser: Browser, folder: Path, case: Case, events: int) -> bool:
    trace, page = folder / "bench.kutap", folder / "bench.html"
    make_trace(trace, case, events)
    making_s, _ = render(trace, page)
    # Many CPUs start with their rows shut, which would be too easy.
    fragment = "#toggled=g0.cpus" if case.cpus > 48 else ""
    openings = []
    for run in range(RUNS):
        wall_s, cpu_s, tab = time_opening(browser, page, fragment)
        openings.append((wall_s, cpu_s))
        if run < RUNS - 1:
            tab.close()
    wall_s, cpu_s = sorted(openings)[RUNS // 2]
    spans = tab.evaluate(COUNT_SPANS)
    wall_ms, cpu_ms = time_frames(tab, ZOOMS + SCROLLS)
    median, p95 = len(wall_ms) // 2, len(wall_ms) * 95 // 100
    tab.close()
    return report(f"{case.cpus:4}{spans:10}{making_s:8.1f}{page.stat().st_size / 1e6:5.0f}"
                  f"{wall_s:8.2f} ({cpu_s:.2f})"
                  + "".join(f"{wall_ms[i]:10.0f} ({cpu_ms[i]:2.0f})" for i in (median, p95, -1)),
                  wall_s < OPEN_TARGET_S and wall_ms[p95] < REDRAW_TARGET_MS and not tab.problems)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000,
                        help="which make slightly more spans")
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        browser = Browser(Path(folder, "profile"))
        try:
            print("CPUs     spans  make s   MB   open s (CPU)    redraw ms: median, p95 and worst")
            met = [measure(browser, Path(folder), case, events) for case in CASES]
        finally:
            browser.close()
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
