"""Makes YAML that a person typed mean something else, and changes no more of it than that takes.

ruamel.yaml edits the document. It also lays every line out anew, and ties a comment to the key above it, so that
removing one key would take the next one's comment along. So it gets the text without its comment lines, and only the
lines that the edit changed are carried over into what was typed.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, PlainScalarString, SingleQuotedScalarString
from ruamel.yaml.tokens import ScalarToken

from project.common import yaml
from project.common.errors import Problem
from project.common.trees import Tree, digest

_BOM = "\ufeff"
_MERGE = "<<"
_QUOTED = (SingleQuotedScalarString, DoubleQuotedScalarString)
_ASIDE = re.compile(r"\s*(#.*)?|---\s*(\s#.*)?")
_LEAD = re.compile(r" *(- +)*")

_Pair = tuple[int | None, int | None]


def rewritten(text: str, section: Tree) -> str:
    """Text that `yaml.load_mapping` reads as `section`, with the comments, order and untouched lines of `text`."""
    afresh = yaml.dump(section) if section else ""
    # ruamel.yaml raises all kinds of errors on text that it does not expect, and none of them may stop a save.
    with suppress(Exception):
        wanted, typed = _read(afresh), text.removeprefix(_BOM).replace("\r\n", "\n")
        if _same(_read(text), wanted):
            return text
        for attempt in _attempts(typed, wanted):
            result = _BOM * text.startswith(_BOM) + (attempt.replace("\n", "\r\n") if "\r\n" in text else attempt)
            with suppress(Problem):
                if _same(_read(result), wanted):
                    return result
    return afresh


def _read(text: str) -> Tree:
    return yaml.load_mapping(text, "The settings")


def _same(one: Any, other: Any) -> bool:
    return digest(one) == digest(other)  # unlike ==, this tells 1 from true


def _attempts(typed: str, wanted: Tree) -> Iterator[str]:
    lines, closing = _split(typed)
    document = _library().load("".join(f"{line.text}\n" for line in lines))
    _keep_anchors(document)
    before = [] if document is None else _emitted_lines(document)
    after = _emitted_lines(_edited(document, wanted, {})) if wanted else []
    for as_typed in (True, False):
        carried = _carried(lines, before, after, as_typed)
        yield "".join(f"{line}\n" for line in [*carried, *(each if as_typed else each.lstrip() for each in closing)])


class _AllText(VersionedResolver):
    """Leaves `on`, `0755` and `<<` as they are written. What they mean is for Helm's dialect to say."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return super().resolve(kind, value, (False, False) if kind is ScalarNode and value else implicit)


def _library() -> YAML:
    library = YAML()
    library.Resolver = _AllText
    library.preserve_quotes = library.allow_duplicate_keys = True
    library.width = 1 << 30
    library.indent(mapping=2, sequence=4, offset=2)
    return library


def _keep_anchors(node: Any) -> None:
    """Or one would go with its last alias."""
    if isinstance(node, dict | list):
        if anchor := node.yaml_anchor():  # type: ignore[union-attr]
            anchor.always_dump = True
        for child in node.values() if isinstance(node, dict) else node:
            _keep_anchors(child)


def _emit(node: Any) -> str:
    _library().dump(node, text := io.StringIO())
    return text.getvalue().removesuffix("...\n") if text.getvalue().endswith("\n...\n") else text.getvalue()


def _meaning(node: Any) -> Any:
    if isinstance(node, _QUOTED):
        return str(node)
    is_one_word = type(node) is str and node.isprintable()  # most are, and emitting is slow
    return _read(f"it: {node}" if is_one_word else _emit({"it": node}))["it"]


def _key(node: Any) -> str:
    meaning = _meaning(node)
    return meaning if isinstance(meaning, str) else yaml.dump([meaning])[2:].strip()


def _written(value: Any) -> Any:
    """A new node. Our own dump knows what needs quotes."""
    if isinstance(value, dict):
        return {_written(key): _written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_written(item) for item in value]
    if isinstance(value, str) and (value.endswith("\n\n") or ("\n" in value and value[0].isspace())):
        return DoubleQuotedScalarString(value)  # as a block, it would depend on the lines around it
    node = _library().load(yaml.dump([value]))[0]
    return PlainScalarString(node) if type(node) is str else node  # or it would inherit the old value's quotes


