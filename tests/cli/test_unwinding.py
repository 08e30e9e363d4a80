# SPDX-License-Identifier: MIT
"""Stacks and names of real programs, which are stopped under ptrace."""

import lzma
import os
import re
import shutil
from itertools import takewhile
from pathlib import Path

import pytest

from symbolizing import (SOURCES, Session, build_id, call, compile_subject, offset_of,
                         split_by_id)

OURS = {"stop", "handler", "compare", "realigned", "tour", "inner", "middle", "hidden",
        "exported", "descend", "run_generated", "main", "_start"}


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return compile_subject(tmp_path_factory.mktemp("subject") / "subject", "-g", "-rdynamic")


@pytest.fixture
def session(build_dir, tmp_path):
    session = Session(build_dir, 0, 0, tmp_path / "debug")
    yield session
    session.close()


def ours(stack):
    """Without libc's frames, whose names depend on its debug package."""
    return " ".join([stack[0], *(name for name in stack[1:] if name in OURS)])


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_every_instruction_unwinds_through_libc_a_signal_and_the_vdso(session, tmp_path, flag):
    session.run(compile_subject(tmp_path / "app", flag), "tour")
    stacks = session("step", 5000)
    changes = [ours(stack) for before, stack in zip([[""]] + stacks, stacks)
               if ours(before) != ours(stack)]
    assert changes == [f"complete {inner}tour main _start" for inner in (
        "stop ", "", "realigned ", "compare realigned ", "handler compare realigned ",
        "compare realigned ", "realigned ", "", "stop ")]
    # libc's function and the vDSO's.
    assert any(re.match(r"(\w*clock_getres ){2}handler", " ".join(stack[1:])) for stack in stacks)
    # Whatever a function does, its callers stay the same.
    for name in ("handler", "compare", "realigned"):
        assert len({tuple(stack[stack.index(name):]) for stack in stacks if name in stack}) == 1


def test_the_stack_pointer_alone_goes_as_far_as_is_sure(session, subject, tmp_path):
    session.run(subject, "deep")
    assert session.stack(65536, "sp") == session.stack()
    session.run(compile_subject(tmp_path / "framed", "-fno-omit-frame-pointer"), "deep")
    assert ours(session.stack(65536, "sp")) == "truncated stop"


def test_a_short_copy_gives_the_first_frames(session, subject):
    session.run(subject, "deep")
    whole = session.stack()
    assert ours(whole) == "complete stop " + "descend " * 41 + "main _start"
    for size in (0, 7, 8, 100, 4096):
        for how in ("", "chain"):
            part = session.stack(size, how)
            assert part == ["truncated", *whole[1:len(part)]] and len(part) > 1 + size // 600


@pytest.mark.parametrize("flags", [[], ["-fno-asynchronous-unwind-tables"]], ids=["cfi", "no_cfi"])
def test_frame_pointers_go_on_beyond_the_copy(session, tmp_path, flags):
    session.run(compile_subject(tmp_path / "framed", "-fno-omit-frame-pointer", *flags), "deep")
    whole, chained = session.stack(), session.stack(2048, "chain")
    assert ours(whole) == "complete stop " + "descend " * 41 + "main _start"
    assert session.stack(2048).count("descend") < 5
    # The chain cannot pass libc, which keeps no frame pointer.
    assert "main" in chained and chained[1:] == whole[1:len(chained)]


def test_code_without_cfi_or_frame_pointers_ends_the_stack(session, tmp_path):
    session.run(compile_subject(tmp_path / "bare", "-fno-asynchronous-unwind-tables"), "deep")
    assert ours(session.stack(65536, "chain")) == "truncated stop"


def test_a_wild_stack_gives_only_the_running_function(session, subject):
    session.run(subject, "deep")
    assert session.stack(8192, "wild") == ["truncated", session.stack()[1]]


def test_a_jits_frame_is_passed_by_its_pointer_and_named_by_its_map(session, subject):
    perf_map = Path(f"/tmp/perf-{session.run(subject, 'jit')}.map")
    assert session.stack()[2:6] == ["stop", "?", "run_generated", "main"]
    try:
        perf_map.write_text("10000000 8 JS:*cart app.js:3\n")
        assert session.stack()[2:5] == ["stop", "JS:*cart app.js:3", "run_generated"]
    finally:
        perf_map.unlink()


def test_inlined_functions_have_their_lines(session, subject):
    session.run(subject, "inline")
    assert ours(session.stack()) == "complete stop inner middle hidden exported main _start"
    session("file", 0, subject)
    start = offset_of(subject, "hidden")
    functions = max((session("name", start + at) for at in range(12)), key=len)
    lines = (SOURCES / "subject.c").read_text().splitlines()
    assert [name for name, *_ in functions] == ["inner", "middle", "hidden"]
    for name, path, line, found_id, _ in functions:
        assert path.endswith("subject.c") and f"/* in {name} */" in lines[int(line) - 1]
        assert found_id == build_id(subject)


def stripped_stack(session, subject, folder, *options):
    call("objcopy", "--strip-all", *options, subject, folder / "app")
    session.run(folder / "app", "inline")
    stack = session.stack()
    return stack[2:stack.index("main")]


