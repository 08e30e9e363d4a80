# SPDX-License-Identifier: MIT
"""Writes .kutap files from kutap(5) alone, including those that the library's writer would not."""

import ctypes
import struct

HEADER, NAMES, STREAM, WATERMARK, INDEX, END = range(1, 7)
PREAMBLE = b"\x89KUTAP\r\n" + struct.pack("<II", 1, 0)
CHUNK_HEADER_BYTES = 48

_xxhash = ctypes.CDLL("libxxhash.so.0")
_xxhash.XXH3_64bits.restype = ctypes.c_uint64
_zstd = ctypes.CDLL("libzstd.so.1")


def checksum(data):
    return _xxhash.XXH3_64bits(data, ctypes.c_size_t(len(data)))


def compressed(data):
    room = ctypes.create_string_buffer(len(data) + 1024)
    length = _zstd.ZSTD_compress(room, ctypes.c_size_t(len(room)), data,
                                 ctypes.c_size_t(len(data)), 1)
    return ctypes.string_at(room, length)


def chunk(kind, payload=b"", *, cpu=0, serial=0, ticks=0, stream=0, compress=False,
          raw_bytes=None, stored_bytes=None):
    stored = compressed(payload) if compress else payload
    head = struct.pack("<4sHBBIIIIQQHH", b"\xc4KTc", kind, 0, compress, stored_bytes or len(stored),
                       raw_bytes or stored_bytes or len(payload), cpu, serial, ticks,
                       checksum(stored), stream, 0)
    return head + struct.pack("<I", checksum(head) & 0xffffffff) + stored


def moment(ticks):
    """A tick is a nanosecond."""
    return struct.pack("<Qqq", ticks, 1_700_000_000_000_000_000 + ticks, ticks)


FILE_HEADER = struct.pack("<IIQ", 1, 0, 10**9) + moment(0) + bytes(8)
START = PREAMBLE + chunk(HEADER, FILE_HEADER)


def end(ticks, index_offset=0):
    return chunk(END, FILE_HEADER + moment(ticks) + struct.pack("<Q", index_offset))


def index(*blocks):
    """Of the blocks, each (offset, ticks), of CPU 0."""
    return chunk(INDEX, bytes(8) + b"".join(struct.pack("<QQIHH", *block, 0, STREAM, 0)
                                            for block in blocks))


def name(kind, number, text):
    return struct.pack("<IIQI", kind, 0, number, len(text)) + text


def entry(ticks, event, arg=0):
    return struct.pack("<Q", (ticks & 0xfffff) << 44 | event << 32 | arg)


def record(ticks, kind, arg, payload=b""):
    return entry(ticks, 0x10f | (len(payload) // 8 + 1) << 4, kind << 24 | arg) + payload


def block(ticks, target, **options):
    """An idle CPU that sends an IPI to `target`, 10 ns in."""
    return chunk(STREAM, record(ticks, 2, 0) + entry(ticks + 10, 0x207, target), ticks=ticks,
                 **options)
