"""A stack file's YAML. Unlike values it has one document and no key twice, and `version: 1.10` keeps its zero."""

from collections.abc import Iterable, Sequence
from typing import Any

from yaml import CSafeLoader, MappingNode, Node, SequenceNode, compose_all

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree

MAX_BYTES = 8 << 20

_TEXTS = ("name", "namespace", "version", "description", "environment", "secret", "key", "path", "needs", "stages")
_MAPPINGS_OF_TEXT = ("clusters", "overrides")
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Document:
    def __init__(self, content: bytes, source: str) -> None:
        self.source, self._text = source, yaml.decoded(content)
        documents = yaml.load_all(content, source, MAX_BYTES)  # first, since it enforces the limits
        nodes = [node for node in compose_all(self._text, CSafeLoader) if node.tag != _NULL]
        if not documents:
            raise Invalid(f"{source} is empty. A stack file has a `name` and `releases`.")
        if len(nodes) > 1:
            raise Invalid(f"{self._at(nodes[1])}: a second document starts here. A stack file has only one.")
        if not isinstance(documents[0], dict):
            raise Invalid(f"{self._at(nodes[0])}: a stack file is a mapping, with a `name` and `releases`.")
        self.tree: Tree = _retyped(documents[0], self._written(nodes[0]))

    def places(self, paths: Iterable[Sequence[object]]) -> list[str]:
        """The file and line of each path, or of as much of it as there is."""
        found = yaml.locate(self._text, (list(map(str, path)) for path in paths))
        return [f"{self.source}, line {place[0]}" if place else self.source for place in found]

    def error(self, path: Sequence[object], message: object) -> Invalid:
        return Invalid(f"{self.places([path])[0]}: {message}")

    def _written(self, node: Node) -> Any:
        """With every scalar as its text."""
        if not isinstance(node, MappingNode):
            return [self._written(item) for item in node.value] if isinstance(node, SequenceNode) else node.value
        mapping, lines = {}, dict[str, int]()
        for key, value in node.value:
            written = self._written(value)
            if key.tag == _MERGE:
                for merged in reversed(written) if isinstance(written, list) else [written]:
                    mapping.update(merged)
            elif key.value in lines:
                raise Invalid(f"{self._at(key)}: `{key.value}` is given twice, first on line {lines[key.value]}.")
            else:
                mapping[key.value], lines[key.value] = written, key.start_mark.line + 1
        return mapping

    def _at(self, node: Node) -> str:
        return f"{self.source}, line {node.start_mark.line + 1}"


def _retyped(typed: Any, written: Any, key: str = "") -> Any:
    if key == "values" or typed is None or written is None:
        return typed
    if isinstance(typed, list):
        return [_retyped(*pair, key) for pair in zip(typed, written, strict=True)]
    if not isinstance(typed, dict):
        return written if key in _TEXTS else typed
    if key in _MAPPINGS_OF_TEXT:
        return written
    return {name: _retyped(value, written.get(name), name) for name, value in typed.items()}
