"""Previews that a later request can name, and the check that makes it safe to."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Generic

from django.utils import timezone

from project.common.errors import StalePlan
from project.common.targets import Target
from project.operations import kinds
from project.operations.kinds import M, R
from project.operations.models import Preview
from project.operations.planning import PART, Plan, PlannedStep, listed
from project.operations.stored import Unreadable

LIFETIME = timedelta(hours=24)


@dataclass(frozen=True)
class Kept(Generic[R]):
    request: R  # with the losses that its plan showed
    inputs: dict[str, str]


def keep(kind: kinds.Kind[R, M], target: Target, request: R, plan: Plan) -> Plan:
    """Stores what the plan was made from, and returns it with the id that names it."""
    stored = request.but(shown_losses=[loss.id for loss in plan.losses]).stored()
    kept = Preview.objects.create(kind=kind.name, target=target.key, request=stored, inputs=plan.inputs)
    return replace(described(kind, target, plan), id=str(kept.id))


def described(kind: kinds.Kind[R, M], target: Target, plan: Plan) -> Plan:
    steps = [PlannedStep(step.name, step.title) for step in kind.steps]
    return replace(plan, kind=kind.name, target=target.key, steps=steps)


def find(plan_id: uuid.UUID, target: Target | None, *among: kinds.Kind[R, M]) -> Kept[R]:
    """Without a `target` for a request that leaves even that to the plan. The caller checks who may reach it."""
    by_name = {kind.name: kind for kind in among}
    recent = Preview.objects.filter(id=plan_id, kind__in=by_name, created_at__gt=timezone.now() - LIFETIME)
    if kept := (recent.filter(target=target.key) if target else recent).first():
        with suppress(Unreadable):  # another version made it
            return Kept(by_name[kept.kind].request.read(kept.request), kept.inputs)
    raise StalePlan("That plan has expired, or was made for another change. Preview again.")


def require_fresh(planned: Mapping[str, str], current: Mapping[str, str]) -> None:
    differing = sorted(name for name in {*planned, *current} if planned.get(name) != current.get(name))
    if changed := [name for name in differing if PART not in name and name in planned and name in current]:
        parts = listed(
            part for whole, _, part in (name.partition(PART) for name in differing) if part and whole in changed
        )
        which = f" ({parts})" if parts else ""
        raise StalePlan(f"The plan is stale: {' and '.join(changed)} changed since the preview{which}. Preview again.")


def prune() -> None:
    Preview.objects.filter(created_at__lte=timezone.now() - LIFETIME).delete()
