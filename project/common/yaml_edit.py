"""Makes YAML that a person typed mean something else, and changes no more of it than that takes.

ruamel.yaml edits the document. It also lays every line out anew, and ties a comment to the key above it, so that
removing one key would take the next one's comment along. So it gets the text without its comment lines, and only the
lines that the edit changed are carried over into what was typed.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString, PlainScalarString, SingleQuotedScalarString

from project.common import yaml
from project.common.errors import Problem
from project.common.trees import Tree, digest, same
from project.common.yaml_lines import carried, library, paired, split

_BOM = "\ufeff"
_MERGE = "<<"
_QUOTED = (SingleQuotedScalarString, DoubleQuotedScalarString)


def rewritten(text: str, section: Tree) -> str:
    """Text that `yaml.load_mapping` reads as `section`, with the comments, order and untouched lines of `text`."""
    afresh = yaml.dump(section) if section else ""
    # ruamel.yaml raises all kinds of errors on text that it does not expect, and none of them may stop a save.
    with suppress(Exception):
        wanted, typed = _read(afresh), text.removeprefix(_BOM).replace("\r\n", "\n")
        if same(_read(text), wanted):
            return text
        for attempt in _attempts(typed, wanted):
            result = _BOM * text.startswith(_BOM) + (attempt.replace("\n", "\r\n") if "\r\n" in text else attempt)
            with suppress(Problem):
                if same(_read(result), wanted):
                    return result
    return afresh


def _read(text: str) -> Tree:
    return yaml.load_mapping(text, "The settings")


def _attempts(typed: str, wanted: Tree) -> Iterator[str]:
    lines, closing = split(typed)
    document = library().load("".join(f"{line.text}\n" for line in lines))
    _keep_anchors(document)
    before = [] if document is None else _emitted_lines(document)
    after = _emitted_lines(_edited(document, wanted, {})) if wanted else []
    for as_typed in (True, False):
        kept = carried(lines, before, after, as_typed)
        yield "".join(f"{line}\n" for line in [*kept, *(each if as_typed else each.lstrip() for each in closing)])


def _keep_anchors(node: Any) -> None:
    """Or one would go with its last alias."""
    if isinstance(node, dict | list):
        if anchor := node.yaml_anchor():  # type: ignore[union-attr]
            anchor.always_dump = True
        for child in node.values() if isinstance(node, dict) else node:
            _keep_anchors(child)


def _emit(node: Any) -> str:
    library().dump(node, text := io.StringIO())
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
    node = library().load(yaml.dump([value]))[0]
    return PlainScalarString(node) if type(node) is str else node  # or it would inherit the old value's quotes


def _edited(node: Any, wanted: Any, seen: dict[int, Any]) -> Any:
    """Changes the node in place where it can. One that was `seen` is an alias, which must leave its anchor alone."""
    if id(node) not in seen and isinstance(node, dict | list):
        seen[id(node)] = node
        if wanted and isinstance(node, dict) and isinstance(wanted, dict):
            return _edited_mapping(node, wanted, seen)
        if wanted and isinstance(node, list) and isinstance(wanted, list):
            return _edited_list(node, wanted, seen)
    if same(_meaning(node), wanted):
        return node
    if isinstance(node, _QUOTED) and isinstance(wanted, str) and wanted.isprintable():
        return type(node)(wanted)
    return _written(wanted)


def _edited_mapping(node: Any, wanted: Tree, seen: dict[int, Any]) -> Any:
    said: set[str] = set()
    for key in list(node):
        if type(key) is str and key == _MERGE:
            inherited = _meaning({_MERGE: node[key]})
            right = {name for name, value in inherited.items() if name in wanted and same(value, wanted[name])}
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
    for old, new in list(paired([digest(_meaning(item)) for item in node], [digest(item) for item in wanted])):
        if new is None:
            del node[position]
            continue
        if old is None:
            node.insert(position, _written(wanted[new]))
        elif (item := _edited(node[position], wanted[new], seen)) is not node[position]:
            node[position] = item
        position += 1
    return node


def _emitted_lines(document: Any) -> list[str]:
    return [line.text for line in split(_emit(document))[0]]
