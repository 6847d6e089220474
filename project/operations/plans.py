"""Previews that a later request can name, and the check that makes it safe to."""

import uuid
from collections.abc import Mapping
from datetime import timedelta

from django.utils import timezone

from project.common.errors import StalePlan
from project.common.trees import Tree
from project.operations import kinds
from project.operations.models import Plan
from project.operations.planning import PART, listed

LIFETIME = timedelta(hours=24)
# In a kept plan's request, and so in that of an operation which names the plan: the ids of the losses that it showed.
SHOWN_LOSSES = "shown_losses"


def keep(kind: kinds.Kind, target: str, request: Tree, inputs: Mapping[str, str], body: Tree) -> Tree:
    """Stores what the preview was made from, and returns it as it is shown."""
    request = {**request, SHOWN_LOSSES: [loss["id"] for loss in body.get("losses", ()) if "id" in loss]}
    plan = Plan.objects.create(kind=kind.name, target=target, request=request, inputs=dict(inputs))
    steps = [{"name": step.name, "title": step.title} for step in kind.steps]
    return {"id": str(plan.id), "kind": kind.name, "target": target, "steps": steps, **body}


def find(plan_id: uuid.UUID, kind: kinds.Kind, target: str) -> Plan:
    return _recent(id=plan_id, kind=kind.name, target=target)


def request_of(plan_id: uuid.UUID, *among: kinds.Kind) -> Tree:
    """For a request that leaves even its target to the plan. The caller checks who may reach that."""
    request: Tree = _recent(id=plan_id, kind__in=[kind.name for kind in among]).request
    return request


def _recent(**which: object) -> Plan:
    if not (plan := Plan.objects.filter(created_at__gt=timezone.now() - LIFETIME, **which).first()):
        raise StalePlan("That plan has expired, or was made for another change. Preview again.")
    return plan


def bound_request(preview: Tree) -> Tree:
    """The request that applies exactly this preview, or is refused as stale. Its requester has not seen the losses."""
    plan = Plan.objects.get(id=preview["id"])
    return {**plan.request, SHOWN_LOSSES: [], "planned_inputs": plan.inputs}


def require_fresh(planned: Mapping[str, str], current: Mapping[str, str]) -> None:
    differing = sorted(name for name in {*planned, *current} if planned.get(name) != current.get(name))
    if changed := [name for name in differing if PART not in name and name in planned and name in current]:
        parts = listed(
            part for whole, _, part in (name.partition(PART) for name in differing) if part and whole in changed
        )
        which = f" ({parts})" if parts else ""
        raise StalePlan(f"The plan is stale: {' and '.join(changed)} changed since the preview{which}. Preview again.")


def prune() -> None:
    Plan.objects.filter(created_at__lte=timezone.now() - LIFETIME).delete()
