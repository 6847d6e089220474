"""JSON-shaped data: values, manifests, patches."""

import copy
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from project.common.errors import Invalid, TooLarge

Tree = dict[str, Any]
Path = tuple[str, ...]  # keys, and indexes as text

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


def replacing(before: Tree, after: Tree) -> Tree:
    """The merge patch that turns one into the other."""
    patch: Tree = dict.fromkeys(before)
    for key, new in after.items():
        old = before.get(key)
        patch[key] = replacing(old, new) if isinstance(old, dict) and isinstance(new, dict) else new
    return patch


def copied(tree: Any, keeps: Callable[[Any], object] = lambda value: True) -> Any:
    """Without the keys whose value `keeps` refuses. Unlike `deepcopy`, it parts the places that a YAML alias joined."""
    if isinstance(tree, dict):
        return {key: copied(item, keeps) for key, item in tree.items() if keeps(item)}
    return [copied(item, keeps) for item in tree] if isinstance(tree, list) else tree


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


def mapping_in(text: str | bytes) -> Tree:
    """Empty unless the text is a JSON mapping."""
    with suppress(ValueError, RecursionError):
        return mapping_at(json.loads(text))
    return {}


def digest(*parts: Any) -> str:
    """A fingerprint that is short enough for a label value."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]


def escape_pointer(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def pointer(path: Iterable[str]) -> str:
    return "".join(f"/{escape_pointer(key)}" for key in path)


def same(one: Any, other: Any) -> bool:
    """Unlike ==, this tells 1 from true. Either may be `ABSENT`."""
    return one is other if ABSENT in (one, other) else digest(one) == digest(other)


def equal(one: Any, other: Any) -> bool:
    """As the API server compares single values: 1 is 1.0, but not true."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def side_by_side(
    one: Any, other: Any, opens: Callable[[Any, Any], object], path: Path = ()
) -> Iterator[tuple[Path, Any, Any]]:
    """Walks two trees together, into each pair of values that `opens`, and gives all other pairs, in their order.

    `ABSENT` stands in for what only the other side has.
    """
    if not opens(one, other):
        yield path, one, other
        return
    left, right = _parts(one), _parts(other)
    for key in {**left, **right}:
        yield from side_by_side(left.get(key, ABSENT), right.get(key, ABSENT), opens, (*path, str(key)))


def _parts(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}


def leaves(tree: Tree) -> Iterator[tuple[Path, Any]]:
    """A list or an empty mapping counts as one value."""
    found = side_by_side(tree, ABSENT, lambda value, _: isinstance(value, dict) and value)
    return ((path, value) for path, value, _ in found if path)


def scalars(tree: Any) -> Iterator[tuple[Path, Any]]:
    """Also those in lists."""
    return (each[:2] for each in side_by_side(tree, ABSENT, lambda value, _: isinstance(value, dict | list)))


def texts(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from texts(item)
    elif isinstance(tree, str):
        yield tree


def changed_leaves(before: Tree, after: Tree) -> Iterator[tuple[Path, Any]]:
    """The values of `after` that are new or different."""
    return ((path, value) for path, value in leaves(after) if value != {} and not same(lookup(before, path), value))


def changed_paths(before: Tree, after: Tree) -> Iterator[str]:
    """JSON pointers to what differs. A list counts as one value."""
    pairs = side_by_side(before, after, lambda old, new: isinstance(old, dict) and isinstance(new, dict))
    return map(pointer, sorted(path for path, old, new in pairs if not same(old, new)))


def dropped_paths(before: Tree, after: Tree, prefix: str = "") -> Iterator[str]:
    """JSON pointers to the values that only `before` has."""
    return (prefix + pointer(path) for path, _ in leaves(before) if lookup(after, path) is ABSENT)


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
