"""What an operation's page shows if the operation is a rollout."""

from collections.abc import Sequence

from django.core.paginator import Paginator

from project.accounts.roles import Actor
from project.common.targets import Target
from project.common.trees import Tree
from project.operations import kinds, limits
from project.operations.models import Operation, State
from project.operations.planning import Plan
from project.web.filters import matching
from project.web.pages import PageRequest
from releases_app.stacks.models import Placement, Rollout
from releases_app.stacks.plan import undoing
from releases_app.stacks.service import queries
from releases_app.stacks.web import drawing, release_plans

# The page is fetched again at every step of every child, so it holds only so many plans, and no long diff.
RELEASES_PER_PAGE, PLANS_PER_PAGE, LONGEST_DIFF = 20, 100, 300


def context(request: PageRequest, operation: Operation) -> Tree | None:
    """None for any other operation."""
    if not (Target.parse(operation.target).spans_clusters and Rollout.objects.filter(operation=operation).exists()):
        return None
    actor = request.user.actor
    progress = queries.progress(actor, operation.id)
    placements, operation = progress.placements, progress.operation
    releases = release_plans.by_release(_chosen(request, progress))
    is_whole = operation.awaits_second_person  # who approves all of it
    length = min(RELEASES_PER_PAGE, PLANS_PER_PAGE // max(map(len, releases), default=1))
    page = Paginator(releases, max(len(releases) if is_whole else length, 1)).get_page(request.GET.get("page"))
    plans = _plans(actor, [each for same in page for each in same])
    undo = Operation.objects.brief().filter(rollout__undoes=operation.id).first()
    steps = list(operation.steps.all())
    return {
        "rollout": progress.rollout,
        "status": drawing.status(operation),
        "stages": drawing.stages(progress.stages, placements, operation, steps, progress.healthy_since),
        "page": page,
        "releases": release_plans.described(page, plans, operation),
        "longest_diff": 0 if is_whole or request.GET.get("release") else LONGEST_DIFF,
        "has_many": len(placements) > drawing.LISTED,
        "clean_up": next((each for each in steps if kinds.of(operation).is_cleanup(each.name)), None),
        "undo": undo,
        "may_undo": actor.is_operator and _can_be_undone(progress, undo),
        **_asking(actor, operation),
    }


def _chosen(request: PageRequest, progress: queries.Progress) -> list[Placement]:
    release, cluster = (request.GET.get(name, "") for name in ("release", "cluster"))
    named = (each for each in progress.placements if release in ("", f"{each.namespace}/{each.name}"))
    return matching(
        request,
        (each for each in named if cluster in ("", each.cluster)),
        lambda each: f"{each.namespace}/{each.name} {each.cluster} {drawing.cell(each, progress.operation).state}",
    )


def _plans(actor: Actor, placements: Sequence[Placement]) -> dict[str, Plan | None]:
    """Once a child has asked a person, its own plan counts: that is the one they decide on."""
    children = (each.operation for each in placements if each.operation)
    asked = [child.id for child in children if child.needs_approval or child.approvals]
    newer = dict(Operation.objects.filter(id__in=asked).values_list("id", "plan")) if asked else {}
    planned = dict(Placement.objects.filter(id__in=[each.id for each in placements]).values_list("id", "plan"))
    stored = ((each, newer.get(each.operation_id or 0) or planned[each.id]) for each in placements)
    return {
        each.ref.key: release_plans.readable(limits.shown_to(actor, Operation(cluster=each.cluster, plan=plan)).plan)
        for each, plan in stored
    }


def _asking(actor: Actor, operation: Operation) -> Tree:
    """The child whose question it repeats."""
    asks_for = operation.asked and operation.asked.asks_for
    if not (child := operation.owned.filter(id=asks_for).first() if asks_for else None):
        return {}
    return {"asking": child, "asked_plan": child.plan and release_plans.readable(limits.shown_to(actor, child).plan)}


def _can_be_undone(progress: queries.Progress, undo: Operation | None) -> bool:
    operation = progress.operation
    is_cleaning_up = operation.ends_as and not operation.is_finished
    if progress.rollout.undoes or is_cleaning_up or (undo and undo.state not in (State.FAILED, State.CANCELLED)):
        return False
    return any(
        each.writer and each.action in undoing.UNDOABLE and each.state != Placement.UNDONE
        for each in progress.placements
    )
