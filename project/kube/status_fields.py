"""Reads what an object reports. A field of the wrong type counts as absent."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from project.common.trees import Tree, at, mappings_at


def condition(obj: Tree, kind: str, status: str = "") -> Tree:
    conditions = (each for each in mappings_at(obj, "status", "conditions") if each.get("type") == kind)
    return next((each for each in conditions if status in ("", str(each.get("status")))), {})


def explained(report: Tree) -> str:
    return ": ".join(filter(None, (text_at(report, "reason"), text_at(report, "message"))))


def text_at(tree: Any, *path: str) -> str:
    return found if isinstance(found := at(tree, *path), str) else ""


def count_at(tree: Any, *path: str, default: int = 0) -> int:
    return found if type(found := at(tree, *path)) is int else default


def time_at(tree: Any, *path: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text_at(tree, *path)).astimezone(UTC)
    return None


def timestamp() -> str:
    """Now, as Kubernetes writes it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_going(obj: Tree | None) -> bool:
    """Whether it is deleted, and only waits for its finalizers or its grace period."""
    return bool(at(obj, "metadata", "deletionTimestamp"))
