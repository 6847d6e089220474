"""Showing and reverting the timeline's rollouts. The revert of one is its undo."""

from collections.abc import Sequence
from typing import cast

from django.db.models import Count, Q, QuerySet

from project.accounts.roles import Actor
from project.common.errors import Invalid, NotFound
from project.common.trees import Tree
from project.controls.changes import Change
from project.operations.models import State
from project.operations.planning import Plan
from project.timeline import kinds
from project.timeline.models import Entry
from releases_app.releases.controller.timeline import KIND as REVISION
from releases_app.releases.service import timeline as releases
from releases_app.stacks.models import TIMELINE_KIND, Placement, Rollout
from releases_app.stacks.plan.undoing import UNDOABLE
from releases_app.stacks.service import changes
from releases_app.stacks.web import change_views
from releases_app.stacks.web.schemas import RolloutPlanOut

MOST_RELEASES = 50
_NOT_KEPT = "Its operation is no longer kept. Each of its releases has an entry of its own."


def _begun(entry: Entry) -> QuerySet[Placement]:
    return Placement.objects.filter(rollout__operation=entry.operation_id, turn__isnull=False).order_by("turn")


def _diff(entry: Entry) -> str:
    """As it was planned, for the releases that it has come to."""
    if not (count := _begun(entry).count()):
        raise NotFound(_NOT_KEPT)
    lines = []
    for each in _begun(entry).defer("wish", "request")[:MOST_RELEASES]:
        lines.append(f"@@ {each.action.capitalize()} {each.ref} in the cluster {each.cluster}, as planned @@")
        lines += releases.sections(Plan.read(each.plan))
    more = [f"@@ {count - MOST_RELEASES} more releases are on the rollout's page @@"] * (count > MOST_RELEASES)
    return "\n".join(lines + more)


def _obstacles(entries: Sequence[Entry]) -> dict[int, str]:
    is_undoable = Q(placements__turn__isnull=False, placements__action__in=UNDOABLE)
    left = Count("placements", filter=is_undoable & ~Q(placements__outcome=Placement.UNDONE))
    rollouts = Rollout.objects.filter(operation__in=[each.operation_id for each in entries]).annotate(left=left)
    why: dict[int | None, str] = {
        operation: "It is an undo. To go forward again, request the rollout anew."
        if undoes
        else "It has left nothing that can be undone." * (not count)
        for operation, undoes, count in rollouts.values_list("operation", "undoes", "left")
    }
    undos = Rollout.objects.filter(undoes__in=why, operation__isnull=False)
    undos = undos.exclude(operation__state__in=(State.FAILED, State.CANCELLED))
    why |= {source: f"Operation {undo} is its undo." for source, undo in undos.values_list("undoes", "operation")}
    return {each.id: why.get(each.operation_id, _NOT_KEPT) for each in entries}


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    if asked.accept_refusals or asked.overrides or asked.force_conflicts:
        raise Invalid("The undo of a rollout takes only `plan`. For more, revert the change of each release.")
    return changes.undoing_of(actor, entry.operation_id or 0, asked.plan)


def _of_its_releases(entry: Entry) -> Q:
    """Apart from the changes that it made itself."""
    placements = list(_begun(entry).filter(action__in=UNDOABLE).defer(*Placement.ENCRYPTED))
    own = {operation for each in placements for operation in (each.turn, each.undo_id) if operation}
    return Q(target__in=[each.ref.key for each in placements]) & ~Q(operation_id__in=own)


def _preview(change: Change) -> Tree:
    return change_views.preview(cast(changes.RolloutChange, change)) | {"warnings": change.warnings}


kinds.register(
    kinds.Kind(
        TIMELINE_KIND,
        "Stack rollout",
        _diff,
        _revert,
        _obstacles,
        undoes=(REVISION,),
        reaches=_of_its_releases,
        plan_schema=RolloutPlanOut,
        template="stacks/plan_to_start.html",
        preview=_preview,
    )
)
