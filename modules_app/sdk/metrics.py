"""Prometheus metrics. Writing to a group first drops the series that earlier runs left in it."""

from collections.abc import Mapping, Sequence
from typing import Any

from modules_app.sdk.documents import frozen, given
from project.common.trees import Tree

Labels = Mapping[str, str] | None


class Metrics:
    def __init__(self) -> None:
        self.operations: list[Tree] = []

    def add(self, name: str, value: float = 1, *, labels: Labels = None, group: str | None = None) -> None:
        """Increases a counter."""
        self._note("add", labels, name=name, value=value, group=group)

    def set(self, name: str, value: float, *, labels: Labels = None, group: str | None = None) -> None:
        """Sets a gauge."""
        self._note("set", labels, name=name, value=value, group=group)

    def observe(
        self, name: str, value: float, *, buckets: Sequence[float], labels: Labels = None, group: str | None = None
    ) -> None:
        """Counts a value in a histogram."""
        self._note("observe", labels, name=name, value=value, buckets=list(buckets), group=group)

    def expire(self, group: str) -> None:
        self._note("expire", None, group=group)

    def _note(self, action: str, labels: Labels, **fields: Any) -> None:
        self.operations.append(frozen(given(action=action, **fields, labels=dict(labels) if labels else None)))
