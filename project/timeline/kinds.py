"""How a subject shows and reverts the entries that it records."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from project.accounts.roles import Actor
from project.controls.changes import Change
from project.timeline.models import Entry


@dataclass(frozen=True)
class Asked:
    """What a person adds to a revert."""

    plan: uuid.UUID | None = None
    overrides: Mapping[str, str] | None = None
    accept_refusals: Sequence[str] = ()


@dataclass(frozen=True)
class Kind:
    name: str
    label: str  # for a filter's list
    # As a unified diff, masked. It may read the cluster, and raise a `Problem`.
    diff: Callable[[Entry], str]
    # The subject's ordinary change, which names `Asked.plan` if there is one.
    revert: Callable[[Actor, Entry, Asked], Change]
    # Why some of a page's entries cannot be reverted, by id. It asks only the database, once for all.
    obstacles: Callable[[Sequence[Entry]], Mapping[int, str]] = field(default=lambda entries: {})
    # A revert also undoes the target's later entries of these kinds.
    undoes: tuple[str, ...] = ()


ALL: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    ALL[kind.name] = kind
    return kind
