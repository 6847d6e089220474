"""All output. Results go to standard output and progress to standard error.

Charts and hooks choose much of the server's text, so nothing that a terminal would act on gets through.
"""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from project.common import yaml
from project.common.trees import Tree

MAX_CELL = 80

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# C0 and C1 but for tab and line feed, and what reorders or breaks a line.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", _COLOUR.sub("", text).replace("\r\n", "\n"))


def say(text: str) -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def document(value: Any) -> None:
    print(json.dumps(value, indent=2).replace("\x7f", "\\u007f"), flush=True)


def file(value: Any) -> None:
    """YAML that reads back as the same value, whatever the terminal's encoding."""
    text = yaml.dump(value)
    try:
        is_safe = plain(text) == text and bool(text.encode(sys.stdout.encoding))
    except UnicodeEncodeError:
        is_safe = False
    print(text if is_safe else yaml.dump(value, ascii_only=True), end="", flush=True)


def table(columns: Mapping[str, str], items: Sequence[Tree]) -> None:
    """`columns` maps each heading to a field."""
    rows = [list(columns), *([_cell(item.get(field)) for field in columns.values()] for item in items)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _cell(value: Any) -> str:
    text = "-" if value in (None, "") else " ".join(plain(str(value)).split())
    return text if len(text) <= MAX_CELL else f"{text[: MAX_CELL - 1]}…"
