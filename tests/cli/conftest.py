# SPDX-License-Identifier: MIT
"""Made-up traces for tests. The head of mktrace.c explains the scripts."""

import itertools
import subprocess

import pytest


@pytest.fixture(scope="session")
def mktrace(build_dir, tmp_path_factory):
    """mktrace(SCRIPT, zstd=False), or mktrace(events=N, cpus=, threads=, seed=, wild=): a path."""
    folder = tmp_path_factory.mktemp("traces")
    serials = itertools.count()

    def make(script="", **options):
        path = folder / f"{next(serials)}.kutap"
        flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
                 for key, value in options.items() if value is not False]
        with path.open("wb") as output:
            subprocess.run([build_dir / "tests/cli/mktrace", *flags], input=script.encode(),
                           stdout=output, check=True)
        return path

    return make


@pytest.fixture(autouse=True)
def excuse_fontconfig(monkeypatch, request):
    excuses = request.config.rootpath / "tests/render/leaks.supp"
    monkeypatch.setenv("LSAN_OPTIONS", f"print_suppressions=0:suppressions={excuses}")
