"""YAML as Helm reads it, within limits.

No stock loader agrees with Helm on scalars (`y`, `0o755`, `1e3`, `12:30`, dates), and the stock composers recurse
without bound. So documents are built here from libyaml's events, and only ever hold what JSON can.
"""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import yaml

from project.common.errors import Invalid, TooLarge
from project.common.trees import MAX_DEPTH, Tree, merge

MAX_BYTES = 1 << 20
MAX_NODES = 500_000  # with aliases expanded
# libyaml lets it through, and its binding then fails without saying where.
BAD_TAG = "a tag has %-escapes that are not UTF-8; quote text that starts with !"

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_STRAY_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_HINTS = {
    "^ *\t": "Indent with spaces, not tabs",
    "(^ *|[:-])\xa0": "There is a no-break space here or on the line above; type an ordinary one",
    "^```": "Remove the Markdown fence",
}
_MERGE_KEY = object()
_NO_KEY = object()
_UNSAFE_UNESCAPED = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def _resolve(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or (text[0] == "." and _STRAY_UNDERSCORE.search(text)):
        return text
    digits = text.replace("_", "")
    if (octal := _OCTAL.fullmatch(digits)) or _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if octal else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


@dataclass
class _Node:
    value: Any
    anchor: str | None = None
    size: int = 1
    height: int = 0
    key: Any = _NO_KEY  # of a mapping, while its value is awaited


class _Builder:
    def __init__(self, source: str) -> None:
        self._source = source
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._nodes = 0

    def documents(self, events: Iterator[Any]) -> Iterator[Any]:
        for event in events:
            if (node := self._finished_node(event)) is None:
                continue
            if node.anchor:
                self._anchors[node.anchor] = node
            if self._open:
                self._attach(node, event)
            else:
                yield node.value

    def _finished_node(self, event: Any) -> _Node | None:
        if isinstance(event, yaml.ScalarEvent):
            return self._counted(_Node(self._scalar(event), event.anchor), event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Invalid(self._at(event, "this alias has no finished anchor; quote text that starts with *"))
            return self._counted(self._anchors[event.anchor], event)
        if isinstance(event, yaml.CollectionStartEvent):
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(self._counted(_Node(empty, event.anchor, height=1), event))
        elif isinstance(event, yaml.CollectionEndEvent):
            return self._open.pop()
        return None

    def _counted(self, node: _Node, event: Any) -> _Node:
        self._nodes += node.size + (len(node.value) // 32 if isinstance(node.value, str) else 0)
        if self._nodes > MAX_NODES:
            raise TooLarge(self._at(event, f"it expands to more than {MAX_NODES:,} values"))
        if len(self._open) + node.height > MAX_DEPTH:
            raise TooLarge(self._at(event, f"it is nested more than {MAX_DEPTH} levels deep"))
        return node

    def _scalar(self, event: Any) -> Any:
        if event.tag == f"{_TAG}binary":
            try:
                return base64.b64decode("".join(event.value.split()), validate=True).decode(errors="replace")
            except ValueError:
                raise Invalid(self._at(event, "a !!binary value must be base64")) from None
        plain = event.implicit[0] and not event.tag
        if plain and event.value == "<<" and self._expects_key():
            return _MERGE_KEY
        if plain and _NOT_FINITE.fullmatch(event.value):
            raise Invalid(self._at(event, f"Helm cannot represent {event.value}; quote it to make it text"))
        typed = event.tag in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool", f"{_TAG}null")
        return _resolve(event.value) if plain or typed else event.value

    def _expects_key(self) -> bool:
        return bool(self._open) and isinstance(self._open[-1].value, dict) and self._open[-1].key is _NO_KEY

    def _attach(self, node: _Node, event: Any) -> None:
        parent = self._open[-1]
        parent.size += node.size + (len(node.value) // 32 if isinstance(node.value, str) else 0)
        parent.height = max(parent.height, node.height + 1)
        if node.value is _MERGE_KEY and not self._expects_key():
            node = _Node("<<")
        if isinstance(parent.value, list):
            parent.value.append(node.value)
        elif parent.key is _NO_KEY:
            parent.key = self._key(node.value, event)
        else:
            if parent.key is _MERGE_KEY:
                self._merge_into(parent.value, node.value, event)
            else:
                parent.value[parent.key] = node.value
            parent.key = _NO_KEY

    def _key(self, value: Any, event: Any) -> Any:
        if value is None or isinstance(value, dict | list):
            raise Invalid(self._at(event, "a key must be text, a number or a boolean"))
        return value if isinstance(value, str) or value is _MERGE_KEY else json.dumps(value)

    def _merge_into(self, mapping: Tree, value: Any, event: Any) -> None:
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise Invalid(self._at(event, "`<<` takes a mapping or a list of mappings"))
            mapping.update(source)

    def _at(self, event: Any, problem: str) -> str:
        return _located(self._source, event.start_mark, problem)


def decoded(data: bytes) -> str:
    """UTF-8 with or without a BOM, or the UTF-16 that PowerShell's `>` writes. A stray byte costs one character."""
    return data.decode(json.detect_encoding(data), "replace")


def _located(source: str, mark: Any, problem: str) -> str:
    return f"{source}, line {mark.line + 1}, column {mark.column + 1}: {problem}."


def _hint(data: bytes, mark: Any) -> str:
    """Causes that are hard to see, and that libyaml's message does not name. It may notice them a line late."""
    near = "\n".join(decoded(data).split("\n")[max(mark.line - 1, 0) : mark.line + 1])
    return next((f". {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, near, re.MULTILINE)), "")


def load_all(text: str | bytes, source: str, max_bytes: int = MAX_BYTES) -> list[Any]:
    """The documents that are not empty. `source` names the text in messages, which never quote it."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(data) > max_bytes:
        raise TooLarge(f"{source} is larger than the limit of {max_bytes / (1 << 20):g} MiB.")
    try:
        documents = _Builder(source).documents(yaml.parse(data, yaml.CSafeLoader))
        return [document for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, (error.problem, error.context)))
        raise Invalid(_located(source, error.problem_mark, problem + _hint(data, error.problem_mark))) from None
    except yaml.reader.ReaderError as error:
        *above, line = decoded(data[: error.position]).split("\n")
        mark = SimpleNamespace(line=len(above), column=len(line))
        raise Invalid(_located(source, mark, f"this is not UTF-8 text that YAML allows ({error.reason})")) from None
    except UnicodeDecodeError:
        raise Invalid(f"{source}: {BAD_TAG}.") from None


def load_mapping(text: str | bytes, source: str) -> Tree:
    """A values file: its documents merged in order, as Helm does."""
    documents = load_all(text, source)
    for document in documents:
        if not isinstance(document, dict):
            found = "a list" if isinstance(document, list) else "a single value"
            raise Invalid(f"{source} must be a mapping of `key: value` lines, not {found}.")
    return merge(*documents)


def locate(text: str, paths: Iterable[Sequence[str]]) -> list[tuple[int, int] | None]:
    """Line and column of each path, or of as much of it as there is. `load_all` must have accepted the text."""
    documents = list(yaml.compose_all(text, yaml.CSafeLoader))
    places = []
    for path in paths:
        marks = max((list(_marks_along(document, path)) for document in reversed(documents)), key=len, default=[])
        places.append((marks[-1].line + 1, marks[-1].column + 1) if marks else None)
    return places


def _marks_along(node: Any, path: Sequence[str]) -> Iterator[Any]:
    for step in path:
        if isinstance(node, yaml.MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        else:
            children = {str(index): (item, item) for index, item in enumerate(node.value) if not isinstance(item, str)}
        if step not in children:
            return
        start, node = children[step]
        yield start.start_mark


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if re.search("[\x85\u2028\u2029]", text):  # line breaks to YAML, kept only as escapes
            style = '"'
        elif "\n" in text:
            style = "|"
        elif not isinstance(_resolve(text), str):
            style = '"'
        return self.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_json(value: Any) -> str:
    """JSON for Go's YAML parser, which refuses the usual escapes of an emoji, and folds or refuses a few characters."""
    return _UNSAFE_UNESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def dump(value: Any, *, sort_keys: bool = False, ascii_only: bool = False) -> str:
    """Text that Helm and `load_all` read back as the same value."""
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=not ascii_only, sort_keys=sort_keys, width=1 << 30)
