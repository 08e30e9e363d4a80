# SPDX-License-Identifier: MIT
"""Fails on an #include that runs the wrong way between folders. Usage: includes.py FILE...

Run it from the top of the tree. docs/architecture.md gives the reasons for the order.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = ("lib/include", "render/include")
READING = ("lib/base", "lib/format", "module/uapi", "lib/decode", "lib/model")

# What each folder may include, beside itself and the public headers. A folder that is not listed
# counts as part of the nearest one above it.
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "module": ("module/uapi",),
    "module/uapi": (),
    "lib/include": (),
    "lib/base": (),
    "lib/format": ("lib/base", "module/uapi"),
    "lib/probe": ("lib/base", "module/uapi"),
    "lib/decode": ("lib/base", "lib/format", "module/uapi"),
    "lib/model": READING,
    "lib/symbols": ("lib/base",),
    "lib/record": (*READING, "lib/symbols"),
    "lib/analyze": READING,
    "lib/analyze/diff": (*READING, "lib/analyze"),
    "lib/analyze/explain": (*READING, "lib/analyze"),
    "lib/analyze/monitor": (*READING, "lib/analyze"),
    "lib/analyze/profile": (*READING, "lib/analyze"),
    "lib/analyze/replay": (*READING, "lib/analyze"),
    "lib/analyze/stats": (*READING, "lib/analyze"),
    "lib/interop": READING,
    "lib/interop/csv": (*READING, "lib/interop"),
    "lib/interop/folded": (*READING, "lib/interop"),
    "lib/interop/kutrace": (*READING, "lib/interop"),
    "lib/interop/perfetto": (*READING, "lib/interop"),
    "lib/interop/pprof": (*READING, "lib/interop"),
    "lib/interop/symbolize": (*READING, "lib/symbols"),
    "lib/interop/tables": (*READING, "lib/interop"),
    "lib/interop/trim": (*READING, "lib/interop"),
    "lib/present": ("lib/base",),
    "render/include": (),
    "render/picture": ("lib/base", "lib/model", "lib/present"),
    "render/flame": ("lib/base", "lib/present", "render/picture"),
    "render/report": ("lib/base", "lib/present", "render/picture"),
    "render/viewer": ("lib/base", "lib/model", "lib/present", "render/picture"),
    "cli": ("lib/base", "lib/present"),
}
PRODUCT = ("cli", "lib", "module", "render")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path) -> str | None:
    return next((str(parent) for parent in path.parents if str(parent) in MAY_INCLUDE), None)


def find_header(name: str, source: Path) -> Path | None:
    for directory in (str(source.parent), source.parts[0], "lib", "module", "render", *PUBLIC):
        header = Path(os.path.normpath(Path(directory, name)))
        if header.is_file():
            return header
    return None


def violations(source: Path) -> Iterator[str]:
    folder = folder_of(source)
    if folder is None:
        yield f"{source}: its folder is not listed in tools/includes.py"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        header = find_header(match[1], source) if match else None
        if header and folder_of(header) not in (folder, *PUBLIC, *MAY_INCLUDE[folder]):
            yield f"{source}:{number}: {folder} may not include {header}"


def main() -> int:
    sources = [path for path in map(Path, sys.argv[1:]) if path.parts[0] in PRODUCT]
    found = [violation for source in sources for violation in violations(source)]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
