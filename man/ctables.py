# SPDX-License-Identifier: MIT
"""Read the initialisers of the command's tables (cli/command.h) from preprocessed C."""

import ast
import re
from typing import Dict, Iterator, List, NamedTuple, Tuple, Union

TABLE = re.compile(r"\bstruct\s+command(?:_option|_example)?\s+(\w+)\s*(?:\[[^\]]*\])?\s*=\s*\{")
TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'|\w+|\S""")

# The members of a braced list, each of which is a list of tokens and inner lists.
Braces = List[List[Union[str, "Braces"]]]
Member = List[Union[str, Braces]]


class Option(NamedTuple):
    name: str
    letter: str
    value: str
    help: str


class Command(NamedTuple):
    name: str
    summary: str
    usage: str
    description: str
    options: List[Option]
    examples: List[Tuple[str, str]]
    selects: bool


def _braces(tokens: Iterator[str]) -> Braces:
    members: Braces = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == "}":
            break
        if token == "," and not depth:
            members.append([])
        else:
            members[-1].append(_braces(tokens) if token == "{" else token)
    return [member for member in members if member]


def find_tables(source: str) -> Dict[str, Braces]:
    return {match[1]: _braces(token[0] for token in TOKEN.finditer(source, match.end()))
            for match in TABLE.finditer(source)}


def _text(member: Member, quote: str = '"') -> str:
    return "".join(ast.literal_eval(token) for token in member
                   if isinstance(token, str) and token.startswith(quote))


def _fields(struct: Braces, names: str) -> Dict[str, Member]:
    """Members may be designated or in order."""
    fields: Dict[str, Member] = {name: [] for name in names.split()}
    for position, member in enumerate(struct):
        if member[0] == ".":
            fields[str(member[1])] = member[3:]
        else:
            fields[names.split()[position]] = member
    return fields


def _rows(table: Braces, names: str) -> List[Dict[str, Member]]:
    rows = [_fields(member[0], names) for member in table if isinstance(member[0], list)]
    return [row for row in rows if _text(row[names.split()[0]])]


def read_options(table: Braces) -> List[Option]:
    return [Option(_text(row["name"]), _text(row["key"], "'"), _text(row["value"]),
                   _text(row["help"]))
            for row in _rows(table, "name key value help")]


def read_command(name: str, tables: Dict[str, Braces]) -> Command:
    fields = _fields(tables[f"{name}_command"],
                     "name summary usage description options examples selects")

    def table(field: str) -> Braces:
        last = fields[field][-1] if fields[field] else []
        return last if isinstance(last, list) else tables.get(last, [])

    return Command(
        name, _text(fields["summary"]), _text(fields["usage"]), _text(fields["description"]),
        read_options(table("options")),
        [(_text(row["line"]), _text(row["purpose"]))
         for row in _rows(table("examples"), "line purpose")],
        fields["selects"] not in ([], ["0"], ["false"]))
