"""The releases that have left a stack."""

from collections.abc import Sequence

from project.operations.planning import listed
from project.operations.rollouts import PlannedStage
from releases_app.releases.models import Release
from releases_app.stacks.desired.document import StackIn
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import Member
from releases_app.stacks.observed import sync

_WHY_SPARED = "whose cluster is no longer selected. To uninstall one, select that again and set `installed: false`."


def of_stack(
    stack: StackIn, wished: Sequence[Wish], members: Sequence[Member], stages: Sequence[PlannedStage]
) -> tuple[list[Wish], list[str]]:
    """Newest first, and with notes. A cluster that only lost a label must not lose its releases for that."""
    assert stack.name
    stage_of = {cluster: stage.name for stage in stages for cluster in stage.clusters}
    selective = {
        (release.label, stage)
        for release in stack.releases or ()
        if release.clusters
        for stage in release.stages or stage_of.values()
    }
    labelled = Release.objects.filter(stack=stack.name, name__in={each.name for each in members})
    is_labelled = {each.key for each in labelled.exclude(status="uninstalled")}
    # The mirror may lag, so a prune also looks at those that it does not show as the stack's.
    candidates = [(each.ref, each.ref.key in is_labelled) for each in reversed(members)]
    candidates += [(each.ref, True) for each in sync.orphans(stack.name)]
    found, spared, left, declared = [], [], [], {wish.key for wish in wished}
    for release, is_there in (each for each in candidates if each[0].key not in declared):
        stage = stage_of.get(release.cluster, "")
        is_deselected = not stage or (str(release), stage) in selective
        goal = Goal.PRUNE if stack.prune and not is_deselected else Goal.LEAVE
        if is_there or goal == Goal.PRUNE:
            found.append(Wish(stage=stage, stack=stack.name, goal=goal, **vars(release)))
            spared += [f"{release} in {release.cluster}"] * is_deselected
            left += [f"{release} in {release.cluster}"] * (not is_deselected and not stack.prune)
    notes = [f"--prune would uninstall {listed(left)}."] * bool(left)
    return found, notes + [f"--prune spares {listed(spared)}, {_WHY_SPARED}"] * bool(spared)
