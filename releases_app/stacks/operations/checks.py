"""Before a rollout changes anything: recording what it declares, and seeing that its plans still hold."""

from collections.abc import Sequence
from dataclasses import asdict

from project.accounts import confinement
from project.clusters.models import Cluster
from project.common.errors import Conflict
from project.live import feed
from project.operations import limits
from project.operations.planning import listed
from project.operations.rollouts import Action
from releases_app.helm import records
from releases_app.releases.requests import Expected
from releases_app.stacks.desired.wishes import Wish
from releases_app.stacks.models import TOPIC, Member, Placement, Rollout, Stack
from releases_app.stacks.observed import standing
from releases_app.stacks.operations.requests import RolloutRun
from releases_app.stacks.plan import drafts, placements

_NOTHING_SHOWN = Expected({"the release": ""}, [])


def plan_again(run: RolloutRun, rollout: Rollout, among: Sequence[Placement], *, is_bound: bool) -> list[str]:
    """For those whose release has changed since. Returns their names. If `is_bound`, each will ask before it acts."""
    actor, among = limits.requester(run.operation), [each for each in among if each.action != Action.ORPHAN]
    histories = standing.histories(actor, among)
    stale = {
        each.ref.key: each
        for each in among
        if standing.basis(histories[each.cluster, each.namespace, each.name]) != each.basis
    }
    if not stale:
        return []
    beside = rollout.placements.filter(cluster__in={each.cluster for each in stale.values()})
    drawn = drafts.draw(actor, [Wish.read(wish) for wish in beside.values_list("wish", flat=True)], is_cleared=True)
    drawn = [each for each in drawn if each.placement.ref.key in stale]
    refusals = [one for each in drawn for one in drafts.standing_refusals(each.placement, each.plan)]
    drafts.require_possible(refusals, "Its release has changed since the plan.")
    with run.writing():
        for each in drawn:
            new, old = each.placement, stale[each.placement.ref.key]
            if each.obstacle and not new.is_changed:
                raise Conflict(f"{new.ref} in the cluster {new.cluster} can no longer be undone. {each.obstacle}")
            new.id, new.rollout = old.id, rollout
            if new.is_changed and (is_bound or each.obstacle):
                shown = old.request.get("expected") if old.action == new.action else None
                new.request = {**new.request, "expected": shown or asdict(_NOTHING_SHOWN)}
            new.save()
            Member.objects.filter(stack=rollout.stack, **vars(new.ref)).update(has_passed=False)
        feed.publish(TOPIC)
    return [f"{each.ref} in the cluster {each.cluster}" for each in stale.values()]


def declare(run: RolloutRun, rollout: Rollout) -> None:
    """From now on its releases are measured against this."""
    members = []
    for each in rollout.placements.filter(is_removal=False).exclude(action=Action.ORPHAN).defer("plan", "request"):
        wish = Wish.read(each.wish)
        fields = {name: getattr(each, name) for name in ("stage", "namespace", "name", "chart")}
        fields |= {"fingerprint": wish.fingerprint, "values_from": [asdict(one) for one in wish.values_from]}
        has_passed = each.has_passed and not each.is_changed
        members.append(Member(stack_id=rollout.stack, cluster_id=each.cluster, has_passed=has_passed, **fields))
    places = {(each.cluster_id, each.namespace, each.name) for each in members}
    with run.writing() as now:
        if gone := {each.cluster_id for each in members} - set(Cluster.objects.values_list("name", flat=True)):
            raise Conflict(f"The cluster {min(gone)} was removed. Nothing was changed.")
        others = Member.objects.exclude(stack=rollout.stack).filter(name__in={each.name for each in members})
        for stack, *place in others.values_list("stack", "cluster", "namespace", "name"):
            if tuple(place) in places:
                raise Conflict(f"The stack {stack} has taken {'/'.join(place)} since the plan. Nothing was changed.")
        Stack(rollout.stack, rollout.stages, run.operation.requested_by, now).save()
        Member.objects.filter(stack=rollout.stack).delete()
        Member.objects.bulk_create(members)
        feed.publish(TOPIC)


def require_in_force(run: RolloutRun, among: Sequence[Placement]) -> None:
    histories = standing.histories(limits.requester(run.operation), among)
    if lost := [
        each for each in among if not standing.is_in_force(each, histories[each.cluster, each.namespace, each.name])
    ]:
        run.memo.is_spent = "Its releases were changed meanwhile. Request the rollout again."
        run.remember()
        names = listed(f"{each.ref} in the cluster {each.cluster}" for each in lost)
        raise Conflict(f"Someone else changed {names} before the stage had ended.")


def adopt(run: RolloutRun, among: Sequence[Placement]) -> None:
    """Labels records that are as declared, so that no revision is needed."""
    actor = limits.requester(run.operation)
    histories = standing.histories(actor, among)
    for each in among:
        if standing.basis(history := histories[each.cluster, each.namespace, each.name]) != each.basis:
            (moved_on := Conflict(f"{each.ref} was changed just now.")).transient = True
            raise moved_on
        labels = placements.stack_labels(Wish.read(each.wish)) | {records.ADOPTED_LABEL: str(history[-1].revision)}
        with confinement.acting(actor, each.cluster, each.namespace):
            run.check()
            each.ref.label(history[-1], labels)
