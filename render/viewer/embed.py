# SPDX-License-Identifier: MIT
"""Turns a page's files into C strings: embed.py CSS... HTML MAIN.js NAME.c DEPFILE

The strings are called kr_NAME_html, kr_NAME_css and kr_NAME_js.

A page on file:// cannot import, so the modules are joined into one, each after those it imports.
That takes no JavaScript tools, as long as they import only by `import {a, b} from './c.js';` or
'../c.js', and no two declare the same name at their top level.
"""

import os
import re
import sys
from pathlib import Path
from typing import Dict, Tuple

IMPORT = re.compile(r"^import \{[\w\s,]*\}\s+from '(\.\.?/[\w-]+\.js)';\n", re.MULTILINE)
DECLARATION = re.compile(r"^(?:export )?(?:async )?(?:function|class|const|let) (\w+)",
                         re.MULTILINE)


def gather(path: Path, modules: Dict[Path, str], importers: Tuple[Path, ...] = ()) -> None:
    if path in importers:
        sys.exit(f"{path}: imported in a circle, by {importers[-1]}")
    if path not in modules:
        text = path.read_text(encoding="utf-8")
        for name in IMPORT.findall(text):
            gather(Path(os.path.normpath(path.parent / name)), modules, (*importers, path))
        modules[path] = re.sub(r"^export ", "", IMPORT.sub("", text), flags=re.MULTILINE)


def check(modules: Dict[Path, str]) -> None:
    owners: Dict[str, Path] = {}
    for path, text in modules.items():
        if re.search(r"^import |</script|<!--", text, re.MULTILINE | re.IGNORECASE):
            sys.exit(f"{path}: holds an import or markup that cannot go into the page")
        for name in DECLARATION.findall(text):
            if owners.setdefault(name, path) != path:
                sys.exit(f"{path}: {owners[name]} declares {name} too; rename either")


def c_string(name: str, text: str) -> str:
    lines = ("".join(f"\\{byte:03o}" for byte in line.encode()) for line in text.splitlines(True))
    return f"const char {name}[] =\n" + "".join(f'"{line}"\n' for line in lines) + ";\n"


def main() -> None:
    *sheets, html, script, output, depfile = map(Path, sys.argv[1:])
    modules: Dict[Path, str] = {}
    gather(script, modules)
    check(modules)
    css = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    output.write_text(c_string(f"kr_{output.stem}_html", html.read_text(encoding="utf-8"))
                      + c_string(f"kr_{output.stem}_css", css)
                      + c_string(f"kr_{output.stem}_js", "".join(modules.values())))
    paths = (str(path).replace(" ", "\\ ") for path in modules)
    depfile.write_text(f"{output}: {' '.join(paths)}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
