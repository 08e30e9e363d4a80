# SPDX-License-Identifier: MIT
"""What programs are compiled against never changes: prototypes, structs, enums and constants.

interface.txt has a line for each. After adding to a header, run this file as a script to add its
lines; it refuses to if an old one no longer holds.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
FROZEN = Path(__file__).with_name("interface.txt")
HEADERS = sorted([*CHECKOUT.glob("*/include/kutap/*.h"), *CHECKOUT.glob("module/uapi/*.h")])
NOT_INTERFACE = re.compile(r"KUTAP_(API|HOOK_COUNT|\w+_H)$")


def compiler_says(*options):
    return subprocess.run(
        ["gcc", f"-I{CHECKOUT}/lib/include", f"-I{CHECKOUT}/render/include", *options, "-xc", "-"],
        input="".join(f'#include "{header}"\n' for header in HEADERS),
        text=True, check=True, stdout=subprocess.PIPE).stdout


def declarations():
    """Lines such as `struct kutap_error 0: int code`, in which the number is the position."""
    source = " ".join(compiler_says("-E", "-P").split())
    for name, body in re.findall(r"((?:struct|enum) kutap_\w+) \{(.*?)\};", source):
        items = re.findall(r"\w[^;]*" if name.startswith("struct") else r"\w[^,]*\w", body)
        yield from (f"{name} {position}: {item}" for position, item in enumerate(items)
                    if not NOT_INTERFACE.match(item))
    yield from re.findall(r"typedef \w+ kutap_\w+\(.*?\)", source)
    for line, name in re.findall(r"(#define ((?:KUTAP|kutap)_\w+).*)",
                                 compiler_says("-E", "-P", "-dD")):
        if not NOT_INTERFACE.match(name):
            yield line
    with tempfile.NamedTemporaryFile("r") as prototypes:
        compiler_says("-fsyntax-only", "-aux-info", prototypes.name)
        yield from re.findall(r"\*/ (?:extern|static) ([^(]*\bkutap_\w+ \(.*?\));",
                              prototypes.read())


def broken(frozen, current):
    """A reserved member is there to be replaced. test_compatibility.c holds the sizes."""
    return [line for line in frozen
            if line not in current and not re.search(r" reserved(\[\d+\])?$", line)]


def test_the_headers_are_as_they_were_frozen():
    frozen, current = FROZEN.read_text().splitlines(), list(declarations())
    assert broken(frozen, current) == []
    assert current == frozen, f"to freeze what is new, run python3 {__file__}"


@pytest.mark.parametrize("line", [
    "struct kutap_error 0: int code",
    "enum kutap_span_kind 10: KUTAP_SPAN_WAIT",
    "#define KUTAP_FLAG_COMPAT 0x2",
    "void kutap_trace_close (struct kutap_trace *)",
])
def test_each_kind_of_declaration_is_guarded(line):
    others = [other for other in declarations() if other != line]
    assert broken(FROZEN.read_text().splitlines(), others) == [line]


if __name__ == "__main__":
    lines = list(declarations())
    if lost := broken(FROZEN.read_text().splitlines(), lines):
        sys.exit("\n".join(["Programs rely on these, which have changed:", *lost]))
    FROZEN.write_text("\n".join([*lines, ""]))
