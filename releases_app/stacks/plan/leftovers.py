"""The releases that have left a stack."""

from collections.abc import Sequence

from project.operations.planning import listed
from project.operations.rollouts import PlannedStage
from releases_app.helm.store import ReleaseRef
from releases_app.releases.models import Release
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import Member
from releases_app.stacks.observed import sync


def of_stack(
    stack: str, wished: Sequence[Wish], members: Sequence[Member], stages: Sequence[PlannedStage], *, prunes: bool
) -> tuple[list[Wish], list[str]]:
    """Newest first, and with notes. A cluster that only lost a label must not lose its releases for that."""
    stage_of = {cluster: stage.name for stage in stages for cluster in stage.clusters}
    declared = {wish.key for wish in wished}
    dropped = [member.ref for member in reversed(members) if member.ref.key not in declared]
    labelled = Release.objects.filter(stack=stack, name__in={each.name for each in dropped})
    is_there = {each.key for each in labelled.exclude(status="uninstalled")}
    found = []
    for release in [*dropped, *(each.ref for each in sync.orphans(stack) if each.key not in declared)]:
        is_pruned = prunes and release.cluster in stage_of
        if is_pruned or release not in dropped or release.key in is_there:
            found.append(_wish(stack, release, stage_of.get(release.cluster, ""), is_pruned))
    if not (unselected := sorted({each.cluster for each in found if not each.stage})):
        return found, []
    return found, [
        f"No stage selects {listed(unselected)} any more. The stack's releases there stay, and are never pruned."
    ]


def _wish(stack: str, release: ReleaseRef, stage: str, is_pruned: bool) -> Wish:
    return Wish(stage=stage, stack=stack, goal=Goal.PRUNE if is_pruned else Goal.LEAVE, **vars(release))