def test_a_static_function_does_not_take_its_neighbours_name(session, subject, tmp_path):
    assert stripped_stack(session, subject, tmp_path) == ["stop", "?app", "exported"]


def test_a_debug_file_is_found_by_build_id(session, subject, tmp_path):
    split_by_id(subject, tmp_path / "debug")
    assert stripped_stack(session, subject, tmp_path)[1:4] == ["inner", "middle", "hidden"]


@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize("is_right", [True, False])
def test_a_linked_debug_file_is_used_only_if_it_matches(session, tmp_path, has_id, is_right):
    flags = ["-rdynamic", "-Wl,--build-id=" + ("sha1" if has_id else "none")]
    program, debug = compile_subject(tmp_path / "full", *flags), tmp_path / "app.debug"
    call("objcopy", "--only-keep-debug", program, debug)
    call("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    if not is_right:
        call("objcopy", "--only-keep-debug", compile_subject(tmp_path / "other", *flags, "-O1"),
             debug)
    debug.chmod(0o644)
    assert stripped_stack(session, program, tmp_path)[1] == ("hidden" if is_right else "?app")


def test_minidebuginfo_names_static_functions(session, subject, tmp_path):
    mini = tmp_path / "mini"
    call("objcopy", "--only-keep-debug", subject, mini)
    call("objcopy", "--strip-all", "--keep-symbol=hidden", mini)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    assert stripped_stack(session, subject, tmp_path, f"--add-section=.gnu_debugdata={mini}") == [
        "stop", "hidden", "exported"]


def test_a_replaced_program_keeps_its_own_names(session, subject, tmp_path):
    shutil.copy(subject, tmp_path / "app")
    session.run(tmp_path / "app", "inline")
    before = session.stack()
    os.replace(shutil.copy("/bin/true", tmp_path / "new"), tmp_path / "app")
    os.kill(session.helpers()[1], 9)
    assert session.stack() == before and "hidden" in before


def test_cpp_and_rust_are_demangled(session, tmp_path):
    # Each pair doubles the one before, which would make terabytes.
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    bomb = "_Z1fI1aI1bS1_E" + "".join(f"S0_IS{n}_S{n}_E" for n in digits[2:]) + "Evv"
    names = {
        "_ZN4shop4CartIiE3addERKSs": "shop::Cart<int>::add",
        "_ZN4shop4cart3add17h0123456789abcdefE": "shop::cart::add",
        "_RNvNtCs1234_4shop4cart3add": "shop::cart::add",
        "_Znonsense": "_Znonsense",
    }
    source = "".join(f'int f{i}(void) __asm__("{name}"); int f{i}(void) {{ return {i}; }}\n'
                     for i, name in enumerate([*names, bomb]))
    call("gcc", "-shared", "-xc", "-", "-o", tmp_path / "lib.so", input=source)
    session("file", 0, tmp_path / "lib.so")
    assert {name: session.name(offset_of(tmp_path / "lib.so", name)) for name in names} == names
    cut = session.name(offset_of(tmp_path / "lib.so", bomb))
    assert cut.startswith("f<a<b, b>, a<a<b, b>") and len(cut) == 511


@pytest.mark.parametrize("path, function", [
    ("/usr/bin/redis-check-rdb", "keysCommand"),
    pytest.param("/usr/lib/postgresql/15/bin/postgres", "pg_sleep", marks=pytest.mark.slow),
])
def test_debians_servers_are_named_from_dynsym(session, path, function):
    session("file", 0, path)
    assert session.name(offset_of(path, function) + 9) == function


def test_the_kernels_functions_are_named_unless_hidden(session):
    line = next(line for line in open("/proc/kallsyms") if line.endswith(" schedule\n"))
    address = int(line.split()[0], 16)
    session("kernel")
    assert session("name", address + 1) == [["schedule" if address else "", "", "0", "",
                                             "[kernel]"]]
    assert session.name(1) == session.name(2**64 - 1) == ""


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_a_stripped_go_program_is_unwound_and_named(session, tmp_path, mode):
    call("go", "build", f"-buildmode={mode}", "-ldflags=-s -w", "-o", tmp_path / "gopher",
         SOURCES / "gopher.go", env={**os.environ, "CGO_ENABLED": "0", "GOPROXY": "off"})
    session.run(tmp_path / "gopher")
    whole = session.stack()
    assert "main.(*shop).checkout" in whole and session.stack(64, "chain") == whole
    # The scheduler would preempt it on another stack.
    stacks = list(takewhile(lambda stack: "morestack" not in stack[1], session("step", 100)))
    assert len({stack[1] for stack in stacks}) > 3
    for stack in stacks:
        assert stack[0] == "complete" and stack[-4:] == [
            "main.serve", "main.main", "runtime.main", "runtime.goexit"]


@pytest.mark.slow
def test_node_is_unwound_through_its_builtins(session, tmp_path):
    """They have no CFI, and jump from one to another."""
    script = tmp_path / "shop.js"
    script.write_text("""#!/usr/bin/node
        setTimeout(() => [1].forEach(() => process.kill(process.pid, "SIGSTOP")), 1);""")
    script.chmod(0o755)
    session.run(script)
    stack = session.stack()
    assert stack[0] == "complete" and {"uv_kill", "Builtins_JSEntry", "uv_run"} <= set(stack)
