"""Which single values differ between two trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from project.common.trees import Tree, digest


@dataclass(frozen=True)
class ValueChange:
    path: str  # with dots, as `helm --set` takes it
    action: str  # added, changed or removed
    before: Any = None
    after: Any = None


def between(before: Tree, after: Tree, containing: str = "") -> list[ValueChange]:
    """A list counts as one value. `containing` keeps those whose path has this text."""
    wanted = containing.strip().lower()
    return [change for change in _changes(before, after, "") if wanted in change.path.lower()]


def _changes(before: Tree, after: Tree, prefix: str) -> Iterator[ValueChange]:
    for key in sorted(before.keys() | after.keys(), key=str):
        path = prefix + str(key).replace(".", "\\.")
        old, new = before.get(key, {}), after.get(key, {})
        if isinstance(old, dict) and isinstance(new, dict) and (old or new):
            yield from _changes(old, new, f"{path}.")
        elif key not in before:
            yield ValueChange(path, "added", after=new)
        elif key not in after:
            yield ValueChange(path, "removed", before=old)
        elif digest(old) != digest(new):
            yield ValueChange(path, "changed", old, new)
