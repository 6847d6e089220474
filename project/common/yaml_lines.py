"""Carries a change between two of ruamel.yaml's texts over into the lines that a person typed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tokens import ScalarToken

_ASIDE = re.compile(r"\s*(#.*)?|---\s*(\s#.*)?")
_LEAD = re.compile(r" *(- +)*")

_Pair = tuple[int | None, int | None]


class _AllText(VersionedResolver):
    """Leaves `on`, `0755` and `<<` as they are written. What they mean is for Helm's dialect to say."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return super().resolve(kind, value, (False, False) if kind is ScalarNode and value else implicit)


def library() -> YAML:
    made = YAML()
    made.Resolver = _AllText
    made.preserve_quotes = made.allow_duplicate_keys = True
    made.width = 1 << 30
    made.indent(mapping=2, sequence=4, offset=2)
    return made


def paired(old: Sequence[str], new: Sequence[str], *, by_key: bool = False) -> Iterator[_Pair]:
    """The positions that correspond, with None opposite what was added or removed."""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "replace" and by_key:
            keys = ([line.partition(":")[0] for line in side] for side in (old[start:end], new[new_start:new_end]))
            for one, other in paired(*keys):
                yield None if one is None else start + one, None if other is None else new_start + other
        else:
            yield from zip_longest(range(start, end), range(new_start, new_end))


@dataclass
class Line:
    text: str  # with the further lines of a value that has several, so that nothing gets between them
    above: list[str] = field(default_factory=list)  # comments and blank lines


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def split(typed: str) -> tuple[list[Line], list[str]]:
    """The lines that say something, and the comments below the last of them."""
    texts, in_a_value = _lines(typed), set[int]()
    for token in library().scan(typed):
        if isinstance(token, ScalarToken):
            first, last = token.start_mark.line, token.end_mark.line
            if token.style in ("|", ">"):
                last = first + len(_lines(typed[token.start_mark.index : token.end_mark.index].rstrip(" "))) - 1
                while last > first and not texts[last].strip() and not token.value.endswith("\n\n"):
                    last -= 1
            in_a_value.update(range(first + 1, last + 1))
    lines, above = list[Line](), list[str]()
    for number, text in enumerate(texts):
        if number in in_a_value:
            lines[-1].text += f"\n{text}"
        elif _ASIDE.fullmatch(text):
            above.append(text)
        else:
            lines.append(Line(text, above))
            above = []
    return (lines, above) if lines else ([Line("", above)], [])


def _stretches(typed: list[Line], before: list[str]) -> Iterator[tuple[list[Line], range]]:
    """Which typed lines became which of the library's. Mostly one became one."""
    theirs, ours = (["".join(text.split()) for text in side] for side in ([line.text for line in typed], before))
    for _, start, end, new_start, new_end in SequenceMatcher(None, theirs, ours).get_opcodes():
        if end - start == new_end - new_start:
            yield from (([line], range(at, at + 1)) for at, line in enumerate(typed[start:end], new_start))
        else:
            yield typed[start:end], range(new_start, new_end)


def carried(typed: list[Line], before: list[str], after: list[str], as_typed: bool) -> Iterator[str]:
    """`typed` with the change from `before` to `after`. Unless `as_typed`, only its comments are kept."""
    became: dict[int, list[str]] = {}
    added: dict[int, list[str]] = {}  # by the line that follows
    following = 0
    for old, new in paired(before, after, by_key=True):
        if old is not None:
            became[old], following = [] if new is None else [after[new]], old + 1
        elif new is not None:
            added.setdefault(following, []).append(after[new])
    margins = _Margins()
    for lines, span in _stretches(typed, before):
        if span and (new_lines := added.pop(span[0], [])):
            if lines and as_typed and _indent(new_lines[0]) == _indent(before[span[0]]):
                margins.note(before[span[0]], lines[0].text)
            yield from map(margins.moved, new_lines)
        if span and lines and as_typed:
            margins.note(before[span[0]], lines[0].text)
        now = [line for at in span for line in [*added.pop(at, []), *became[at]]]
        is_kept = as_typed and bool(before) and now == before[span.start : span.stop]
        for line in lines:
            yield from line.above if as_typed else map(str.lstrip, line.above)
            if is_kept:
                yield line.text
        if not is_kept:
            moved = map(margins.moved, now)
            yield from (_spaced_like(lines[0].text, line) for line in moved) if lines and as_typed else moved
    yield from map(margins.moved, added.get(len(before), []))


def _spaced_like(typed: str, line: str) -> str:
    """A comment at the end keeps its distance, or its column if it seems to be lined up with others."""
    said, _, comment = typed.partition(" #")
    now, _, same = line.partition(" #")
    if not comment or comment != same or "\n" in typed + line:
        return line
    gap = len(said) - len(said.rstrip())
    return f"{now.rstrip().ljust(len(said)) if gap > 1 else now.rstrip() + ' ' * gap} #{comment}"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


class _Margins:
    """How far the person indents what the library indents, for the blocks that are open."""

    def __init__(self) -> None:
        self._columns = {0: 0}
        self._last = ""

    def note(self, emitted: str, typed: str) -> None:
        if emitted.strip():
            self._last = emitted
            self._columns = {ours: theirs for ours, theirs in self._columns.items() if ours < _indent(emitted)}
            self._columns |= dict(zip(self._starts(emitted), self._starts(typed), strict=False))

    def moved(self, line: str) -> str:
        reach = _indent(line)
        if self._last[reach:].startswith("- ") and not line[reach:].startswith("-"):
            reach -= 1  # a list may be level with its key, but a mapping in its place may not
        known = max((column for column in self._columns if column <= reach), default=0)
        return "\n".join(part and " " * self._columns.get(known, 0) + part[known:] for part in line.split("\n"))

    @staticmethod
    def _starts(line: str) -> list[int]:
        """Of each dash, and of what follows them."""
        lead = _LEAD.match(line)
        end = lead.end() if lead else 0
        return [column for column, sign in enumerate(line[: end + 1]) if sign not in " #"]
