"""What it takes to undo a rollout."""

import uuid

from django.db.models import QuerySet

from project.operations.planning import listed
from project.operations.rollouts import UNDO_STAGE, Action
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import Placement, Rollout

UNDOABLE = (Action.INSTALL, Action.UPGRADE)


def wish_for(placement: Placement) -> Wish:
    request, was_installed = placement.request, placement.action == Action.INSTALL
    known = request.get("known_records", [])
    if was_installed:
        options = {"keep_history": bool(known)}  # that of an earlier release of this name
    else:
        options = {name: request[name] for name in ("force_conflicts", "wait", "timeout") if name in request}
    return Wish(
        stage=UNDO_STAGE,
        cluster=placement.cluster,
        namespace=placement.namespace,
        name=placement.name,
        goal=Goal.UNDO,
        options=options,
        writer=placement.writer,
        was_installed=was_installed,
        known_records=known,
        hazard=placement.hazard,
    )


def begun(rollout: uuid.UUID) -> QuerySet[Placement]:
    """Newest first."""
    return Placement.objects.filter(rollout=rollout, turn__isnull=False).order_by("-turn")


def wishes_for(rollout: Rollout) -> tuple[list[Wish], list[str]]:
    """One at a time, with notes on what cannot be undone."""
    found, final = list[Wish](), []
    for each in begun(rollout.id).defer("wish", "plan"):
        if each.action in UNDOABLE:
            found.append(wish_for(each).model_copy(update={"after": [wish.key for wish in found[-1:]]}))
        else:
            final.append(f"the {each.action} of {each.ref} in {each.cluster}")
    return found, [f"This cannot be undone: {listed(final)}."] * bool(final)
