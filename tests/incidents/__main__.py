# SPDX-License-Identifier: MIT
"""Record scenarios on this kernel, each as NAME.kutap with its truth in NAME.json."""

import argparse
import json
import shutil
import signal
import sys
import traceback
from pathlib import Path

from .clients import Http
from .scenarios import SCENARIOS
from .servers import Servers
from .stage import IN_GUEST, MODES, Stage, read_mapped_files

# Others change cgroups, load modules, or let any local user debug a server.
SAFE_ANYWHERE = {"lua_loop"}
# So that compilers and growing heaps are done before anything is recorded.
WARM_UP = {"node": ["/visit", "/hello"] * 150, "java": ["/synchronized/0", "/reentrant/0"] * 750}


def start(servers, names):
    started = {}
    for name in names:
        arguments = {"redis": ["--enable-debug-command", "yes" if IN_GUEST else "no"],
                     "node": [started.get("redis")], "go": [started.get("redis")],
                     "nginx": [started.get("node") or started.get("php")],
                     "pgbouncer": [started.get("postgres")]}
        server = started[name] = getattr(servers, name)(*arguments.get(name, ()))
        read_mapped_files(server.pid)
        client = Http([], ("127.0.0.1", server.port))
        for path in WARM_UP.get(name, []):
            client(path)
        client.close()
    return started


def record(scenario, servers, started, arguments):
    with Stage(servers, arguments.mode, arguments.kutap) as stage:
        stage.truth.update(scenario=scenario.name, mode=arguments.mode,
                           ports={name: server.port for name, server in started.items()})
        scenario.play(stage, *started.values())
    shutil.copyfile(stage.trace, arguments.folder / f"{scenario.name}.kutap")
    (arguments.folder / f"{scenario.name}.json").write_text(json.dumps(stage.truth) + "\n")


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.incidents", description=__doc__)
    parser.add_argument("--kutap", default="kutap", help="the command, perhaps after sudo")
    parser.add_argument("--mode", choices=MODES, default="plain")
    parser.add_argument("folder", type=Path, help="for the results; holds prepare()'s files")
    parser.add_argument("names", nargs="+", choices=SCENARIOS, metavar="NAME",
                        help="scenarios that have the same servers")
    arguments = parser.parse_args()
    if not IN_GUEST and not SAFE_ANYWHERE.issuperset(arguments.names):
        parser.error(f"outside a guest, only these may run: {', '.join(SAFE_ANYWHERE)}")
    # The servers are in process groups of their own, so they end only if this unwinds.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    Path("/proc/self/comm").write_text("clients")

    status = 0
    with Servers(arguments.folder.resolve()) as servers:
        started = start(servers, SCENARIOS[arguments.names[0]].servers)
        for name in arguments.names:
            try:
                record(SCENARIOS[name], servers, started, arguments)
            except Exception:
                print(f"{name} failed: {traceback.format_exc()}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
