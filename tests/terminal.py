# SPDX-License-Identifier: MIT
"""A real terminal for full-screen programs: a private tmux server with one pane."""

import re
import shlex
import subprocess
import tempfile
import time

# For a counting guest, whose clock leaps while it opens the host's files.
KEEP_TMUX_IN_MEMORY = r"""
programs=$(type -P tmux env dash)
files=$(ls -d $programs $(ldd $programs | grep -oP '/\S+(?= \(0x)') /lib/terminfo/[st]/*)
chown -h root $files $(realpath -eq $files)
"""


class Terminal:
    """When the command ends, the pane says "status N" and stays."""

    def __init__(self, *command: object, columns: int = 100, rows: int = 24, cwd: object = "."):
        self.folder = tempfile.TemporaryDirectory()
        script = f"trap : INT; {shlex.join(map(str, command))}; echo status $?; read line"
        self.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", columns, "-y", rows,
                  "-c", cwd, "env", "LC_ALL=C.UTF-8", "sh", "-c", script)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.tmux("kill-server")
        self.folder.cleanup()

    def tmux(self, *words: object) -> str:
        return subprocess.run(["tmux", "-S", f"{self.folder.name}/socket", *map(str, words)],
                              check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def resize(self, columns: int, rows: int) -> None:
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def wait_for(self, pattern: str, timeout_s: float = 60, period_s: float = 0.02,
                 without: str | None = None) -> str:
        """Return the first screen that has the regular expression, and lacks the text `without`.

        A frame arrives a line at a time, so the lines below the match may still be the last
        frame's. Wait for all that is expected of them.
        """
        deadline = time.monotonic() + timeout_s
        while True:
            screen = self.screen()
            if not re.search(pattern, screen, re.M):
                fault = f"no {pattern!r}"
            elif without and without in screen:
                fault = f"still {without!r}"
            else:
                return screen
            assert time.monotonic() < deadline, f"{fault} in:\n{screen}"
            time.sleep(period_s)
