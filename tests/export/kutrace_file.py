# SPDX-License-Identifier: MIT
"""KUtrace's .trace files, written and read by hand, with no code of kutap's."""

import struct
from collections import namedtuple

BLOCK_WORDS = 8192
START_TICKS = 1 << 36
START_US = 1_700_000_000_000_000
IPC, WRAPPED, LLC = 0x80, 0x40, 0x20
SWITCH, TIME_DELTA, SCHED, RETURN = 0x200, 0x21d, 0xdff, 0x200

Entry = namedtuple("Entry", "cpu ticks event arg payload")


def base40(label):
    digits = "_abcdefghijklmnopqrstuvwxyz0123456789-./"
    return sum(digits.index(letter) * 40 ** place for place, letter in enumerate(label))


class Block:
    """Its times are in ticks of 20 ns from the file's start."""

    def __init__(self, ticks=0, cpu=0, tid=0, name=""):
        self.ticks, self.cpu, self.tid, self.thread_name = ticks, cpu, tid, name
        self.words = []
        self.side = {}

    def put(self, ticks, event, arg=0, *more, side=0):
        self.side[len(self.words)] = side
        self.words += [(START_TICKS + ticks) % 2**20 << 44 | event << 32 | arg % 2**32, *more]
        return self

    def name(self, ticks, kind, number, text):
        words = (len(text) + 7) // 8
        payload = struct.unpack(f"<{words}Q", text.encode().ljust(8 * words, b"\0"))
        return self.put(ticks, kind | words + 1 << 4, number, *payload)


def pack(*blocks, flags=0, version=3):
    data = b""
    for block in blocks:
        words = [block.cpu << 56 | START_TICKS + block.ticks,
                 (flags | (0 if data else version)) << 56 | START_US + block.ticks // 50]
        if not data:
            words += [START_TICKS, START_US, START_TICKS + 50 * 10**8, START_US + 10**8, 0, 0]
        words += [block.tid, 0, *struct.unpack("<2Q", block.thread_name.encode().ljust(16, b"\0"))]
        side = bytes(block.side.get(i - len(words), 0) for i in range(BLOCK_WORDS))
        words += block.words
        data += struct.pack(f"<{len(words)}Q", *words).ljust(8 * BLOCK_WORDS, b"\0")
        data += side if flags & (IPC | LLC) else b""
    return data


def _entries(words, first):
    """With rawtoevent's own rule for time, which is less forgiving than kutap's."""
    high, previous = words[0] % 2**56 >> 20 << 20, 0
    i = 12 if first else 6
    assert words[i] >> 44 == words[0] % 2**20, "a block's first entry has the header's time"
    while i < BLOCK_WORDS and words[i]:
        stamp, event, arg = words[i] >> 44, words[i] >> 32 & 0xfff, words[i] % 2**32
        length = max(event >> 4 & 15, 1) if event < 0x200 else 2 if event in (0x280, 0x281) else 1
        assert length <= 8 and i + length <= BLOCK_WORDS
        if event == TIME_DELTA:
            assert arg < 2_000_000_000
            high, previous = (high + previous + arg) >> 20 << 20, (previous + arg) % 2**20
        else:
            high += 2**20 if previous - stamp > 0x20000 else 0
            previous = stamp
            payload = struct.pack(f"<{length - 1}Q", *words[i + 1:i + length])
            yield Entry(words[0] >> 56, high + stamp, event, arg, payload)
        i += length


def checked_entries(data):
    """The entries that KUtrace's tools heed, having checked what those tools need of a file."""
    header = struct.unpack_from("<8Q", data)
    size = 8 * BLOCK_WORDS + (BLOCK_WORDS if header[1] >> 56 & (IPC | LLC) else 0)
    assert header[1] >> 56 & 15 == 3 and len(data) % size == 0
    assert 25 <= (header[4] - header[2]) / (header[5] - header[3]) < 100
    blocks = [struct.unpack_from(f"<{BLOCK_WORDS}Q", data, at) for at in range(0, len(data), size)]
    for word, low, high in (0, header[2], header[4]), (1, header[3], header[5]):
        times = [low, *(block[word] % 2**56 for block in blocks), high]
        assert times == sorted(times)

    entries = [entry for block in blocks for entry in _entries(block, block is blocks[0])
               if entry.event >= 0x200 or entry.payload[:1].strip(b"\0")]
    for cpu in {entry.cpu for entry in entries}:
        assert cpu < 80
        _check_cpu([entry for entry in entries if entry.cpu == cpu and entry.event >= 0x200])
    return entries


def _check_cpu(entries):
    busy, in_scheduler = 0, False
    for entry in entries:
        assert entry.ticks > busy, "events are ordered by time alone"
        is_call = entry.event >= 0x400 and not entry.event & RETURN
        delta = entry.arg >> 24 if is_call else 0
        assert delta != 1, "that is read as 350 ns"
        busy = entry.ticks + delta
        assert in_scheduler or entry.event != SWITCH
        if entry.event >= 0x400:
            in_scheduler = entry.event == SCHED
