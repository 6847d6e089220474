"""Which single values differ between two trees."""

from dataclasses import dataclass
from typing import Any

from project.common.trees import ABSENT, Path, Tree, same, side_by_side


@dataclass(frozen=True)
class ValueChange:
    path: str  # with dots, as `helm --set` takes it
    action: str  # added, changed or removed
    before: Any = None
    after: Any = None


def between(before: Tree, after: Tree, containing: str = "") -> list[ValueChange]:
    """A list counts as one value. `containing` keeps those whose path has this text."""
    wanted = containing.strip().lower()
    pairs = sorted(side_by_side(before, after, _opens), key=lambda pair: pair[0])
    changes = (_change(path, old, new) for path, old, new in pairs if not same(old, new))
    return [change for change in changes if wanted in change.path.lower()]


def _opens(*sides: Any) -> bool:
    """A mapping that is added or removed is told by its values, unless it has none."""
    present = [side for side in sides if side is not ABSENT]
    return all(isinstance(side, dict) for side in present) and any(present)


def _change(path: Path, old: Any, new: Any) -> ValueChange:
    dotted = ".".join(key.replace(".", "\\.") for key in path)
    if old is ABSENT:
        return ValueChange(dotted, "added", after=new)
    return ValueChange(dotted, "removed", before=old) if new is ABSENT else ValueChange(dotted, "changed", old, new)
