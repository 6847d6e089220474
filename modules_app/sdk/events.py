"""The binding context: why a hook runs, and what its watches hold."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NoReturn

from modules_app.sdk.bindings import WatchEvent
from project.common.trees import Tree

EventType = Literal["Schedule", "Synchronization", "Event", "Group", "Validating", "Mutating", "Conversion"]


@dataclass(frozen=True)
class Entry:
    object: Tree = field(default_factory=dict)  # empty with keep_full_objects=False
    filter_result: Any = None


@dataclass(frozen=True)
class Event:
    binding: str  # a binding's name, or one of onStartup, beforeHelm and the like, which have no type
    type: EventType | None = None
    _: KW_ONLY
    watch_event: WatchEvent | None = None
    object: Tree = field(default_factory=dict)
    filter_result: Any = None
    objects: Sequence[Entry] = ()  # of a Synchronization
    group: str | None = None
    review: Tree = field(default_factory=dict)
    from_version: str | None = None
    to_version: str | None = None


class Snapshots(dict[str, list[Entry]]):
    def __missing__(self, name: str) -> NoReturn:
        # An empty list would have the hook act as if the objects did not exist.
        raise KeyError(f"This run has no snapshot `{name}`. It has: {', '.join(self) or 'none'}.")


def parse(items: Sequence[Tree]) -> tuple[list[Event], Snapshots]:
    latest = {name: entries for item in items for name, entries in (item.get("snapshots") or {}).items()}
    return [_event(item) for item in items], Snapshots({name: _entries(each) for name, each in latest.items()})


def _entries(entries: Sequence[Tree] | None) -> list[Entry]:
    return [Entry(entry.get("object") or {}, entry.get("filterResult")) for entry in entries or ()]


def _event(item: Tree) -> Event:
    return Event(
        item["binding"],
        item.get("type"),
        watch_event=item.get("watchEvent"),
        object=item.get("object") or {},
        filter_result=item.get("filterResult"),
        objects=_entries(item.get("objects")),
        group=item.get("groupName"),
        review=item.get("review") or {},
        from_version=item.get("fromVersion"),
        to_version=item.get("toVersion"),
    )
