"""The plan of a whole rollout. A release is planned as the cluster will be once those before it have changed."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from graphlib import TopologicalSorter
from operator import or_

from project.accounts import confinement
from project.accounts.roles import Actor
from project.common.trees import digest
from project.operations.planning import CREATE, DELETE, PART, UPDATE, ObjectChange, Plan, Refusal, listed
from project.operations.rollouts import Action, PlannedStage, RolloutPlan
from releases_app.helm import rehearsal
from releases_app.plans import blindness, clearance
from releases_app.stacks.desired.wishes import Wish
from releases_app.stacks.models import Placement, Rollout
from releases_app.stacks.observed import standing
from releases_app.stacks.plan import aliases, looks, placements
from releases_app.stacks.plan.looks import Look
from releases_app.stacks.plan.placements import Brought, Drawn

_RELEASES = "the releases"
_ACTIONS = {Action.INSTALL: CREATE, Action.UNINSTALL: DELETE}


def draw(actor: Actor, wished: Sequence[Wish], *, is_cleared: bool = False) -> list[Drawn]:
    """In the order of the wishes. `is_cleared` says that someone has applied them who may."""
    aliases.refuse(wished)
    seen, by_key = looks.at_all(actor, wished), {wish.key: wish for wish in wished}
    drawn, brought = dict[str, Drawn](), dict[str, Brought]()

    def draw_one(key: str) -> None:
        wish = by_key[key]
        earlier = (brought[each] for each in wish.after if each in by_key and by_key[each].cluster == wish.cluster)
        before = reduce(or_, earlier, Brought())
        is_blind = not actor.is_operator or (wish.is_local and not (actor.is_admin or is_cleared))
        with (
            confinement.acting(actor, wish.cluster, wish.namespace),
            blindness.blindfolded() if is_blind else nullcontext(),
            looks.blaming(wish),
        ):
            drawn[key] = placements.draw(wish, seen.get(key, Look([])), before)
        brought[key] = before | drawn[key].brought

    sorter = TopologicalSorter({key: by_key.keys() & wish.after for key, wish in by_key.items()})
    sorter.prepare()
    while ready := sorter.get_ready():
        slow = [key for key in ready if not placements.is_quick(by_key[key], seen.get(key, Look([])))]
        for key in {*ready} - {*slow}:
            draw_one(key)
        standing.side_by_side(draw_one, slow)
        sorter.done(*ready)
    _refuse_twins([(wish, drawn[wish.key]) for wish in wished])
    return [drawn[wish.key] for wish in wished]


def _refuse_twins(drawn: Sequence[tuple[Wish, Drawn]]) -> None:
    """A dry run passes for both, since the object does not exist yet."""
    makers: dict[tuple[str, ...], Wish] = {}
    for wish, each in drawn:
        for key, item in each.created.items():
            first = makers.setdefault((wish.cluster, *key), wish)
            if first is not wish and not wish.options.get("take_ownership"):
                message = f"The release {first.label} creates it too."
                each.plan.refusals.append(Refusal(**item.summary(), reason=rehearsal.OWNERSHIP, message=message))
                each.placement.plan = each.plan.shown()


def inputs(bases: Iterable[tuple[Placement, str]]) -> dict[str, str]:
    """From the fingerprint of each one's release."""
    parts = {
        f"{_RELEASES}{PART}{each.cluster}/{each.namespace}/{each.name}": basis
        for each, basis in bases
        if each.action != Action.ORPHAN
    }
    return {_RELEASES: digest(parts), **parts}


def is_checked(of_stage: Iterable[Placement]) -> bool:
    """Whether a stage has to pass its tests and its soak. One that was left half-way does, even if nothing changes."""
    return any(each.is_changed or not each.has_passed for each in of_stage if each.chart and not each.is_removal)


@dataclass(frozen=True)
class Draft:
    rollout: Rollout
    placements: list[Placement]

    def plan(self) -> RolloutPlan:
        rollout, stages = self.rollout, self.stages()
        whole = RolloutPlan(stack=rollout.stack, stages=stages, notes=list(rollout.notes))
        whole.inputs = inputs((each, each.basis) for each in self.placements)
        tested, places = {stage.name for stage in stages if stage.tests and stage.is_checked}, set[str]()
        for each in self.placements:
            whole.releases.append(each.planned)
            if each.is_changed or each.needs_labels or (each.has_tests and each.stage in tested):
                places.add(f"{each.cluster}/{each.namespace}")
            if not each.is_changed:
                whole.unchanged += each.action != Action.ORPHAN
                continue
            plan, where = Plan.read(each.plan), f"{each.ref} in the cluster {each.cluster}"
            places |= {f"{each.cluster}/{namespace}" for namespace in plan.namespaces}
            action, restarts = _ACTIONS.get(Action(each.action), UPDATE), bool(plan.summary["restart"])
            because = f"{each.action.capitalize()} in the cluster {each.cluster}."
            whole.changes.append(ObjectChange("", "Release", each.namespace, each.name, action, restarts, "", because))
            whole.losses += [replace(loss, reason=f"With {where}. {loss.reason}") for loss in plan.losses]
            whole.refusals += [
                replace(one, message=f"For {where}: {one.message}") for one in standing_refusals(each, plan)
            ]
        whole.places = sorted(places)
        return whole

    def stages(self) -> list[PlannedStage]:
        return [
            replace(stage, is_checked=is_checked(each for each in self.placements if each.stage == stage.name))
            for stage in self.rollout.planned_stages
        ]


def require_possible(refusals: Sequence[Refusal], ending: str) -> None:
    if refusals:
        details = listed(f"{each.label}: {each.message.removesuffix('.')}" for each in refusals)
        raise clearance.Refused(f"A part of this rollout would fail. {details}. {ending}")


def standing_refusals(placement: Placement, plan: Plan) -> list[Refusal]:
    """What is known to fail, and was not accepted. A premise counts too."""
    accepted = {name.strip().lower() for name in placement.request.get("accept_refusals", ())}
    unmet = [
        Refusal(
            "", "Release", placement.namespace, placement.name, "unmet", f"Premise {each.name} fails. {each.detail}"
        )
        for each in plan.checklist.failed
    ]
    return [*(each for each in plan.refusals if each.id.lower() not in accepted), *unmet]
