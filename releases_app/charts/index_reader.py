"""Turns index.yaml into one JSON line for each chart, and a last one that says what was left out.

Run as `python -m releases_app.charts.index_reader FILE`. It is a process of its own because a large index takes
seconds of the interpreter, which the controller's watches and the web server's requests would have to share.

Every scalar stays text, so `version: 1.10` is not 1.1, and only one entry at a time is built.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from project.common.errors import Invalid, TooLarge
from project.common.trees import MAX_DEPTH
from project.common.yaml import BAD_TAG, decoded
from releases_app.charts import entries, ordering
from releases_app.charts.entries import Entries, Entry

MAX_CHARTS = 10_000
MAX_VALUES_PER_ENTRY = 100_000
MAX_ANCHORED_VALUES = 1_000_000
REFUSED = 3

_FORBIDDEN_IN_YAML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{64})")
_NULLS = ("", "~", "null", "Null", "NULL")


class _Index:
    def __init__(self, text: str) -> None:
        self._parser: Any = yaml.CSafeLoader(text)
        self._anchors: dict[str, Any] = {}
        self._values_left = self._anchored = 0
        self.skipped = 0
        self.first_skipped = ""

    def charts(self) -> Iterator[tuple[str, Entries]]:
        while self._parser.check_event(yaml.StreamStartEvent) or self._parser.check_event(yaml.DocumentStartEvent):
            self._parser.get_event()
        is_index = False
        for key in self._keys() if self._parser.check_event(yaml.MappingStartEvent) else ():
            is_index |= key == "entries"
            if key == "entries" and self._parser.check_event(yaml.MappingStartEvent):
                yield from ((name, found) for name in self._keys() if (found := self._versions(name)))
            elif self._next_value() and key == "entries":
                raise Invalid("its `entries` must map each chart's name to its versions")
        if not is_index:
            raise Invalid("it has no `entries`, so the address is not that of a Helm repository")

    def _keys(self) -> Iterator[str]:
        """Of the mapping that starts here. The caller reads each value."""
        self._parser.get_event()
        while not self._parser.check_event(yaml.MappingEndEvent):
            yield entries.line(self._next_value(), 300)
        self._parser.get_event()

    def _versions(self, name: str) -> Entries:
        found: Entries = {}
        if not self._parser.check_event(yaml.SequenceStartEvent):
            if self._next_value():
                self._skip(f"{name} is not a list of versions")
            return found
        self._parser.get_event()
        while not self._parser.check_event(yaml.SequenceEndEvent):
            fields = self._next_value()
            try:
                found.setdefault(*_entry(name, fields))
            except ValueError as flaw:
                self._skip(f"{name} {flaw}")
            if len(found) > 2 * entries.MAX_VERSIONS:
                found = entries.ordered(found)
        self._parser.get_event()
        return entries.ordered(found)

    def _skip(self, why: str) -> None:
        self.skipped += 1
        self.first_skipped = self.first_skipped or why

    def _next_value(self) -> Any:
        self._values_left = MAX_VALUES_PER_ENTRY
        value = self._value(self._parser.get_event(), 0)
        return value if self._values_left >= 0 else None

    def _value(self, event: Any, depth: int) -> Any:
        """An alias shares its anchor's value, so it cannot multiply the work."""
        if depth > MAX_DEPTH:
            raise TooLarge(f"line {event.start_mark.line + 1} is nested more than {MAX_DEPTH} levels deep")
        before, self._values_left = self._values_left, self._values_left - 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        elif isinstance(event, yaml.AliasEvent):
            return self._anchors.get(event.anchor or "")
        else:
            value = []
            while not isinstance(inner := self._parser.get_event(), yaml.CollectionEndEvent):
                item = self._value(inner, depth + 1)
                if self._values_left >= 0:
                    value.append(item)
            if isinstance(event, yaml.MappingStartEvent):
                value = {key: item for key, item in zip(value[::2], value[1::2], strict=False) if isinstance(key, str)}
        if event.anchor and self._anchored < MAX_ANCHORED_VALUES:
            self._anchors[event.anchor] = value
            self._anchored += before - self._values_left
        return value


def _entry(name: str, fields: Any) -> tuple[str, Entry]:
    if not entries.NAME.fullmatch(name):
        raise ValueError("is not a chart's name")
    if not isinstance(fields, dict):
        raise ValueError("has an entry that is not a mapping, or is too large")
    if isinstance(inherited := fields.get("<<"), dict):
        fields = inherited | fields
    if ordering.parse(version := entries.line(fields.get("version"), 200)) is None:
        raise ValueError(f"has the version {version!r}, which is not a semantic version")
    urls = fields.get("urls")
    if not (isinstance(urls, list) and urls and (url := entries.line(urls[0], 2000))):
        raise ValueError(f"{version} has no `urls`")
    digest = entries.line(fields.get("digest"), 100).lower()
    if not (checked := _DIGEST.fullmatch(digest)) and digest:
        raise ValueError(f"{version} has a digest that is not SHA-256")
    return version, {
        **entries.described(fields),
        "url": url,
        "digest": checked[1] if checked else "",
        "created": entries.line(fields.get("created"), 40),
    }


def _text(path: Path) -> str:
    """One stray byte in a description must not cost the whole index."""
    return _FORBIDDEN_IN_YAML.sub("\ufffd", decoded(path.read_bytes()))


def _print_charts(path: Path) -> None:
    index = _Index(_text(path))
    for count, (name, versions) in enumerate(index.charts(), 1):
        if count > MAX_CHARTS:
            raise TooLarge(f"it has more than {MAX_CHARTS:,} charts")
        leading = entries.leading(versions)
        for version, entry in versions.items():
            if version != leading:
                del entry["description"], entry["keywords"]
        print(json.dumps([name, versions]))
    print(json.dumps([index.skipped, index.first_skipped]))


def convert(path: Path) -> None:
    try:
        _print_charts(path)
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        raise Invalid(f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}") from None
    except UnicodeDecodeError:
        raise Invalid(BAD_TAG) from None


def main() -> None:
    os.nice(5)
    try:
        convert(Path(sys.argv[1]))
    except Invalid as problem:
        print(problem, file=sys.stderr)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main()
