"""The OpenAPI schemas of one section of values: their defaults and their checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from modules_app.values import keywords
from modules_app.values.violations import Location, Violations, listed
from project.common.errors import TooLarge
from project.common.trees import Tree, copied
from project.common.yaml import MAX_NODES

CONFIG_FILE = "config-values.yaml"
VALUES_FILE = "values.yaml"
RULES = "x-deckhouse-validations"
REQUIRED_FOR_HELM = "x-required-for-helm"


@dataclass(frozen=True)
class Schemas:
    """Plain JSON, with every `$ref` expanded. A schema that is None has no defaults and allows anything.

    The checks raise `Violations`. Their `key` is the section's name, and `source` is where the values came from.
    """

    config: Tree | None = None
    values: Tree | None = None
    folder: str = ""  # as messages name it

    def with_config_defaults(self, section: Tree) -> Tree:
        return self._with_defaults(self.config, CONFIG_FILE, section)

    def with_values_defaults(self, section: Tree) -> Tree:
        return self._with_defaults(self.values, VALUES_FILE, section)

    def check_config(self, section: Tree, key: str, source: str) -> None:
        if self.config is not None:
            self._check(self.config, CONFIG_FILE, self.with_config_defaults(section), key, source)

    def check_values(self, section: Tree, key: str, source: str) -> None:
        if self.values is not None:
            self._check(self.values, VALUES_FILE, section, key, source)

    def check_for_helm(self, section: Tree, key: str, source: str) -> None:
        if self.values is not None:
            self._check(_for_helm(self.values), VALUES_FILE, section, key, source)

    def _check(self, schema: Tree, file: str, section: Tree, key: str, source: str) -> None:
        # Rules are written for values of the right shape.
        found = keywords.check(schema, section) or list(islice(_broken_rules(schema, section, ()), keywords.MAX_FOUND))
        if found:
            raise Violations(f"{source}: {listed(found, key)} ({self._shown(file)}).", found)

    def _with_defaults(self, schema: Tree | None, file: str, section: Tree) -> Tree:
        filled: Tree = copied(section)  # the places that an alias joined may get different defaults
        # Defaults that are lists of objects with defaults multiply.
        if sum(islice(_fill(schema or {}, filled), MAX_NODES + 1)) > MAX_NODES:
            raise TooLarge(f"The defaults of {self._shown(file)} expand to more than {MAX_NODES:,} values.")
        return filled

    def _shown(self, file: str) -> str:
        return f"{self.folder}/{file}" if self.folder else file


def _fill(schema: Tree, value: Any) -> Iterator[int]:
    """Fills in place, yielding once for each value that it adds."""
    if isinstance(value, dict):
        for name, below in schema.get("properties", {}).items():
            if name not in value and below.get("default") is not None:
                yield from _each_value(below["default"])
                value[name] = copied(below["default"])
            yield from _fill(below, value.get(name))
    elif isinstance(value, list) and isinstance(schema.get("items"), dict):
        for item in value:
            yield from _fill(schema["items"], item)


def _each_value(value: Any) -> Iterator[int]:
    yield 1
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _each_value(item)


def _for_helm(schema: Tree) -> Tree:
    return {
        **schema,
        "required": [*schema.get("required", []), *schema.get(REQUIRED_FOR_HELM, [])],
        "properties": {name: _for_helm(below) for name, below in schema.get("properties", {}).items()},
    }


def _broken_rules(schema: Any, value: Any, path: Location) -> Iterator[tuple[Location, str]]:
    if not isinstance(schema, dict) or value is None:
        return
    if isinstance(value, dict):
        for name, item in value.items():
            below = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            yield from _broken_rules(below, item, (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _broken_rules(schema.get("items"), item, (*path, index))
    for rule in schema.get(RULES, ()):
        from modules_app.values import rules

        if message := rules.broken(rule["expression"], rule["message"], value):
            yield path, message
