"""What it takes to undo a rollout."""

from project.operations.planning import listed
from project.operations.rollouts import Action
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import Placement, Rollout

STAGE = "undo"
UNDOABLE = (Action.INSTALL, Action.UPGRADE)


def wish_for(placement: Placement) -> Wish:
    request = placement.request
    return Wish(
        stage=STAGE,
        cluster=placement.cluster,
        namespace=placement.namespace,
        name=placement.name,
        goal=Goal.UNDO,
        options={name: request[name] for name in ("force_conflicts", "wait", "timeout") if name in request},
        writer=placement.writer,
        was_installed=placement.action == Action.INSTALL,
        known_records=request.get("known_records", []),
    )


def wishes_for(rollout: Rollout) -> tuple[list[Wish], list[str]]:
    """Newest first and one at a time, with notes on what cannot be undone."""
    begun = sorted(rollout.placements.exclude(writer="").defer("wish", "plan"), key=lambda each: each.operation_id or 0)
    found: list[Wish] = []
    for placement in reversed(begun):
        if placement.action in UNDOABLE:
            found.append(wish_for(placement).model_copy(update={"after": [each.key for each in found[-1:]]}))
    if not (
        final := [f"the {each.action} of {each.ref} in {each.cluster}" for each in begun if each.action not in UNDOABLE]
    ):
        return found, []
    return found, [f"This cannot be undone: {listed(final)}."]
