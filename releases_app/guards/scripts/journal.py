"""Which upgrade scripts were started, and how they ended. It is kept in the cluster, to outlive the database."""

import hashlib
import json
from dataclasses import asdict, dataclass

from project.clusters import access
from project.common.errors import Conflict
from project.common.trees import Tree, mapping_at
from project.kube import writes
from project.kube.state import StateObject

STARTED, SUCCEEDED, FAILED, UNKNOWN = "started", "succeeded", "failed", "unknown"
KEPT_ENTRIES = 64


@dataclass(frozen=True)
class Entry:
    key: str
    state: str
    started_at: str
    request: str  # the one that started it, or that was told of its failure
    pod: str
    container: str
    container_id: str
    folder: str  # in the container; no two runs share one
    detail: str = ""
    basis: str = ""  # the installation that it ran on

    def is_about(self, basis: str) -> bool:
        """An outcome is spent once the old version has been put back. An open question never is."""
        return self.basis == basis or self.state in (STARTED, UNKNOWN)


@dataclass(frozen=True)
class Journal:
    cluster: str
    namespace: str
    name: str  # of what is upgraded, such as `release-shop`

    @property
    def config_map(self) -> str:
        return f"quarterdeck-scripts-{self.name}"

    def read(self, key: str) -> Entry | None:
        return self._entry(self._object.read(), key)

    @writes.despite_conflicts
    def write(self, key: str, entry: Entry, *, replacing: Entry | None) -> None:
        """Of two writers that read the same entry, only one gets through."""
        found = self._object.read()
        if self._entry(found, key) != replacing:
            raise Conflict(f"Someone else has just changed the script's entry in the ConfigMap {self.config_map}.")
        dropped = dict.fromkeys(_surplus(mapping_at(found, "data")))
        self._object.write(found, {**dropped, _slot(key): json.dumps(asdict(entry))})

    def delete(self) -> None:
        self._object.delete(self._object.read())

    @property
    def _object(self) -> StateObject:
        return StateObject(access.client(self.cluster), self.namespace, self.config_map)

    def _entry(self, found: Tree | None, key: str) -> Entry | None:
        if (text := mapping_at(found, "data").get(_slot(key))) is None:
            return None
        if not (entry := _parse(text)):
            raise Conflict(
                f"The entry {_slot(key)} of the ConfigMap {self.config_map} is damaged, so nobody knows "
                "whether the script has run. Remove the entry to run it."
            )
        return entry


def _slot(key: str) -> str:
    return "script-" + hashlib.sha256(key.encode()).hexdigest()[:24]


def _parse(text: str) -> Entry | None:
    try:
        entry = Entry(**json.loads(text))
    except (ValueError, TypeError):
        return None
    is_sound = all(isinstance(value, str) for value in asdict(entry).values())
    return entry if is_sound and entry.state in (STARTED, SUCCEEDED, FAILED, UNKNOWN) else None


def _surplus(data: dict[str, str]) -> list[str]:
    """The slots to drop, to leave room for one more. Entries without an outcome are the last to go."""
    entries = {slot: entry for slot, text in data.items() if (entry := _parse(text))}
    order = sorted(entries, key=lambda slot: (entries[slot].state in (STARTED, UNKNOWN), entries[slot].started_at))
    return order[: -(KEPT_ENTRIES - 1)]
