"""Reading the snapshots that the controller keeps."""

from collections.abc import Iterable

from modules_app.hooks.config import KUBERNETES
from modules_app.models import Binding, Hook, SnapshotEntry
from project.common.trees import Tree


class Reader:
    """The snapshots of one run. Each is read once, so that all items of a batch agree."""

    def __init__(self, hook: Hook, at_hand: Iterable[Binding] = ()) -> None:
        self._hook = hook
        self._bindings = {each.position: each for each in at_hand if each.family == KUBERNETES}
        self._read: dict[int, list[Tree]] = {}

    def read(self, position: int) -> list[Tree]:
        if position not in self._bindings:
            self._bindings |= {each.position: each for each in self._hook.bindings.filter(family=KUBERNETES)}
        if position not in self._read:
            found = SnapshotEntry.objects.filter(binding=self._bindings.get(position))
            # Sorted here, because a database's collation may put `a-b` after `aa`.
            rows = sorted(found.values_list("namespace", "name", "entry"), key=lambda row: row[:2])
            self._read[position] = [entry for _, _, entry in rows]
        return self._read[position]

    @property
    def secret_bindings(self) -> list[str]:
        """Ask after reading."""
        return [binding.name for binding in self._bindings.values() if binding.kind == "Secret"]
