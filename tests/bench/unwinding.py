# SPDX-License-Identifier: MIT
"""The CPU time of unwinding one stack of a known program. Usage: unwinding.py BUILD"""

import subprocess
import sys
import time
from pathlib import Path

STACKS, RATE_HZ = 1000, 300


def cpu_ns(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def helper_of(pid: int) -> int:
    return int(subprocess.check_output(["pgrep", "-P", str(pid), "-x", "kutap-symbols"]))


def main(build: Path) -> None:
    with subprocess.Popen([build / "tests/symbols/symbols_session"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={"KUTAP_SYMBOLS_HELPER": build / "lib/kutap-symbols"}) as session:
        def ask(command: str) -> str:
            assert session.stdin and session.stdout
            print(command, file=session.stdin, flush=True)
            answer, _ = session.stdout.readline(), session.stdout.readline()
            return answer

        for scene in ("inline", "deep"):
            ask(f"run {build}/tests/symbols/subject_omitted {scene}")
            frames = ask("stack 8192").count("\t")
            pids = [session.pid, helper_of(helper_of(session.pid))]
            before = list(map(cpu_ns, pids))
            for _ in range(STACKS):
                ask("repeat 1")
                time.sleep(1 / RATE_HZ)
            caller, parser = ((cpu_ns(pid) - ns) / STACKS / 1000 for pid, ns in zip(pids, before))
            print(f"{frames} frames: {parser:.0f} us in the parser, and {caller:.0f} us in the "
                  "caller, which also reads the stack by ptrace")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
