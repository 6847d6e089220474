"""Values that a hook reads and edits. Each edit is kept as a JSON Patch operation."""

import copy
from collections.abc import Sequence
from typing import Any

from modules_app.sdk.documents import frozen
from project.common.trees import Tree, pointer

ValuePath = str | Sequence[str | int]  # "gateway.hosts.0", or the parts one by one if a key holds a dot

_ABSENT = object()


class Values:
    def __init__(self, document: Tree | None) -> None:
        self._writable = document is not None
        self._document = document or {}
        self.patch: list[Tree] = []

    def get(self, path: ValuePath, default: Any = None) -> Any:
        """A copy: only `set` and `remove` change the values."""
        value = _at(self._document, _parts(path))
        return default if value is _ABSENT else copy.deepcopy(value)

    def as_dict(self) -> Tree:
        return copy.deepcopy(self._document)

    def __getitem__(self, path: ValuePath) -> Any:
        if path not in self:
            raise KeyError(f"There is no value at {pointer(_parts(path))}.")
        return self.get(path)

    def __contains__(self, path: ValuePath) -> bool:
        return _at(self._document, _parts(path)) is not _ABSENT

    def set(self, path: ValuePath, value: Any) -> None:
        """Parents that are missing or null become mappings."""
        if not self._writable:
            raise RuntimeError("Only module hooks and global hooks have values.")
        parts, value = _parts(path), frozen(value)
        while len(parts) > 1 and _at(self._document, parts[:-1]) in (_ABSENT, None):
            value = {parts.pop(): value}
        parent = _at(self._document, parts[:-1])
        if isinstance(parent, dict):
            parent[parts[-1]] = value
        elif isinstance(parent, list) and _at(parent, parts[-1:]) is not _ABSENT:
            parent[int(parts[-1])] = value
        else:
            reason = f"has no item {parts[-1]}" if isinstance(parent, list) else "is not a mapping"
            raise ValueError(f"Cannot set {pointer(_parts(path))}: {pointer(parts[:-1])} {reason}.")
        operation = "add" if isinstance(parent, dict) else "replace"  # in a list, `add` inserts
        self.patch.append({"op": operation, "path": pointer(parts), "value": copy.deepcopy(value)})

    def remove(self, path: ValuePath) -> None:
        """A missing path is left alone."""
        if path in self:
            parts = _parts(path)
            parent = _at(self._document, parts[:-1])
            del parent[int(parts[-1]) if isinstance(parent, list) else parts[-1]]
            self.patch.append({"op": "remove", "path": pointer(parts)})


def _parts(path: ValuePath) -> list[str]:
    parts = path.split(".") if isinstance(path, str) else [str(part) for part in path]
    if not parts or (isinstance(path, str) and not all(parts)):
        raise ValueError(f"{path!r} is not a path such as 'myModule.replicas'.")
    return parts


def _at(value: Any, parts: list[str]) -> Any:
    for part in parts:
        if isinstance(value, list) and part.isdecimal() and str(int(part)) == part and int(part) < len(value):
            value = value[int(part)]
        else:
            value = value.get(part, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
