# SPDX-License-Identifier: MIT
"""The limits of docs/safety.md, under a cap on memory and CPU time; and files from the future."""

import resource
import struct

import pytest
from chunks import (CHUNK_HEADER_BYTES, FILE_HEADER, HEADER, NAMES, PREAMBLE, START, STREAM, block,
                    chunk, compressed, end, index, name, record)

from tools.guest import CHECKOUT

MIB = 1 << 20
SYMBOL = 10
LATER_TYPE = 99


@pytest.fixture
def capped(kutap):
    """capped(MIB, CPU_S): the command within those limits. A sanitizer's build fits no cap."""
    plain = type(kutap)(CHECKOUT / "build/cli/kutap")

    def make(memory_mib=64, cpu_s=10):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (memory_mib * MIB,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (cpu_s,) * 2)
            resource.setrlimit(resource.RLIMIT_FSIZE, (300 * MIB,) * 2)

        return lambda *words, **options: plain(*words, preexec_fn=cap, **options)

    return make


@pytest.fixture
def write(tmp_path):
    def make(*parts):
        (tmp_path / "t").write_bytes(b"".join(parts))
        return tmp_path / "t"

    return make


def refusal(run, *words):
    done = run(*words, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    return done.stderr


def targets(run, path, *options):
    lines = run("events", path, "--json", *options).stdout.splitlines()
    return [int(line.partition('"target_cpu":')[2].rstrip("}")) for line in lines]


def test_cpu_ids_end_at_8191(capped, write):
    assert targets(capped(), write(START, block(0, 5, cpu=8191), end(100))) == [5]
    for cpu in 8192, 2**32 - 1:
        assert "limit of 8192" in refusal(capped(), "info",
                                          write(START, block(0, 5, cpu=cpu), end(100)))


@pytest.mark.parametrize("command", ["info", "spans", "stats", "explain"])
def test_more_cpus_than_there_is_memory_for_is_an_error(capped, write, command):
    path = write(START, *(block(0, 0, cpu=cpu) for cpu in range(8192)), end(100))
    assert "memory" in refusal(capped(), command, path)


@pytest.mark.parametrize("kind", [STREAM, NAMES])
@pytest.mark.parametrize("raw_bytes", [1000, 2 * MIB, 2**32 - 1])
def test_a_chunk_that_unpacks_to_too_much_is_skipped_as_damage(capped, write, kind, raw_bytes):
    bomb = chunk(kind, bytes(2 * MIB), cpu=1, compress=True, raw_bytes=raw_bytes)
    path = write(START, bomb, block(0, 5), end(100))
    assert targets(capped(), path) == [5]
    assert f"damaged chunk at offset {len(START)}" in capped()("info", path).stdout


def test_a_small_zstd_file_cannot_fill_the_disk(capped, write):
    path = write(compressed(bytes(16 * MIB)) * 64)
    assert "more than 200 times its size" in refusal(capped(), "info", path)


def test_names_end_at_256_mib(capped, write):
    path = write(START, *(
        chunk(NAMES, name(SYMBOL, i, b"%d" % i + b"x" * (MIB - 100)), compress=True)
        for i in range(260)), end(100))
    assert "more than 256 MiB of names" in refusal(capped(400, 20), "info", path)
    assert "memory" in refusal(capped(), "info", path)


@pytest.mark.slow
def test_names_end_at_four_million(capped, write):
    path = write(START, *(
        chunk(NAMES, b"".join(name(SYMBOL, i << 15 | j, b"x") for j in range(1 << 15)),
              compress=True) for i in range(129)), end(100))
    assert "more than 4194304 names" in refusal(capped(512, 30), "info", path)


@pytest.mark.slow
def test_threads_end_at_four_million(capped, write):
    def introductions(serial):
        return b"".join(record(0, 1, 1 + i, struct.pack("<IHh", serial + 1, 0, 120))
                        for i in range(4000))

    path = write(START, *(chunk(STREAM, introductions(serial), serial=serial, compress=True)
                          for serial in range(1050)), end(100))
    assert "more than 4194304 threads" in refusal(capped(1024, 30), "info", path)
    assert "memory" in refusal(capped(), "info", path)


def test_deeply_nested_json_is_refused(capped, write):
    assert "deep" in refusal(capped(), "info", write(b'{"events": [], "x": ', b"[" * MIB))


@pytest.mark.parametrize("ending", [end(3000), b""])
def test_unknown_chunks_and_streams_are_skipped(kutap, write, ending):
    disguised = block(1000, 66, serial=1)
    path = write(START, block(0, 5), chunk(LATER_TYPE, disguised), chunk(0xffff),
                 block(1000, 77, stream=9, cpu=3), block(2000, 6, serial=1), ending)
    info = kutap.json("info", path)
    assert (targets(kutap, path), info["cpu_ids"], info["lost_ns"]) == ([5, 6], [0], 0)
    assert len(info["problems"]) == (0 if ending else 1)


def test_a_later_releases_source_is_unknown(kutap, write):
    header = struct.pack("<I", LATER_TYPE) + FILE_HEADER[4:]
    path = write(PREAMBLE, chunk(HEADER, header), block(0, 5))
    assert (kutap.json("info", path)["source"], targets(kutap, path)) == ("unknown", [5])


@pytest.mark.parametrize("indexed", [True, False])
def test_a_window_beyond_4_gib(capped, tmp_path, indexed):
    """Most of the file is a hole, inside chunks of an unknown type."""
    path, hole, blocks = tmp_path / "t.kutap", 3 << 30, []
    with path.open("wb") as file:
        file.write(START)
        for serial in range(4):
            blocks.append((file.tell(), serial * 10**9))
            file.write(block(serial * 10**9, serial, serial=serial))
            file.write(chunk(LATER_TYPE, stored_bytes=hole)[:CHUNK_HEADER_BYTES])
            file.seek(hole, 1)
        index_offset = file.tell() if indexed else 0
        file.write(index(*blocks) + end(4 * 10**9, index_offset))
    assert blocks[2][0] > 2**32
    assert targets(capped(), path, "--from", "2.5s") == [3]
    assert targets(capped(), path) == [0, 1, 2, 3]
    assert '"complete":true' in capped()("info", path, "--json").stdout.replace(" ", "")
    path.unlink()
