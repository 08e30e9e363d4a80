# SPDX-License-Identifier: MIT
"""What every part needs from the host: paths, programs and the download cache."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


class GuestError(Exception):
    """A kernel could not be fetched, built for, booted or kept healthy."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def build_dir() -> Path:
    return (CHECKOUT / os.environ.get("KUTAP_BUILD", "build")).resolve()


def cache_dir() -> Path:
    return Path(os.environ.get("KUTAP_CACHE") or Path.home() / ".cache/kutap").resolve()


def program(name: str) -> str:
    """Find a program, also among those that are not on an ordinary user's PATH."""
    found = shutil.which(name, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if not found:
        raise GuestError(f"{name} is not installed; tests/run installs what guests need")
    return found


def call(*words: str | Path, cwd: Path | None = None, merge_stderr: bool = False) -> str:
    """Run a program and return its output, which is shown only if it fails."""
    argv = [program(str(words[0])), *map(str, words[1:])]
    done = subprocess.run(
        argv, cwd=cwd, env={**os.environ, "LC_ALL": "C"}, text=True, errors="replace",
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE)
    if done.returncode:
        raise GuestError(f"{shlex.join(argv)} failed:\n{done.stdout}{done.stderr or ''}")
    return done.stdout


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes away from `path`, which need not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return a directory of the cache, calling `fill` on it unless that once succeeded.

    It is filled in place rather than renamed, as its files may hold its own path.
    """
    path = cache_dir() / name
    stamp = path / ".complete"
    if not stamp.exists():
        with locked(path):
            if not stamp.exists():
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir()
                fill(path)
                stamp.touch()
    return path
