# SPDX-License-Identifier: MIT
"""The CPU time of unwinding one stack of a known program. Usage: -m tests.bench.unwinding BUILD"""

import sys
import time
from pathlib import Path

from tests.cli.symbolizing import Session

STACKS, RATE_HZ = 1000, 300


def cpu_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def main(build):
    session = Session(build)
    for scene in ("inline", "deep"):
        session.run(build / "tests/symbols/subject_omitted", scene)
        frames = len(session.stack(8192)) - 1
        pids = [session.process.pid, session.helpers()[1]]
        before = list(map(cpu_ns, pids))
        for _ in range(STACKS):
            session("repeat", 1)
            time.sleep(1 / RATE_HZ)
        caller, parser = ((cpu_ns(pid) - ns) / STACKS / 1000 for pid, ns in zip(pids, before))
        print(f"{frames} frames: {parser:.0f} us in the parser, and {caller:.0f} us in the caller "
              "with its ptrace calls")
    session.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
