"""Helm's `--set` syntax: `a.b[0].c=x,d={y,z}`, where `\\` makes the next character plain."""

import re
from collections.abc import Callable
from typing import Any

from project.common.errors import Invalid
from project.common.trees import MAX_DEPTH, Tree

MAX_INDEX, MAX_DOTS = 65536, 30  # Helm's own
_WORDS = {"true": True, "false": False, "null": None}
_WHOLE = re.compile(r"([-+]?)0*([0-9]{1,19})")
_ESCAPE = re.compile(r"\\(.?)", re.DOTALL)


def typed(text: str) -> Any:
    """Only whole numbers, true, false and null are not text, so `1.10` and `007` stay as they are."""
    number = _whole(text) if text == "0" or not text.startswith("0") else None
    return _WORDS.get(text.casefold(), text) if number is None else number


def apply(text: str, values: Tree, read: Callable[[str], Any] = typed) -> None:
    """Changes `values`. With `str` as `read` this is `--set-string`. No message quotes a value."""
    reader = _Reader(text, read)
    while reader.has_more:
        path = reader.path()
        _put(values, path, reader.value())


def _whole(text: str) -> int | None:
    found = _WHOLE.fullmatch(text)
    return number if found and -(2**63) <= (number := int(found[1] + found[2])) < 2**63 else None


class _Reader:
    def __init__(self, text: str, read: Callable[[str], Any]) -> None:
        self._text, self._read, self._at = text, read, 0

    @property
    def has_more(self) -> bool:
        return self._at < len(self._text)

    def path(self) -> list[str | int]:
        path: list[str | int] = []
        stop = "."
        while stop != "=":
            if stop == ".":
                key, stop = self._until("=[,.")
                if not key or stop in ("", ","):
                    raise Invalid("each part must be PATH=VALUE, with no empty key")
                path.append(key)
            else:
                index, (rest, stop) = _whole(self._until("]")[0]), self._until("=[.")
                if index is None or not 0 <= index <= MAX_INDEX or rest or not stop:
                    raise Invalid(
                        f"an index must be a number from 0 to {MAX_INDEX} in brackets, before `.`, `[` or `=`"
                    )
                path.append(index)
            if len(path) >= MAX_DEPTH or sum(isinstance(step, str) for step in path) > MAX_DOTS + 1:
                raise Invalid("the path is nested too deeply")
        return path

    def value(self) -> Any:
        if not self._skips("{"):
            return self._read(self._until(",")[0])
        items, stop = [], ","
        while stop == ",":
            item, stop = self._until(",}")
            items.append(item)
        if not stop:
            raise Invalid("a list must end with }")
        self._skips(",")
        return [self._read(item) for item in items]

    def _skips(self, sign: str) -> bool:
        self._at += (is_there := self._text.startswith(sign, self._at))
        return is_there

    def _until(self, stops: str) -> tuple[str, str]:
        """The text before the next of these signs, and that sign, which is empty at the end."""
        start = end = self._at
        while end < len(self._text) and self._text[end] not in stops:
            end += 2 if self._text[end] == "\\" else 1
        self._at = end + 1
        return _ESCAPE.sub(r"\1", self._text[start:end]), self._text[end : end + 1]


def _put(values: Tree, path: list[str | int], value: Any) -> None:
    holder: Any = values
    for depth, step in enumerate(path, 1):
        if isinstance(step, int):
            holder.extend([None] * (step + 1 - len(holder)))
        if depth == len(path):
            holder[step] = value
            return
        kind = list if isinstance(path[depth], int) else dict
        if isinstance(step, str):
            holder.setdefault(step, kind())
        elif holder[step] is None or (kind is dict and not isinstance(holder[step], dict)):
            holder[step] = kind()
        if not isinstance(holder := holder[step], kind):
            shown = ".".join(map(str, path[:depth]))
            raise Invalid(f"{shown} has a value already, which is no {'list' if kind is list else 'mapping'}")
