# SPDX-License-Identifier: MIT
"""Types a line and a tab into real shells."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from tools.guest import CHECKOUT

SCRIPTS = CHECKOUT / "packaging/completion"
TIMEOUT_S = 120

# Control-T prints the line that has been typed so far, and clears it.
SHELLS = {
    "bash": ("bash --norc -i", f"""
        . /usr/share/bash-completion/bash_completion; . {SCRIPTS}/kutap.bash
        show() {{ printf '<%s>\\n' "LINE $READLINE_LINE"; READLINE_LINE=; }}
        bind -x '"\\C-t": show'"""),
    "zsh": ("zsh -fi", """
        fpath=($PWD/functions $fpath); autoload compinit; compinit -uD; bindkey -e
        show() { printf '<%s>\\n' "LINE $BUFFER"; BUFFER= }; zle -N show; bindkey '^T' show"""),
}


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, kutap, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    command, setup = SHELLS[request.param]
    (home / "setup").write_text(setup)
    (home / "functions").mkdir()
    (home / "morning.kutap").touch()
    shutil.copy(SCRIPTS / "kutap.zsh", home / "functions/_kutap")
    ours, theirs = pty.openpty()
    environment = {"PATH": f"{kutap.path.parent}:{os.defpath}", "HOME": str(home), "TERM": "xterm"}
    shell = subprocess.Popen(["setsid", "--ctty", *command.split()], cwd=home, env=environment,
                             stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def exchange(keys, pattern):
        os.write(ours, keys.encode())
        seen = b""
        while not (match := re.search(pattern, seen)):
            assert select.select([ours], [], [], TIMEOUT_S)[0], seen
            seen += os.read(ours, 4096)
        return match[1].decode()

    exchange(". ./setup; PS1=$((6 * 7))ready\n", b"(42ready)")
    # No line is ever entered, so nothing that is typed runs.
    yield lambda line: exchange(f"{line}\t\x14", b"<LINE (.*?)>").rstrip(" =")
    shell.kill()
    shell.wait()
    os.close(ours)


@pytest.mark.parametrize("typed, added", [
    ("kutap doc", "tor"),
    ("kutap help expl", "ain"),
    ("kutap --vers", "ion"),
    ("kutap doctor --overh", "ead"),
    ("kutap spans --cgr", "oup"),
    ("kutap info mor", "ning.kutap"),
    ("kutap spans --json --kind sysc", "all"),
    ("kutap spans --kind=user,soft", "irq"),
    ("kutap export --format perf", "etto"),
    ("kutap flame --kind wal", "l"),
    ("kutap diff --check morning.kutap mor", "ning.kutap"),
    ("kutap record --source trace", "fs"),
    ("kutap record --with sample,freq", "uency"),
    ("kutap record -o mor", "ning.kutap"),
    ("kutap record -d mor", ""),
    ("kutap record -d 1s -- sha256s", "um"),
    ("kutap nonsense --js", ""),
])
def test_a_tab_completes(complete, typed, added):
    assert complete(typed) == typed + added
