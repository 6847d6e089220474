"""A rollout: the same few steps for each stage. Its children are ordinary installs, upgrades and so on."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlencode

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery
from django.urls import reverse
from django.utils import timezone

from project.accounts.roles import Actor
from project.common.targets import Target
from project.controls import holding
from project.controls.models import TOPIC as CONTROLS
from project.live import feed
from project.operations import family, kinds, limits, queries
from project.operations.kinds import HELM_POOL, Done, Outcome, Skipped, StepKind, Wait, ask
from project.operations.models import Operation
from project.operations.planning import listed
from project.operations.questions import Choice, Question, Type
from project.operations.rollouts import CHANGING, Action, PlannedStage, RolloutPlan
from releases_app.releases.operations import test
from releases_app.releases.requests import ReleaseRequest
from releases_app.stacks.desired import order, soaking
from releases_app.stacks.desired.document import ROLLBACK
from releases_app.stacks.models import TOPIC, Member, Placement, Rollout, Stack
from releases_app.stacks.observed import health, standing
from releases_app.stacks.operations import checks, parts, undo
from releases_app.stacks.operations.requests import RolloutMemo, RolloutRequest, RolloutRun
from releases_app.stacks.plan import drafts

PLAN_TIMEOUT = 3600  # it may have to plan many releases again
LOOKS_PER_SOAK, SHORTEST_LOOK, LONGEST_LOOK = 20, 1, 10

_PASSED = "It has passed before, as it is."

Step = StepKind[RolloutRequest, RolloutMemo]
StageWork = Callable[[RolloutRun, PlannedStage, QuerySet[Placement]], Outcome]


def _begin(run: RolloutRun) -> Outcome:
    rollout = Rollout.objects.get(id=run.request.rollout)
    # The rollout that this one replaced may have gone on meanwhile. A plan that nobody has seen binds nobody.
    has_waited = Operation.objects.filter(target=rollout.target, finished_at__gte=rollout.created_at).exists()
    if has_waited and not run.request.planned_inputs:
        checks.plan_again(run, rollout, list(rollout.placements.defer(*Placement.ENCRYPTED)), is_bound=False)
    if rollout.stack:
        checks.declare(run, rollout)
    plan = replace(drafts.Draft(rollout, list(rollout.placements.defer("wish"))).plan(), releases=[])
    run.record_plan(plan)
    return Done(plan.headline)


def _approve(run: RolloutRun, stage: PlannedStage, placements: QuerySet[Placement]) -> Outcome:
    if not (count := placements.filter(action__in=CHANGING).count()):
        return Skipped("Nothing changes.")
    if by := run.approver_of(name := f"stage/{stage.name}"):
        return Done(f"Approved by {by}.")
    text = f"Go on to the stage {stage.name}? That makes {_counted(count, 'change')}, in {listed(stage.clusters)}."
    return ask(Question(Type.STAGE, name, text, Choice(f"Roll out to {stage.name}")))


def _check(run: RolloutRun, stage: PlannedStage, placements: QuerySet[Placement]) -> Outcome:
    rollout, light = Rollout.objects.get(id=run.request.rollout), placements.defer(*Placement.ENCRYPTED)
    changed = checks.plan_again(run, rollout, list(light), is_bound=True)
    if rollout.on_failure == ROLLBACK and placements.filter(action__in=CHANGING).exists():
        run.require_cleanup()
    notes = [f"Changed since the plan: {listed(changed)}."] * bool(changed)
    if adopted := list(light.filter(needs_labels=True)):
        if why := holding.in_the_way(run.operation, {f"{each.cluster}/{each.namespace}" for each in adopted}):
            return Wait(f"Held by a freeze. {why}", on=(CONTROLS,))
        checks.adopt(run, adopted)
        notes.append(f"Marked as this stack's, with no new revision: {listed(str(each.ref) for each in adopted)}.")
    return Done(" ".join(notes))


def _deploy(run: RolloutRun, stage: PlannedStage, placements: QuerySet[Placement]) -> Outcome:
    if waiting := parts.change(run, placements.filter(is_removal=False), stage.at_once):
        return waiting
    count = placements.filter(is_removal=False, action__in=CHANGING).count()
    return Done(f"Made {_counted(count, 'change')}.") if count else Skipped("Nothing changes.")


def _test(run: RolloutRun, stage: PlannedStage, placements: QuerySet[Placement]) -> Outcome:
    if not drafts.is_checked(placements.defer(*Placement.ENCRYPTED)):
        return Skipped(_PASSED)

    def start(due: QuerySet[Placement]) -> None:
        histories = standing.histories(limits.requester(run.operation), found := list(due.defer("wish", "request")))
        with run.writing():
            for each in found if parts.may_start(run) else ():
                known = [header.uid for header in histories[each.cluster, each.namespace, each.name]]
                request = ReleaseRequest.about(each.ref, known_records=known)
                placements.filter(id=each.id).update(test=parts.submit(run, test.KIND, "Test", each, request))

    if waiting := parts.drive(run, tested := placements.filter(has_tests=True), "test", len(stage.clusters), start):
        return waiting
    count = tested.count()
    return Done(f"The tests of {_counted(count, 'release')} passed.") if count else Skipped("No chart has tests.")


def _soak(run: RolloutRun, stage: PlannedStage, placements: QuerySet[Placement]) -> Outcome:
    if not drafts.is_checked(watched := _staying(placements)):
        return Skipped(_PASSED)
    look, now = health.look(limits.requester(run.operation), watched), timezone.now()
    before = run.memo.soak if run.step.waiting_since else None
    run.memo.soak = soak = soaking.after(before or soaking.Soak(), look, now, settings.GATE_TIMEOUT)
    if (left := soaking.remaining(soak, stage.soak, now)) <= 0:
        run.memo.soak = None
        return Done(f"Healthy for {stage.soak:g} s.")
    if trouble := [*look.unread, *look.down, *look.unsteady]:
        reason = f"Waiting until all is healthy. {trouble[0]}"
    else:
        reason = soaking.outlook(soak, stage.soak)
    return Wait(reason, min(left, LONGEST_LOOK, max(stage.soak / LOOKS_PER_SOAK, SHORTEST_LOOK)))


def _finish(run: RolloutRun, stage: PlannedStage, placements: QuerySet[Placement]) -> Outcome:
    rollout = Rollout.objects.get(id=run.request.rollout)
    if not (rollout.undoes or run.step.waiting_since):
        checks.require_in_force(run, _staying(placements))
    if waiting := parts.change(run, removals := placements.filter(is_removal=True), stage.at_once):
        return waiting
    if rollout.stack:
        with run.writing():
            Member.objects.filter(stack=rollout.stack, stage=stage.name).update(has_passed=True)
    count = removals.filter(action=Action.UNINSTALL).count()
    return Done(f"Uninstalled {_counted(count, 'release')}." if count else "")


def _staying(placements: QuerySet[Placement]) -> list[Placement]:
    return list(placements.filter(is_removal=False).exclude(action=Action.ORPHAN).defer(*Placement.ENCRYPTED))


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def _of_stage(name: str, work: StageWork, **options: object) -> Step:
    def step(run: RolloutRun) -> Outcome:
        rollout = Rollout.objects.only("stages").get(id=run.request.rollout)
        _, stage = order.agenda(rollout.planned_stages)[run.step.position]
        assert stage
        return work(run, stage, Placement.objects.filter(rollout=rollout.id, stage=stage.name))

    return StepKind(name, order.TITLES[name], step, **options)  # type: ignore[arg-type]


def _settled(operation: Operation) -> None:
    """Its children are not kept for as long as it may be."""
    if operation.is_finished:
        placements = Placement.objects.filter(rollout__operation=operation).exclude(outcome=Placement.UNDONE)
        state = Operation.objects.filter(id=OuterRef("operation")).values("state")
        placements.exclude(operation=None).update(outcome=Subquery(state))
        placements.filter(undo__state="succeeded").update(outcome=Placement.UNDONE)
    feed.publish(TOPIC)


def _is_undo(operation: Operation) -> bool:
    """Only an undo replaces no other rollout. Its row cannot tell, since that is linked after it is first queued."""
    return not operation.supersede_key


def _page(operation: Operation) -> str:
    """A stack has its page from when a rollout has declared it. A promotion leads to its release in every cluster."""
    if (target := Target.parse(operation.target)).kind == "promotion":
        namespace, _, name = target.name.partition("/")
        return f"{reverse('fleet')}?{urlencode({'namespace': namespace, 'q': name})}"
    stack = Stack.objects.filter(name=target.name, is_forgotten=False).first()
    return stack.get_absolute_url() if stack else ""


def _reached_by(actor: Actor) -> list[int]:
    begun = Rollout.objects.exclude(operation=None).values_list("operation", "places")
    return [each for each, places in begun if places and all(actor.reaches(*place.split("/")) for place in places)]


queries.spanning.append(_reached_by)
KIND = kinds.register(
    kinds.Kind(
        "stack.rollout",
        (
            StepKind(order.BEGIN, order.TITLES[order.BEGIN], _begin, HELM_POOL, PLAN_TIMEOUT),
            _of_stage(order.APPROVE, _approve, is_brief=True),
            _of_stage(order.CHECK, _check, pool=HELM_POOL, timeout=PLAN_TIMEOUT),
            _of_stage(order.DEPLOY, _deploy, is_brief=True),
            _of_stage(order.TEST, _test),
            _of_stage(order.SOAK, _soak, timeout=600),
            _of_stage(order.FINISH, _finish),
        ),
        RolloutRequest,
        RolloutMemo,
        RolloutPlan,
        page=_page,
        is_remedy=_is_undo,
        children=family.JOIN,
        stops_at_first_failure=True,
        is_outdated_by_newer=True,
        cleanup=StepKind("undo", "Undo what it has changed", undo.clean_up, HELM_POOL, PLAN_TIMEOUT),
        on_settled=_settled,
    )
)
