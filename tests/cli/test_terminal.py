# SPDX-License-Identifier: MIT
"""Text fits the terminal that it is printed on, and loses nothing to that."""

import os
import pty
import subprocess
import termios
from contextlib import suppress

import pytest

LONG = "/kubepods.slice/kubepods-burstable.slice/cri-containerd-0123456789abcdef0123456789.scope"
SCRIPT = f"""
fact cpu_model "A processor with a name that is much too long for a narrow terminal"
fact hooks syscall,fault,irq,vector,softirq,sched,task,idle,ipi,mark,throttle,reclaim
thread api 100 cgroup=1
thread batch 200 name=a-name-of-15-by
name cgroup 1 {LONG}
0     0 run api
1ms   0 syscall_enter read 3
2ms   0 switch batch runnable
3ms   0 irq_enter 24 eth0
4ms   0 irq_exit 24 eth0
50ms  0 switch api sleeping
51ms  0 syscall_exit read -11
0     1 run idle
end 60ms
"""
TABLES = "cpu,process,thread,cgroup,runqueue,syscall,errno,interrupt,fault,mark"


def on_terminal(kutap, columns, *words):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, columns))
    output = b""
    with subprocess.Popen([kutap.path, *words], stdout=writer) as process:
        os.close(writer)
        # Once the command has ended, a read fails.
        with suppress(OSError):
            while data := os.read(reader, 65536):
                output += data
    os.close(reader)
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("columns", [50, 80])
@pytest.mark.parametrize("command", ["stats", f"stats --by {TABLES}", "stats --histogram", "info",
                                     "events", "spans"])
def test_text_fits_and_keeps_every_word(kutap, mktrace, command, columns):
    words = [*command.split(), mktrace(SCRIPT)]
    text = on_terminal(kutap, columns, *words)
    assert [line for line in text.splitlines() if len(line) > columns and line != LONG] == []

    def said(text):
        return {word for word in text.replace(",", " ").split() if "#" not in word}

    assert said(text) == said(kutap(*words).stdout)


@pytest.mark.parametrize("command", [f"stats --by {TABLES}", "spans"])
def test_a_wide_terminal_gets_what_a_pipe_does(kutap, mktrace, command):
    words = [*command.split(), mktrace(SCRIPT)]
    assert on_terminal(kutap, 250, *words) == kutap(*words).stdout
