# SPDX-License-Identifier: MIT
"""Read `kutap events --json` and print the start and end of a window worth a closer look.

It is a stretch in which threads wake each other often. Counting wakeups, not time, makes its
length suit the speed of the machine, emulated or not.
"""

import json
import sys

WAKEUPS_SHOWN = 10


def main() -> int:
    events = map(json.loads, sys.stdin)
    times = [int(event["time_ns"]) for event in events if event["type"] == "wakeup"]
    windows = list(zip(times, times[WAKEUPS_SHOWN:]))
    if not windows:
        print("The recording has too few wakeups to choose a close-up from.", file=sys.stderr)
        return 1
    # Not the very shortest, which is one timer interrupt waking many threads.
    start, end = sorted(windows, key=lambda window: window[1] - window[0])[len(windows) // 4]
    print(f"{start}ns {end}ns")
    return 0


if __name__ == "__main__":
    sys.exit(main())
