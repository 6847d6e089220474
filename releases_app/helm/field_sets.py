"""Who manages which fields of an object, as its `managedFields` record it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from project.common.trees import Path, Tree, mapping_at, mappings_at

HELM = "helm"


@dataclass(frozen=True)
class Writer:
    manager: str = ""
    at: datetime | None = None  # of its latest write to the object; `kubectl scale` leaves none

    @property
    def moment(self) -> datetime:
        """Kubernetes keeps whole seconds, which would put an edit that is seen at once before what it followed."""
        now = datetime.now(UTC)
        return min(self.at + timedelta(milliseconds=999), now) if self.at else now


def last_writer(obj: Tree, paths: Iterable[Path], view: Tree | None = None, *, but: str = "") -> Writer:
    """Of these fields. Nobody owns a field that was removed. Indexes are those of `view`."""
    found = [
        Writer(str(entry.get("manager", "")), datetime.fromisoformat(entry["time"]) if entry.get("time") else None)
        for path in paths
        for entry in _owners(obj, path, view or obj)
        if entry.get("manager") != but
    ]
    return max(found, key=lambda each: each.at or datetime.max.replace(tzinfo=UTC), default=Writer())


def _owners(obj: Tree, path: Path, view: Tree) -> list[Tree]:
    entries = mappings_at(obj, "metadata", "managedFields")
    return [entry for entry in entries if _owns(mapping_at(entry, "fieldsV1"), view, path)]


def _owns(fields: Tree, value: Any, path: Path) -> bool:
    for step in path:
        if isinstance(value, list):
            value = value[int(step)] if int(step) < len(value) else None
            name = next((key for key in fields if _may_name(key, value)), "")
        else:
            value, name = mapping_at(value).get(step), f"f:{step}"
        if name not in fields:
            return False
        if not (fields := fields[name]):  # it is owned as a whole
            break
    return True


def _may_name(key: str, item: Any) -> bool:
    """A view lacks the parts of an item's key that are defaults, such as a port's protocol."""
    if not (key.startswith("k:") and isinstance(item, dict)):
        return False
    shared = [item[field] == part for field, part in json.loads(key[2:]).items() if field in item]
    return bool(shared) and all(shared)


def without_helms_updates(obj: Tree) -> Tree:
    """Without the fields that only Helm's client-side patches have set.

    Where Helm changes over to server-side apply, it first claims those fields, so the apply then removes them.
    """
    entries = mappings_at(obj, "metadata", "managedFields")
    is_patch = [(each.get("manager"), each.get("operation")) == (HELM, "Update") for each in entries]
    others = [mapping_at(each, "fieldsV1") for each, patch in zip(entries, is_patch, strict=True) if not patch]
    for entry, patch in zip(entries, is_patch, strict=True):
        if patch:
            obj = _without(obj, mapping_at(entry, "fieldsV1"), others)
    return obj


def managers_of(obj: Tree, *fields: str) -> set[str]:
    path = [f"f:{field}" for field in fields]
    return {
        str(entry.get("manager"))
        for entry in mappings_at(obj, "metadata", "managedFields")
        if path[-1] in mapping_at(entry, "fieldsV1", *path[:-1])
    }


def _without(value: Any, fields: Tree, others: list[Tree]) -> Any:
    if not isinstance(value, dict | list):
        return value
    kept = {}
    for place, item in value.items() if isinstance(value, dict) else enumerate(value):
        name = f"f:{place}" if isinstance(value, dict) else next((key for key in fields if _names(key, item)), "")
        if name not in fields:
            kept[place] = item
            continue
        shared = [other[name] for other in others if name in other]
        is_whole = not fields[name] or "." in fields[name]
        if shared or not is_whole:
            left = _without(item, fields[name], shared)
            if isinstance(value, list) and name.startswith("k:"):  # an item keeps the fields that identify it
                left = {key: item[key] for key in json.loads(name[2:]) if key in item} | left
            if shared or left:
                kept[place] = left
    return kept if isinstance(value, dict) else list(kept.values())


def _names(key: str, item: Any) -> bool:
    if key.startswith("v:"):
        return bool(json.loads(key[2:]) == item)
    return key.startswith("k:") and isinstance(item, dict) and json.loads(key[2:]).items() <= item.items()
