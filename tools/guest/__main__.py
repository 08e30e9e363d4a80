# SPDX-License-Identifier: MIT
"""Fetch stock kernels, build modules for them, and run scripts on them in QEMU."""

import argparse
import sys
import tempfile
from pathlib import Path

from . import DEFAULT_KERNELS, SERIES, GuestError, Options, boot, build_module, fetch
from .kbuild import MODULE_SOURCE
from .machine import RUN_TIMEOUT_S


def _list(args: argparse.Namespace) -> int:
    print(*(SERIES if args.all else DEFAULT_KERNELS), sep="\n")
    return 0


def _fetch(args: argparse.Namespace) -> int:
    for name in args.kernel or DEFAULT_KERNELS:
        print(fetch(name).headers)
    return 0


def _build(args: argparse.Namespace) -> int:
    for name in args.kernel or DEFAULT_KERNELS:
        print(build_module(fetch(name), args.directory, sparse=args.sparse, headers=args.headers))
    return 0


def _run(args: argparse.Namespace) -> int:
    options = Options(cpus=args.cpus, possible_cpus=args.possible_cpus, memory_mib=args.memory,
                      cpu_model=args.cpu_model, append=args.append, count=args.count,
                      parallel=args.parallel, module=args.module, cgroups=args.cgroups)
    with tempfile.TemporaryDirectory(prefix="kutap-share-") as scratch:
        Path(scratch).chmod(0o777)
        shared = args.share or Path(scratch)
        shared.mkdir(parents=True, exist_ok=True)
        with boot(fetch(args.kernel), shared, options, install_module=not args.no_module) as guest:
            result = guest.run(args.script, args.timeout, check=False, user=args.user)
            if args.console:
                sys.stderr.write(guest.console)
    sys.stdout.write(result.stdout)
    sys.stderr.write(result.stderr)
    return result.status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m tools.guest", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    lister = commands.add_parser("list", help="print the names of the default kernels")
    lister.set_defaults(action=_list)
    lister.add_argument("--all", action="store_true", help="and of the others")

    fetcher = commands.add_parser("fetch", help="unpack kernels and print their headers' paths")
    fetcher.set_defaults(action=_fetch)
    builder = commands.add_parser("build", help="build a module and print its path")
    builder.set_defaults(action=_build)
    for command in (fetcher, builder):
        command.add_argument("--kernel", action="append", choices=SERIES,
                             help=f"may be repeated (default: {' and '.join(DEFAULT_KERNELS)})")
    builder.add_argument("--sparse", action="store_true", help="check it with sparse too")
    builder.add_argument("--headers", type=Path, help="another copy of the kernel's headers")
    builder.add_argument("directory", nargs="?", type=Path, default=MODULE_SOURCE)

    runner = commands.add_parser("run", help="boot a guest and run a script in it with bash -e")
    runner.set_defaults(action=_run)
    runner.add_argument("--kernel", choices=SERIES, default=DEFAULT_KERNELS[-1])
    runner.add_argument("--count", action="store_true",
                        help="make one guest nanosecond one instruction")
    runner.add_argument("--parallel", action="store_true",
                        help="run emulated x86 CPUs at once, rather than in turns")
    runner.add_argument("--cpus", type=int)
    runner.add_argument("--possible-cpus", type=int, help="those beyond --cpus start offline")
    runner.add_argument("--memory", type=int, default=Options.memory_mib, metavar="MIB")
    runner.add_argument("--cpu-model", help="QEMU's -cpu")
    runner.add_argument("--append", default="", help="more kernel arguments")
    runner.add_argument("--cgroups", choices=("v2", "v1", "hybrid"), default=Options.cgroups)
    runner.add_argument("--module", type=Path, help="install this file as kutap.ko")
    runner.add_argument("--no-module", action="store_true", help="do not install kutap.ko")
    runner.add_argument("--share", type=Path, metavar="DIR",
                        help="the script's working directory, writable and kept")
    runner.add_argument("--user", help="run as this user rather than root")
    runner.add_argument("--timeout", type=float, default=RUN_TIMEOUT_S, metavar="SECONDS")
    runner.add_argument("--console", action="store_true", help="print the console afterwards")
    runner.add_argument("script")
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        return int(args.action(args))
    except GuestError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
