"""The settings form that a config schema describes.

A field that comes back as it was shown, or does not come back, keeps its value exactly. So an untouched form changes
nothing, whatever the section holds. `read` only parses: the caller restores secrets, then checks against the schema.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from modules_app.values import controls, keywords
from modules_app.values.controls import UNSET, Kind
from modules_app.values.violations import Found, Location, Violations, dotted, listed
from project.common.trees import Tree, escape_pointer


@dataclass(frozen=True)
class Field:
    path: Location
    kind: Kind
    title: str = ""
    description: str = ""
    required: bool = False
    unknown: bool = False  # the schema does not allow this key
    hints: list[str] = field(default_factory=list)
    text: str = ""
    placeholder: str = ""
    choices: list[tuple[str, str]] = field(default_factory=list)  # what is posted, and its caption
    errors: list[str] = field(default_factory=list)
    children: list["Field"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return _name(self.path)

    @property
    def key(self) -> str:
        return str(self.path[-1]) if self.path else "Settings"

    @property
    def rows(self) -> int:
        return min(max((self.text or self.placeholder).count("\n") + 1, 2), 14)


@dataclass(frozen=True)
class _Slot:
    """A place in the section, with what the schema and the values say about it."""

    path: tuple[str, ...]
    schema: Tree
    value: Any
    inherited: Any = UNSET
    required: bool = False
    unknown: bool = False

    @property
    def kind(self) -> Kind:
        if self.path:
            return controls.kind_of(self.schema, self.path[-1], self.value, self.inherited)
        return "group" if self.schema.get("properties") or not _admits_more(self.schema) else "yaml"

    def children(self) -> Iterator["_Slot"]:
        """The schema's properties, then the other keys that are set."""
        known = self.schema.get("properties", {})
        values, inherited = (tree if isinstance(tree, dict) else {} for tree in (self.value, self.inherited))
        for key in {**known, **values}:
            yield _Slot(
                (*self.path, key),
                known.get(key, {}),
                values.get(key, UNSET),
                inherited.get(key, UNSET),
                required=key in self.schema.get("required", ()),
                unknown=key not in known and not _admits_more(self.schema),
            )


def fields(
    schema: Tree, config: Tree, inherited: Tree, posted: Mapping[str, str] | None = None, found: Found | None = None
) -> list[Field]:
    """`posted` and `found` show a refused form again, as it was typed and with each violation at its field."""
    root = _field(_Slot((), schema, config, inherited), posted or {}, found or [])
    return root.children if root.kind == "group" else [root]


def read(schema: Tree, config: Tree, posted: Mapping[str, str]) -> Tree:
    found: Found = []
    section = _read(_Slot((), schema, copy.deepcopy(config)), posted, found)
    if section is not UNSET and not isinstance(section, dict):
        found.append(((), "must be a mapping of `key: value` lines"))
    if found:
        raise Violations(f"The form: {listed(found)}.", found)
    return {} if section is UNSET else dict(section)


def _name(path: Location) -> str:
    """A JSON pointer, percent-encoded because browsers rewrite line breaks in names and an id may hold no space."""
    return "/" + "/".join(quote(escape_pointer(str(key)), safe="") for key in path)


def _admits_more(schema: Tree) -> bool:
    return schema.get("additionalProperties") is not False or bool(schema.get("patternProperties"))


def _typed(slot: _Slot, posted: Mapping[str, str]) -> str | None:
    text = posted.get(_name(slot.path))
    return None if text is None else text.replace("\r\n", "\n")


def _field(slot: _Slot, posted: Mapping[str, str], found: Found) -> Field:
    kind, depth = slot.kind, len(slot.path)
    found = [(path, message) for path, message in found if path[:depth] == slot.path]
    children = [_field(child, posted, found) for child in slot.children()] if kind == "group" else []
    shown_below = {child.path for child in children}
    described = Field(
        slot.path,
        kind,
        title=slot.schema.get("title", ""),
        description=slot.schema.get("description", "").strip(),
        required=slot.required,
        unknown=slot.unknown,
        errors=[
            f"{dotted(path[depth:]) or 'This'} {message}."
            for path, message in found
            if path[: depth + 1] not in shown_below
        ],
        children=children,
    )
    if kind == "group":
        return described
    typed = _typed(slot, posted)
    return replace(
        described,
        hints=_hints(slot),
        text=controls.text_of(kind, slot.value) if typed is None else typed,
        placeholder="" if kind == "select" else controls.text_of(kind, slot.inherited),
        choices=_choices(slot) if kind == "select" else [],
    )


def _choices(slot: _Slot) -> list[tuple[str, str]]:
    inherited = "not set" if slot.inherited is UNSET else controls.caption(slot.inherited)
    options = controls.options(slot.schema, slot.value)
    return [("", f"Inherit ({inherited})"), *((controls.text_of("select", o), controls.caption(o)) for o in options)]


def _hints(slot: _Slot) -> list[str]:
    schema, hints = slot.schema, []
    types = " or ".join(keywords.TYPES[name] for name in keywords.types_of(schema))
    if slot.kind == "yaml":
        hints.append(f"{types} in YAML" if types else "YAML")
    elif slot.kind == "number":
        hints.append(types)
    hints += [limit for keyword in schema if (limit := keywords.bound(keyword, schema))]
    hints += [f"{keyword} {schema[keyword]}" for keyword in ("format", "pattern") if keyword in schema]
    return hints


def _read(slot: _Slot, posted: Mapping[str, str], found: Found) -> Any:
    kind = slot.kind
    if kind == "group":
        return _read_group(slot, posted, found)
    typed = _typed(slot, posted)
    if typed is None or typed == controls.text_of(kind, slot.value):
        return slot.value
    try:
        return controls.parse(kind, slot.schema, typed, slot.value)
    except ValueError as error:
        found.append((slot.path, str(error)))
        return slot.value


def _read_group(slot: _Slot, posted: Mapping[str, str], found: Found) -> Any:
    before = {} if slot.value is UNSET else slot.value
    after = {**before, **{child.path[-1]: _read(child, posted, found) for child in slot.children()}}
    group = {key: value for key, value in after.items() if value is not UNSET}
    # A group goes with its last value, but one that was written as `{}` stays: that switches its defaults on.
    return group if group or slot.value == {} else UNSET
