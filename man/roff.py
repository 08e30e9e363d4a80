# SPDX-License-Identifier: MIT
"""Plain text as lines of a manual page."""

import re
import textwrap
from typing import List

LINE_COLUMNS = 72


def escape(text: str) -> str:
    """Hyphens and quotes stay what a shell needs."""
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"),
                           ("^", r"\(ha"), ("~", r"\(ti")):
        text = text.replace(plain, escaped)
    text = re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fR"


def literal(text: str) -> List[str]:
    return [".EX", escape(text.expandtabs(4)), ".EE"]


def paragraphs(text: str, separator: str = ".PP") -> List[str]:
    """Each is filled, unless it is indented."""
    lines: List[str] = []
    for paragraph in filter(str.strip, text.split("\n\n")):
        lines += [separator] if lines else []
        if paragraph[0].isspace():
            lines += literal(paragraph.strip("\n"))
        else:
            lines += map(escape, textwrap.wrap(paragraph, LINE_COLUMNS, break_on_hyphens=False,
                                               break_long_words=False))
    return lines
