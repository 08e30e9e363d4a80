# SPDX-License-Identifier: MIT
"""Write the manual pages from their templates, the commands' tables and the public headers."""

import argparse
import email.utils
import re
import subprocess
from pathlib import Path
from typing import Dict, List

from ctables import Braces, Command, Option, find_tables, read_command, read_options
from roff import bold, escape, literal, paragraphs

HERE = Path(__file__).resolve().parent
INCLUDE_DIRS = (HERE.parent / "lib/include", HERE.parent / "render/include")
FIRST_HEADERS = ("base.h", "trace.h", "cursor.h", "analysis.h", "recorder.h")


def release_date() -> str:
    changelog = (HERE.parent / "debian/changelog").read_text("utf-8")
    stamp = re.findall(r"^ -- .*>  (.*)", changelog, re.M)[0]
    return f"{email.utils.parsedate_to_datetime(stamp):%Y-%m-%d}"


def tables_of(source: Path, compiler: List[str], version: str) -> Dict[str, Braces]:
    if not re.search(r"struct command(_option|_example)? [^;()]*=", source.read_text("utf-8")):
        return {}
    return find_tables(subprocess.check_output(
        [*compiler, "-E", "-P", "-D_GNU_SOURCE", "-DCOMMANDS=", f'-DKUTAP_VERSION="{version}"',
         *(f"-I{path}" for path in (*INCLUDE_DIRS, HERE.parent / "cli", HERE.parent / "lib")),
         str(source)],
        encoding="utf-8"))


def option_lines(options: List[Option]) -> List[str]:
    lines = []
    for option in options:
        short = bold(f"-{option.letter}") + ", " if option.letter else ""
        value = rf" \fI{escape(option.value)}\fR" if option.value else ""
        lines += [".TP", short + bold(f"--{option.name}") + value, *paragraphs(option.help, ".IP")]
    return lines


def reference_sections(name: str) -> List[str]:
    """What is too long for --help, without the file's licence line."""
    path = HERE / f"sections/{name}.roff"
    return path.read_text("utf-8").splitlines()[1:] if path.exists() else []


def command_page(command: Command, shared: Dict[str, Braces]) -> str:
    summary = command.summary[0].lower() + command.summary[1:]
    tables = ["reading_options", "help_options"] if command.selects else ["help_options"]
    options = command.options + [one for name in tables for one in read_options(shared[name])]
    lines = [f'.TH KUTAP\\-{command.name.upper()} 1 @DATE@ "kutap @VERSION@"', ".nh", ".ad l",
             ".SH NAME", rf"kutap\-{command.name} \- {escape(summary)}",
             ".SH SYNOPSIS", f"{bold('kutap ' + command.name)} {escape(command.usage)}",
             ".SH DESCRIPTION", *paragraphs(f"{command.summary}.\n\n{command.description}"),
             ".SH OPTIONS", *option_lines(options)]
    if command.selects:
        lines += [".SH SELECTORS", "Lists take commas, and may be repeated.",
                  *option_lines(read_options(shared["selector_options"]))]
    lines += [*reference_sections(command.name), ".SH EXAMPLES"]
    for line, purpose in command.examples:
        lines += [".TP", bold(line), *paragraphs(purpose, ".IP")]
    return "\n".join([*lines, ".SH SEE ALSO", ".BR kutap (1)", ""])


def header_lines(header: Path) -> List[str]:
    """A comment that stands alone becomes prose, and declarations are shown as they are."""
    text = re.sub(r"^#ifdef __cplusplus\n.*?^#endif\n", "", header.read_text("utf-8"),
                  flags=re.M | re.S)
    text = re.sub(r"^(/\* SPDX|#include|#ifndef \w+_H$|#define \w+_H$).*\n|^#endif\s*\Z", "",
                  text, flags=re.M)
    # Continuation lines are aligned for the header's own margin.
    text = re.sub(r"^KUTAP_API (.*?;)", lambda match: re.sub(r"\n\s+", "\n\t", match[1]), text,
                  flags=re.M | re.S)
    lines: List[str] = []
    for index, part in enumerate(re.split(r"^/\*(.*?)\*/$", text, flags=re.M | re.S)):
        if part.strip():
            lines += [".PP"] if lines else []
            lines += (paragraphs(re.sub(r"^ \* ?", "", part, flags=re.M).strip()) if index % 2
                      else [".RS 4", *literal(part.strip("\n")), ".RE"])
    return [f".SS <kutap/{header.name}>", *lines]


def library_reference() -> List[str]:
    headers = {path.name: path for folder in INCLUDE_DIRS for path in folder.glob("kutap/*.h")}
    names = [*FIRST_HEADERS, *sorted(headers.keys() - {*FIRST_HEADERS, "kutap.h"})]
    return [line for name in names for line in header_lines(headers[name])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--version", required=True)
    parser.add_argument("--commands", nargs="+", required=True)
    parser.add_argument("--sources", nargs="+", type=Path, required=True)
    parser.add_argument("--compiler", nargs=argparse.REMAINDER, required=True)
    args = parser.parse_args()

    by_file = [tables_of(source, args.compiler, args.version) for source in args.sources]
    shared = {name: table for tables in by_file for name, table in tables.items()}
    # Static tables of different files have the same names, so a command's own file comes first.
    commands = [read_command(name, {**shared, **tables}) for name in args.commands
                for tables in by_file if f"{name}_command" in tables]

    pages = {path.stem: path.read_text("utf-8") for path in HERE.glob("*.in")}
    pages.update((f"kutap-{one.name}.1", command_page(one, shared)) for one in commands)
    fields = {
        "DATE": [release_date()],
        "VERSION": [args.version],
        "COMMANDS": [line for command in commands for line in (
            ".TP", rf".BR kutap\-{command.name} (1)", *paragraphs(command.summary + "."))],
        "SELECTORS": option_lines(read_options(shared["selector_options"])),
        "EXAMPLE": literal((HERE.parent / "examples/count_kinds.c").read_text().split("\n", 1)[1]),
        "REFERENCE": library_reference(),
    }
    for name, text in pages.items():
        (args.output / name).write_text(
            re.sub(f"@({'|'.join(fields)})@", lambda match: "\n".join(fields[match[1]]), text),
            "utf-8")


if __name__ == "__main__":
    main()
