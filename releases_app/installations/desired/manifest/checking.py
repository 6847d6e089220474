"""The parts from which the shape of a manifest is described. Each checks a value and returns it in one spelling."""

import difflib
import re
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

from project.common.errors import Invalid, TooLarge

MAX_WARNINGS = 200
MAX_ENTRIES = 1000  # of a list or mapping that each of as many hosts may get a copy of

_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "on", "enable", "enabled"), True),
    **dict.fromkeys(("0", "false", "no", "off", "disable", "disabled"), False),
}
_TYPES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a fraction"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Place:
    """Where a value was written. `place / "key" / 0` leads further down."""

    namespace: str = ""  # the installation's
    template: str = ""  # as namespace/name; empty in the installation itself
    path: str = ""
    warnings: dict[str, None] = field(default_factory=dict, compare=False, repr=False)  # an ordered set, shared

    def __truediv__(self, step: str | int) -> "Place":
        suffix = f"[{step}]" if isinstance(step, int) else f".{_shortened(step)}"
        return Place(self.namespace, self.template, (self.path + suffix).removeprefix("."), self.warnings)

    def __str__(self) -> str:
        return f"{self.path} (in the template {self.template})" if self.template else self.path

    def refusal(self, problem: str) -> Invalid:
        return Invalid(f"{self}: {problem}.")

    def wrong_type(self, wanted: str, value: Any) -> Invalid:
        """Never quotes the value, which may be a password."""
        return self.refusal(f"must be {wanted}, not {_TYPES.get(type(value), 'empty')}")

    def warn(self, problem: str) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings[f"{self}: {problem}."] = None
        else:
            self.warnings[f"spec: only the first {MAX_WARNINGS} warnings are listed."] = None


class Node(dict[str, Any]):
    """A checked mapping that knows where it was written, and after a merge where each of its fields was."""

    def __init__(self, place: Place, fields: Mapping[str, Any] | None = None) -> None:
        super().__init__(fields or {})
        self.place = place
        self.origins: dict[str, Place] = {}

    def place_of(self, key: str) -> Place:
        return self.origins.get(key) or self.place / key

    def part(self, *keys: str) -> "Node":
        """The mapping down there, or an empty one."""
        node = self
        for key in keys:
            node = node[key] if key in node else Node(node.place / key)
        return node

    def take(self, key: str, source: "Node") -> None:
        self[key], self.origins[key] = source[key], source.place_of(key)


Check = Callable[[Any, Place], Any]  # None means that the field counts as absent


@dataclass(frozen=True)
class Record:
    fields: Mapping[str, Check]
    keeps_unknown: bool = False  # for Kubernetes' own types, which gain fields with every version
    warns: bool = True

    def __call__(self, value: Any, place: Place) -> Node:
        node = Node(place)
        for key, item in mapping(value, place).items():
            if item is None:
                continue
            if key in self.fields:
                if (checked := self.fields[key](item, place / key)) is not None:
                    node[key] = checked
                continue
            if self.keeps_unknown:
                node[key] = item
            if self.warns:
                self._warn_of(key, place)
        return node

    def _warn_of(self, key: str, place: Place) -> None:
        fate = "is left for Kubernetes to judge" if self.keeps_unknown else "has no effect"
        hint = ""
        if len(place.warnings) < MAX_WARNINGS:
            spellings = {known.lower(): known for known in self.fields}
            for near in difflib.get_close_matches(key[:60].lower(), spellings, n=1, cutoff=0.75):
                hint = f"; it may be meant as {spellings[near]}"
        (place / key).warn(f"this field is unknown here and {fate}{hint}")


@dataclass(frozen=True)
class ListOf:
    item: Check

    def __call__(self, value: Any, place: Place) -> list[Any]:
        if not isinstance(value, list):
            raise place.wrong_type("a list", value)
        require_at_most(MAX_ENTRIES, value, place)
        # A bare dash is a shard or host with nothing of its own, and must keep its position.
        blank: Any = {} if isinstance(self.item, Record) else None
        checked = (self.item(blank if item is None else item, place / index) for index, item in enumerate(value))
        return [item for item in checked if item is not None]


@dataclass(frozen=True)
class Ignored:
    """A field that Altinity's operator knows and that changes nothing here. `unless` is what happens anyway."""

    reason: str
    check: Check = lambda value, place: value
    unless: Any = None

    def __call__(self, value: Any, place: Place) -> None:
        if self.check(value, place) not in (None, self.unless):
            place.warn(f"this has no effect: {self.reason}")


def anything(value: Any, place: Place) -> Any:
    return value


def mapping(value: Any, place: Place) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise place.wrong_type("a mapping", value)
    if not all(isinstance(key, str) for key in value):
        raise place.refusal("its keys must be text")
    return value


def verbatim(value: Any, place: Place) -> str | None:
    """Text whose spaces count, such as a password."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise place.wrong_type("text", value)
    return fit_for_xml(str(value), place) or None


def text(value: Any, place: Place) -> str | None:
    return (verbatim(value, place) or "").strip() or None


def fit_for_xml(value: str, place: Place) -> str:
    if _NOT_XML.search(value):
        raise place.refusal("holds a control character, which ClickHouse's configuration cannot")
    return value


def is_on(value: Any) -> bool:
    """Where nothing can be refused."""
    return _FLAGS.get(str(value).strip().lower(), False)


def flag(value: Any, place: Place) -> bool | None:
    word = str(value).strip().lower() if isinstance(value, str | int) else None
    if word == "":
        return None
    if word not in _FLAGS:
        raise place.refusal("must be yes or no (or true/false, on/off, 1/0, enabled/disabled)")
    return _FLAGS[word]


def whole(least: int = 0, most: int = 2**31 - 1) -> Check:
    def check(value: Any, place: Place) -> int:
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,10}", value.strip()):
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most or value % 1:
            raise place.refusal(f"must be a whole number from {least} to {most:,}")
        return int(value)

    return check


def one_of(*choices: str) -> Check:
    def check(value: Any, place: Place) -> str | None:
        if (word := text(value, place)) is None:
            return None
        for choice in choices:
            if choice.lower() == word.lower():
                return choice
        raise place.refusal(f"must be {' or '.join(choices)}, not {quoted(word)}")

    return check


def matching(pattern: str, rule: str) -> Check:
    def check(value: Any, place: Place) -> str | None:
        if (word := text(value, place)) is not None and not re.fullmatch(pattern, word):
            raise place.refusal(f"{quoted(word)} must be {rule}")
        return word

    return check


def require(node: Node, *keys: str) -> None:
    for key in keys:
        if key not in node:
            raise node.place_of(key).refusal("is required")


def require_at_most(limit: int, entries: Sized, place: Place) -> None:
    if len(entries) > limit:
        raise TooLarge(f"{place}: at most {limit:,} entries are allowed.")


def plain(value: Any) -> Any:
    """A copy made of ordinary dicts."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def quoted(word: str) -> str:
    return repr(_shortened(word))


def _shortened(word: str) -> str:
    return word if len(word) <= 120 else f"{word[:120]}…"