def _edited(node: Any, wanted: Any, seen: dict[int, Any]) -> Any:
    """Changes the node in place where it can. One that was `seen` is an alias, which must leave its anchor alone."""
    if id(node) not in seen and isinstance(node, dict | list):
        seen[id(node)] = node
        if wanted and isinstance(node, dict) and isinstance(wanted, dict):
            return _edited_mapping(node, wanted, seen)
        if wanted and isinstance(node, list) and isinstance(wanted, list):
            return _edited_list(node, wanted, seen)
    if _same(_meaning(node), wanted):
        return node
    if isinstance(node, _QUOTED) and isinstance(wanted, str) and wanted.isprintable():
        return type(node)(wanted)
    return _written(wanted)


def _edited_mapping(node: Any, wanted: Tree, seen: dict[int, Any]) -> Any:
    said: set[str] = set()
    for key in list(node):
        if type(key) is str and key == _MERGE:
            inherited = _meaning({_MERGE: node[key]})
            right = {name for name, value in inherited.items() if name in wanted and _same(value, wanted[name])}
            # It cannot take a key away, and in Helm it overrides the keys above it.
            if inherited.keys() <= wanted.keys() and inherited.keys() & said <= right and _MERGE not in wanted:
                said |= right
                continue
        elif (name := _key(key)) in wanted:
            said.add(name)
            if (value := _edited(node[key], wanted[name], seen)) is not node[key]:
                node[key] = value
            continue
        del node[key]
    node.update(_written({name: value for name, value in wanted.items() if name not in said}))
    return node


def _edited_list(node: Any, wanted: list[Any], seen: dict[int, Any]) -> Any:
    position = 0
    for old, new in list(_paired([digest(_meaning(item)) for item in node], [digest(item) for item in wanted])):
        if new is None:
            del node[position]
            continue
        if old is None:
            node.insert(position, _written(wanted[new]))
        elif (item := _edited(node[position], wanted[new], seen)) is not node[position]:
            node[position] = item
        position += 1
    return node


def _paired(old: Sequence[str], new: Sequence[str], *, by_key: bool = False) -> Iterator[_Pair]:
    """The positions that correspond, with None opposite what was added or removed."""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "replace" and by_key:
            keys = ([line.partition(":")[0] for line in side] for side in (old[start:end], new[new_start:new_end]))
            for one, other in _paired(*keys):
                yield None if one is None else start + one, None if other is None else new_start + other
        else:
            yield from zip_longest(range(start, end), range(new_start, new_end))


@dataclass
class _Line:
    text: str  # with the further lines of a value that has several, so that nothing gets between them
    above: list[str] = field(default_factory=list)  # comments and blank lines


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _emitted_lines(document: Any) -> list[str]:
    return [line.text for line in _split(_emit(document))[0]]


def _split(typed: str) -> tuple[list[_Line], list[str]]:
    """The lines that say something, and the comments below the last of them."""
    texts, in_a_value = _lines(typed), set[int]()
    for token in _library().scan(typed):
        if isinstance(token, ScalarToken):
            first, last = token.start_mark.line, token.end_mark.line
            if token.style in ("|", ">"):
                last = first + len(_lines(typed[token.start_mark.index : token.end_mark.index].rstrip(" "))) - 1
                while last > first and not texts[last].strip() and not token.value.endswith("\n\n"):
                    last -= 1
            in_a_value.update(range(first + 1, last + 1))
    lines, above = list[_Line](), list[str]()
    for number, text in enumerate(texts):
        if number in in_a_value:
            lines[-1].text += f"\n{text}"
        elif _ASIDE.fullmatch(text):
            above.append(text)
        else:
            lines.append(_Line(text, above))
            above = []
    return (lines, above) if lines else ([_Line("", above)], [])


def _stretches(typed: list[_Line], before: list[str]) -> Iterator[tuple[list[_Line], range]]:
    """Which typed lines became which of the library's. Mostly one became one."""
    theirs, ours = (["".join(text.split()) for text in side] for side in ([line.text for line in typed], before))
    for _, start, end, new_start, new_end in SequenceMatcher(None, theirs, ours).get_opcodes():
        if end - start == new_end - new_start:
            yield from (([line], range(at, at + 1)) for at, line in enumerate(typed[start:end], new_start))
        else:
            yield typed[start:end], range(new_start, new_end)


def _carried(typed: list[_Line], before: list[str], after: list[str], as_typed: bool) -> Iterator[str]:
    """`typed` with the change from `before` to `after`. Unless `as_typed`, only its comments are kept."""
    became: dict[int, list[str]] = {}
    added: dict[int, list[str]] = {}  # by the line that follows
    following = 0
    for old, new in _paired(before, after, by_key=True):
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
