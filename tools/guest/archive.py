# SPDX-License-Identifier: MIT
"""Download and unpack Debian packages of any suite and architecture, installing nothing."""

import getpass
import re
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from .host import GuestError, call

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
DEBIAN_SUITE = re.compile(
    r"(bullseye|bookworm|trixie|forky|sid|(old|un)?stable|testing)(?P<security>-security)?")


def _mirrors() -> dict[bool, str]:
    """The machine's own Debian mirrors, keyed by whether they serve security updates."""
    mirrors: dict[bool, str] = {}
    targets = call("apt-get", "indextargets", "--no-release-info", "--format",
                   "$(RELEASE) $(REPO_URI)", "Component: main", "Identifier: Packages")
    for line in targets.splitlines():
        suite, uri = line.split(maxsplit=1)
        if match := DEBIAN_SUITE.fullmatch(suite):
            mirrors.setdefault(bool(match["security"]), uri)
    if False not in mirrors:
        raise GuestError("apt's sources name no Debian mirror; add one to fetch guest kernels")
    return mirrors


class Archive:
    """A private apt state that believes nothing is installed."""

    def __init__(self, state: Path, suites: Iterable[str], arch: str) -> None:
        self._debs = state / "archives"
        for directory in ("lists/partial", "archives/partial", "empty"):
            (state / directory).mkdir(parents=True)
        (state / "status").touch()
        mirrors = _mirrors()
        (state / "sources.list").write_text("".join(
            f"deb [signed-by={KEYRING}] {mirrors[suite.endswith('-security')]} {suite} main\n"
            for suite in suites if suite.endswith("-security") in mirrors))
        settings = {
            "Dir::State": state,
            "Dir::State::lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::archives": self._debs,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Etc::sourcelist": state / "sources.list",
            "Dir::Etc::sourceparts": state / "empty",
            "Dir::Etc::preferencesparts": state / "empty",
            "APT::Architecture": arch,
            "APT::Architectures": arch,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
        }
        # The machine's proxy settings apply, but its hooks would act on its own state.
        (state / "apt.conf").write_text(
            "#clear APT::Update;\n"
            + "".join(f'{key} "{value}";\n' for key, value in settings.items()))
        self._options = ("-q", "-c", str(state / "apt.conf"))
        call("apt-get", *self._options, "--error-on=any", "update")

    def dependencies(self, package: str) -> list[str]:
        """The names that the newest version of `package` depends on directly."""
        record = call("apt-cache", *self._options, "--no-all-versions", "show", package)
        return [dependency.split()[0]
                for line in re.findall(r"^Depends: (.*)", record, re.MULTILINE)
                for dependency in line.split(",")]

    def unpack(self, packages: Iterable[str], root: Path, closure: bool = False) -> None:
        """Unpack `packages` under `root`; with `closure`, all that they depend on too."""
        verb = ("install", "--download-only", "--yes") if closure else ("download",)
        call("apt-get", *self._options, *verb, *packages, cwd=self._debs)
        _merge_usr(root)

        def extract(deb: Path) -> None:
            call("bash", "-o", "pipefail", "-c",
                 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"',
                 "extract", deb, root)
            deb.unlink()

        with ThreadPoolExecutor(max_workers=2) as pool:
            list(pool.map(extract, list(self._debs.glob("*.deb"))))


def _merge_usr(root: Path) -> None:
    """Give old and new packages one layout: /lib is /usr/lib, and so on."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True, exist_ok=True)
        if not (root / name).is_symlink():
            (root / name).symlink_to(f"usr/{name}")


@contextmanager
def open_archive(suites: Iterable[str], arch: str) -> Iterator[Archive]:
    with tempfile.TemporaryDirectory(prefix="kutap-apt-") as state:
        yield Archive(Path(state), suites, arch)


def confine_links(root: Path) -> None:
    """Make absolute symbolic links point into `root`, both from inside it and from outside."""
    for link in call("find", root, "-type", "l", "-lname", "/*").splitlines():
        path = Path(link)
        target = "../" * (len(path.relative_to(root).parts) - 1) + str(path.readlink())[1:]
        path.unlink()
        path.symlink_to(target)
