"""Reading the snapshots that the controller keeps."""

from modules_app.hooks.config import KUBERNETES
from modules_app.models import Binding, Hook, SnapshotEntry
from project.common.trees import Tree


def entries(binding: Binding) -> list[Tree]:
    """Sorted here, because a database's collation may put `a-b` after `aa`."""
    rows = SnapshotEntry.objects.filter(binding=binding).values_list("namespace", "name", "entry")
    return [entry for _, _, entry in sorted(rows, key=lambda row: row[:2])]


class Reader:
    """The snapshots of one run. Each is read once, so that all items of a batch agree."""

    def __init__(self, hook: Hook) -> None:
        self._bindings = {each.position: each for each in Binding.objects.filter(hook=hook, family=KUBERNETES)}
        self._read: dict[int, list[Tree]] = {}

    def read(self, position: int) -> list[Tree]:
        if position not in self._read:
            self._read[position] = entries(binding) if (binding := self._bindings.get(position)) else []
        return self._read[position]

    @property
    def secret_bindings(self) -> list[str]:
        return [binding.name for binding in self._bindings.values() if binding.kind == "Secret"]
