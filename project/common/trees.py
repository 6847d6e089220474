"""JSON-shaped data: values, manifests, patches."""

import copy
import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from project.common.errors import Invalid, TooLarge

Tree = dict[str, Any]

MAX_DEPTH = 100
ABSENT = object()


def merge(*layers: Tree) -> Tree:
    """Later layers win. Mappings merge; lists, scalars and null replace. The result shares nothing with the layers."""
    merged: Tree = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = merged.get(key)
                merged[key] = merge(below, value) if isinstance(below, dict) else merge(value)
            else:
                merged[key] = copy.deepcopy(value)
    return merged


def at(tree: Any, *path: str) -> Any:
    """None if anything on the way is missing or no mapping."""
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def lookup(tree: Any, path: Iterable[str]) -> Any:
    """As `at`, but tells a null from a missing key, which gives `ABSENT`."""
    for key in path:
        tree = tree.get(key, ABSENT) if isinstance(tree, dict) else ABSENT
    return tree


def mapping_at(tree: Any, *path: str) -> Tree:
    found = at(tree, *path)
    return found if isinstance(found, dict) else {}


def mappings_at(tree: Any, *path: str) -> list[Tree]:
    """The mappings in the list there."""
    found = at(tree, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def digest(*parts: Any) -> str:
    """A fingerprint that is short enough for a label value."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]


def escape_pointer(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def changed_paths(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """JSON pointers to what differs. A list counts as one value."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            below = f"{path}/{escape_pointer(key)}"
            if key in before and key in after:
                yield from changed_paths(before[key], after[key], below)
            else:
                yield below
    elif digest(before) != digest(after):  # unlike ==, this tells 1 from true
        yield path


def require_portable(value: Any, source: str, depth: int = 0) -> None:
    """Refuses what Python's JSON reader lets through but Helm and the database do not."""
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise TooLarge(f"{source} is nested more than {MAX_DEPTH} levels deep.")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            require_portable(item, source, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise Invalid(f"{source} holds the number {value}, which JSON cannot represent.")
    elif isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Invalid(f"{source} holds text with half of a surrogate pair.") from None


def dropped_paths(before: Tree, after: Any, path: str = "") -> Iterator[str]:
    """JSON pointers to the values that only `before` has. A list counts as one value."""
    for key, value in before.items():
        below, successor = f"{path}/{escape_pointer(key)}", lookup(after, [key])
        if isinstance(value, dict) and value:
            yield from dropped_paths(value, successor, below)
        elif successor is ABSENT:
            yield below
