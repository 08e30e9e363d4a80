# SPDX-License-Identifier: MIT
"""Measures what flight recorders add to real servers, and fails if kutap misses a target.

Run it from the top of the checkout: python3 -m tests.bench.servers
Client and server share a guest's one CPU, on which a nanosecond is an instruction. Both are traced.
A tracer that drops an event fails.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from tests.incidents.prepare import prepare
from tests.incidents.servers import POSTGRES
from tools.guest import CHECKOUT, Guest, Options, boot, build_dir, fetch

from . import tracers
from .tracers import UNTRACED, Tracer, kutap


@dataclass(frozen=True)
class Load:
    client: str  # which loads PORT until it is killed
    targets: dict[str, float]  # the most that each tracer may add


LOADS = {
    "redis": Load("redis-benchmark -p PORT -t get -c 8 --csv -n 1000000000",
                  {"kutap": 0.055, "light": 0.02}),
    "nginx": Load("wrk http://127.0.0.1:PORT/copied -t1 -c8 -d 1000h --timeout 1s",
                  {"kutap": 0.045, "light": 0.015}),
    "postgres": Load(f"{POSTGRES}/pgbench postgres -h 127.0.0.1 -p PORT -U postgres -n -S"
                     " -M prepared -c 4 -t 1000000000 --random-seed 1",
                     {"kutap": 0.027, "light": 0.01}),
}

RULE = '--trigger "request>1s"'
KUTAP_OPTIONS = {"kutap": "", "light": "--light", "kutap+rule": RULE,
                 "light+rule": f"--light {RULE}"}
# Each is given the shared directory and LTTng's modules. LTTng is last, as its daemon stays.
PEERS: dict[str, Callable[[Path, Path], Tracer]] = {
    "ebpf": lambda share, _: tracers.ebpf(share),
    "offcputime": lambda *_: tracers.OFFCPUTIME,
    "ftrace": lambda *_: tracers.FTRACE,
    "perf": lambda *_: tracers.PERF_OVERWRITE,
    "lttng": lambda share, built: tracers.lttng(built, share, snapshot=True),
}


@contextmanager
def serving(guest: Guest, name: str, seconds: float = 1) -> Iterator[str]:
    """Starts a server, and gives a command that loads it and prints a request's instructions."""
    prepare(guest.shared, [name])
    shutil.copy(build_dir() / "tests/bench/request_cost", guest.shared)
    port, pid = guest.run(f"PYTHONPATH={CHECKOUT} python3 -m tests.incidents.servers "
                          f"{name} {guest.shared}", timeout=900).stdout.split()
    client = LOADS[name].client.replace("PORT", port)
    # The pause lets a recorder finish starting. The first load reads the programs from the host.
    guest.run(f"""
        cp {guest.shared}/request_cost /tmp
        echo 'sleep 2; /tmp/request_cost {seconds} {client}' >/tmp/load
        /tmp/request_cost 0.1 {client} || /tmp/request_cost 0.1 {client}""", timeout=900)
    yield "sh /tmp/load"
    guest.run(f"kill -9 -- -{pid}")


def measure(guest: Guest, tracer: Tracer, command: str, runs: int) -> tuple[list[float], float]:
    """A request's instructions in each run, and its context switches on average."""
    script = f"export SWITCHES=/tmp/switches\n{tracer.script(command)}\ncat $SWITCHES"
    costs, switches = zip(*(map(float, guest.run(script, timeout=3600).stdout.split())
                            for _ in range(runs)))
    return list(costs), mean(switches)


def compare(guest: Guest, name: str, command: str, contenders: dict[str, Tracer],
            runs: int) -> bool:
    """Prints one server's figures, and returns whether they meet the targets."""
    print(f"{name:32}{'instructions':>13}{'switches':>10}{'added':>9}{'':>9}"
          + ("  standard error" if runs > 1 else ""))
    untraced, is_met = 0.0, True
    for label, tracer in {"untraced": UNTRACED, **contenders}.items():
        costs, switches = measure(guest, tracer, command, runs)
        untraced = untraced or mean(costs)
        added = mean(costs) - untraced
        is_missed = added / untraced > LOADS[name].targets.get(label, float("inf"))
        is_met &= not is_missed
        print(f"  {label:30}{mean(costs):13.0f}{switches:10.3f}{added:9.0f}{added / untraced:9.2%}"
              + (f"{stdev(costs) / runs ** 0.5 / untraced:9.2%}" if runs > 1 else "")
              + (" (target missed)" if is_missed else ""), flush=True)
    return is_met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="6.12")
    parser.add_argument("--server", choices=LOADS, action="append", help="by default, each")
    parser.add_argument("--tracer", choices=[*KUTAP_OPTIONS, *PEERS], action="append", default=[],
                        help="by default kutap and light; +rule adds a request> trigger")
    parser.add_argument("--options", action="append", default=[],
                        help="also kutap record --snapshot with these")
    parser.add_argument("--peers", action="store_true", help="also every other tracer")
    parser.add_argument("--lttng-modules", type=Path, metavar="DIR",
                        help="LTTng's modules, built for that kernel")
    parser.add_argument("--seconds", type=float, default=0.3, help="of each load")
    parser.add_argument("--runs", type=int, default=4, help="of each load")
    parser.add_argument("--quick", action="store_true", help="one run of 0.2 seconds")
    arguments = parser.parse_args()
    if "lttng" in arguments.tracer and not arguments.lttng_modules:
        parser.error("LTTng needs --lttng-modules")
    if not arguments.tracer and not arguments.options:
        arguments.tracer = ["kutap", "light"]
    if arguments.peers:
        arguments.tracer += [name for name in PEERS if name != "lttng" or arguments.lttng_modules]
    if arguments.quick:
        arguments.seconds, arguments.runs = 0.2, 1
    return arguments


def choose_tracers(arguments: argparse.Namespace, share: Path) -> dict[str, Tracer]:
    options = {name: text for name, text in KUTAP_OPTIONS.items() if name in arguments.tracer}
    options |= {text: text for text in arguments.options}
    return ({name: kutap(name, f"--snapshot {text}") for name, text in options.items()}
            | {name: make(share, arguments.lttng_modules) for name, make in PEERS.items()
               if name in arguments.tracer})


def main() -> int:
    arguments, is_met = parse_arguments(), True
    with tempfile.TemporaryDirectory() as share:
        contenders = choose_tracers(arguments, Path(share))
        with boot(fetch(arguments.kernel), Path(share), Options(count=True, memory_mib=2048),
                  install_module=bool(contenders.keys() - PEERS)) as guest:
            for name in arguments.server or LOADS:
                with serving(guest, name, arguments.seconds) as command:
                    is_met &= compare(guest, name, command, contenders, arguments.runs)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
