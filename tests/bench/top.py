# SPDX-License-Identifier: MIT
"""Measures `kutap top` and the latency metrics: their cost on real servers, or their memory.

Run it from the top of the checkout: python3 -m tests.bench.top [--memory]
The cost is counted as in servers.py. With --memory it fails unless that stays flat under churn.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.terminal import KEEP_TMUX_IN_MEMORY
from tools.guest import Guest, Options, boot, build_dir, fetch

from .servers import LOADS, serving
from .tracers import UNTRACED, Tracer, kutap

GROWTH_LIMIT = 0.05

# A reader that fell behind would leave some of its work until after the load, or skip it. So each
# has a real-time priority, and must show no loss.
TOP = """
    export LC_ALL=C.UTF-8
    tmux new-session -d -x 100 -y 30 chrt -R -f 1 kutap top --source module
    tmux pipe-pane 'cat >/tmp/screens'
    until tmux capture-pane -p | grep -q SERVICE; do sleep 1; done
    COMMAND
    sleep 4; tmux kill-server; sleep 1
    grep -q redis'\\|'nginx'\\|'postgres /tmp/screens; ! grep LOST /tmp/screens >&2"""
METRICS = kutap("", "--snapshot --metrics /tmp/m.prom --latency-metrics")
TRACERS = {
    "recorder": kutap("", "--snapshot"),
    "metrics": Tracer("", METRICS.template.replace("kutap record", "chrt -R -f 1 kutap record")
                      + "\ngrep -q '^kutap_unseen_seconds_total 0.[01]' /tmp/m.prom"),
    "top": Tracer("", TOP),
    "both": Tracer("", f"""
        kutap record --snapshot -o /tmp/recording 2>/tmp/log & recorder=$!
        {TOP}
        kill $recorder; wait"""),
}


def measure_cost(guest: Guest, servers: list[str], names: list[str]) -> None:
    print(f"{'Instructions a request':24}{'untraced':>10}", *(f"{name:>9}" for name in names))
    for server in servers:
        with serving(guest, server) as command:
            before, *after = (float(guest.run(tracer.script(command), timeout=900).stdout)
                              for tracer in (UNTRACED, *(TRACERS[name] for name in names)))
        print(f"{server:24}{before:10.0f}", *(f"{each / before - 1:9.1%}" for each in after),
              flush=True)


def measure_memory(guest: Guest, seconds: int, rate: int) -> bool:
    """Of top and of a recorder with latency metrics, side by side."""
    shutil.copy(build_dir() / "tests/bench/turnover", guest.shared)
    samples, screen = guest.run(f"""
        export LC_ALL=C.UTF-8
        cp {guest.shared}/turnover /tmp; cd /tmp
        kutap record --snapshot --without stack --metrics m.prom --latency-metrics & recorder=$!
        tmux new-session -d -x 100 -y 30 kutap top
        until tmux capture-pane -p | grep -q SERVICE; do sleep 1; done
        top=$(tmux display-message -p '#{{pane_pid}}')
        ./turnover {seconds} {rate} & churn=$!
        while kill -0 $churn 2>/dev/null; do
            grep -hoP '^RssAnon:\\s+\\K\\d+' /proc/{{$top,$recorder}}/status; sleep 5
        done
        wait $churn; echo; tmux capture-pane -p; tmux kill-server
        kill $recorder; wait; grep -E '_count.*turnover|^kutap_unseen' m.prom""",
                                timeout=seconds + 1800).stdout.split("\n\n", 1)
    print(screen, f"{seconds} s, {seconds * rate:,} threads and connections", sep="\n")
    counted = re.search(r"_count.* (\d+)", screen)
    is_met = bool(counted and int(counted[1]) == seconds * rate)
    for first, name in enumerate(["top", "metrics"]):
        kib = [int(sample) for sample in samples.split()[first::2]]
        peaks = [max(kib[len(kib) * i // 5:len(kib) * (i + 1) // 5]) for i in range(5)]
        print(f"{name}: the most KiB of its own in each fifth of the time: {peaks}")
        is_met &= max(peaks[3:]) <= max(peaks[:2]) * (1 + GROWTH_LIMIT)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--server", choices=LOADS, action="append", help="by default, each")
    parser.add_argument("--tracer", choices=TRACERS, action="append", help="by default, each")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--seconds", type=int, default=600, help="of the memory's run")
    parser.add_argument("--rate", type=int, default=50, help="its new threads a second")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as share, boot(
            fetch(arguments.kernel), Path(share), Options(count=True, memory_mib=2048)) as guest:
        guest.run(KEEP_TMUX_IN_MEMORY + "modprobe kutap; sleep 20")
        if arguments.memory:
            return int(not measure_memory(guest, arguments.seconds, arguments.rate))
        measure_cost(guest, arguments.server or list(LOADS), arguments.tracer or list(TRACERS))
    return 0


if __name__ == "__main__":
    sys.exit(main())
