"""How a subject shows and reverts the entries that it records."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from django.db.models import Q
from ninja import Schema

from project.accounts.roles import Actor
from project.common.errors import Conflict
from project.common.trees import Tree
from project.controls.changes import Change
from project.operations.schemas import PlanOut
from project.timeline.models import Entry


@dataclass(frozen=True)
class Asked:
    """What a person adds to a revert."""

    plan: uuid.UUID | None = None
    overrides: Mapping[str, str] | None = None
    accept_refusals: Sequence[str] = ()
    force_conflicts: bool | None = None
    ask_about_losses: bool = False  # even about those that `plan` showed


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
    # Of those, only the ones that this holds for. It is given the reverted entry, and the later one.
    overlaps: Callable[[Entry, Entry], bool] = field(default=lambda entry, later: True)
    # Where those are, for a change that reaches beyond its own target.
    reaches: Callable[[Entry], Q] = field(default=lambda entry: Q(target=entry.target))
    # Entries that are later whatever their time says.
    also_later: Callable[[Entry], Q] = field(default=lambda entry: Q(pk__in=[]))
    is_found_late: bool = False  # by a check, which the turn of health that it caused may have set off
    # Whom pages offer the revert. `revert` checks for itself.
    is_offered_to: Callable[[Actor], bool] = field(default=lambda actor: actor.is_operator)
    # For a subject whose plans have more to show: in the API, and on the page with what its template needs.
    plan_schema: type[Schema] = PlanOut
    template: str = "parts/plan_to_apply.html"
    preview: Callable[[Change], Tree] = field(default=lambda change: {"plan": change.preview()})


ALL: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    ALL[kind.name] = kind
    return kind


def named(name: str) -> Kind:
    """Another version of Quarterdeck may have recorded a kind that this one lacks."""
    why = "Another version of Quarterdeck recorded it."

    def refuse(*_: object) -> NoReturn:
        raise Conflict(why)

    return ALL.get(name) or Kind(name, name, refuse, refuse, lambda entries: {each.id: why for each in entries})
