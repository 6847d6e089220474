"""A chart's own texts as a person may see them: with secrets masked, and with their comments in place."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from yaml import CSafeLoader, MappingNode, Node, ScalarNode, SequenceNode, YAMLError, compose_all

from project.common import yaml
from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.trees import Tree
from project.storage import keys
from releases_app.helm.charts import Chart, Dependency

_CODE = re.compile(r"`[^`]+`")
_COMMENT = re.compile(r"(?<!\S)#.*")
_SETTING = re.compile(r"[#\s-]*+[\w.-]++\s*+[:=]")
_FACTS = {"App version": "appVersion", "Kubernetes": "kubeVersion", "Home": "home"}
_SAMPLES = ("default", "const", "examples", "enum")


@dataclass(frozen=True)
class Shown:
    """A file that cannot be read hides no other. `flaws` names it."""

    chart: Chart
    revealed: bool = False

    @cached_property
    def _masker(self) -> Masker:
        return keys.new_masker().learn_names(self.chart.name).learn_values(*self.chart.defaults)

    @cached_property
    def _defaults(self) -> Tree:
        return yaml.load_mapping(self.chart.values_text, "values.yaml")

    @cached_property
    def readme(self) -> str:
        """Its tables repeat the defaults as code. Prose is left alone, since a default password is often a word."""
        if self.revealed:
            return self.chart.readme
        return _CODE.sub(lambda code: self._masker.text(code[0]), self.chart.readme)

    @cached_property
    def values(self) -> str:
        text = self.chart.values_text
        if self.revealed:
            return text
        try:
            tree = self._defaults
        except Invalid:
            return ""  # nothing would tell its secrets from the rest
        masked = self._masker.values(tree)
        with suppress(Invalid, YAMLError):
            edited = _COMMENT.sub(lambda comment: self._comment(comment[0]), _edited(text, tree, masked))
            if yaml.load_mapping(edited, "values.yaml") == masked:
                return edited
        return yaml.dump(masked)

    @cached_property
    def schema(self) -> Tree | None:
        with suppress(Invalid):
            schema: Tree | None = self.chart.schema if self.revealed else self._masked_schema(self.chart.schema, ())
            return schema
        return None

    @cached_property
    def dependencies(self) -> list[Dependency]:
        with suppress(Invalid):
            return [
                Dependency(**{**vars(each), "repository": self._masker.values(each.repository)})
                for each in self.chart.dependencies
            ]
        return []

    @property
    def facts(self) -> dict[str, str]:
        return {label: text[:300] for label, field in _FACTS.items() if (text := self.chart.fact(field))}

    @cached_property
    def refusal(self) -> str:
        """Why it cannot be installed, if it cannot."""
        return _flaw(self.chart.require_installable)

    @cached_property
    def flaws(self) -> list[str]:
        flaws = [_flaw(lambda: self._defaults), _flaw(lambda: self.chart.schema)]
        return list(filter(None, flaws))

    def _comment(self, text: str) -> str:
        """A setting that is commented out may hold a secret. A sentence about one does not."""
        return str(self._masker.values(text)) if _SETTING.match(text) or "://" in text else text

    def _masked_schema(self, schema: Any, path: tuple[str, ...]) -> Any:
        """Masks each sample as it would be masked at its place in the values."""
        if isinstance(schema, list):
            return [self._masked_schema(each, path) for each in schema]
        if not isinstance(schema, dict):
            return schema
        masked = {}
        for keyword, value in schema.items():
            if keyword in _SAMPLES:
                masked[keyword] = self._masker.values(value, path)
            elif keyword in ("properties", "definitions", "$defs") and isinstance(value, dict):
                masked[keyword] = {name: self._masked_schema(each, (*path, name)) for name, each in value.items()}
            else:
                masked[keyword] = self._masked_schema(value, path)
        return masked


def _flaw(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except Invalid as problem:
        return str(problem)
    return ""


def _edited(text: str, tree: Tree, masked: Tree) -> str:
    """Replaces only the scalars that differ. It refuses a text that says more than its tree holds."""
    documents = list(compose_all(text, CSafeLoader))
    if len(documents) > 1 or any(map(_repeats_a_key, documents)):
        raise Invalid("Some values are overridden, and so were never looked at for secrets.")
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    changes = {
        (starts[node.start_mark.line] + node.start_mark.column, starts[node.end_mark.line] + node.end_mark.column): new
        for document in documents
        for node, new in _differences(document, tree, masked)
        if node.end_mark.line < len(starts)
    }
    parts, position = [], 0
    for (start, end), new in sorted(changes.items()):
        parts += [text[position:start], json.dumps(new, ensure_ascii=False)]
        position = start + len(text[start:end].rstrip())
    return "".join([*parts, text[position:]])


def _repeats_a_key(node: Node) -> bool:
    if isinstance(node, MappingNode):
        is_repeated = len({key.value for key, _ in node.value}) < len(node.value)
        return is_repeated or any(_repeats_a_key(value) for _, value in node.value)
    return isinstance(node, SequenceNode) and any(map(_repeats_a_key, node.value))


def _differences(node: Node, plain: Any, masked: Any) -> Iterator[tuple[Any, Any]]:
    if plain == masked:
        return
    if isinstance(node, MappingNode) and isinstance(plain, dict):
        for key, value in node.value:
            if isinstance(key, ScalarNode) and key.value in plain:
                yield from _differences(value, plain[key.value], masked[key.value])
    elif isinstance(node, SequenceNode) and isinstance(plain, list):
        for each in zip(node.value, plain, masked, strict=False):
            yield from _differences(*each)
    else:
        yield node, masked
