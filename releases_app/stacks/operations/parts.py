"""Starting a rollout's children when it is their turn, and judging how they have ended."""

from collections.abc import Callable
from dataclasses import replace

from django.db.models import Case, Min, Q, QuerySet, When

from project.accounts import audit
from project.common.headlines import headline
from project.common.targets import Target
from project.live import feed
from project.operations import family, kinds, limits, service, transitions
from project.operations.kinds import Wait
from project.operations.models import Operation, State
from project.operations.planning import Plan
from project.operations.rollouts import CHANGING, Action
from project.storage.prepared import prepared
from project.storage.transactions import gather
from project.timeline import recording
from project.web.authorship import PERSON
from releases_app.releases.operations import install, repair, rollback, uninstall, upgrade
from releases_app.releases.requests import ReleaseRequest
from releases_app.stacks.desired import order
from releases_app.stacks.models import TIMELINE_KIND, TOPIC, Placement, Rollout
from releases_app.stacks.operations.requests import RolloutRun

# Unfinished children. It keeps a large rollout from standing before everyone else in the pool's queue.
WINDOW = 16

_KINDS: dict[str, tuple[kinds.Kind, str]] = {
    Action.INSTALL: (install.KIND, "Install"),
    Action.UPGRADE: (upgrade.KIND, "Upgrade"),
    Action.REPAIR: (repair.KIND, "Repair"),
    Action.ROLLBACK: (rollback.KIND, "Roll back"),
    Action.UNINSTALL: (uninstall.KIND, "Uninstall"),
}


def submit(run: RolloutRun, kind: kinds.Kind, verb: str, placement: Placement, request: ReleaseRequest) -> Operation:
    """Inside `run.writing()`."""
    parent, release, plan = run.operation, placement.ref, Plan.read(placement.plan)
    child = service.submit(
        kind,
        target=release.target,
        title=f"{verb} {release}",
        lanes=placement.lanes or None,
        request=request,
        cause=f"{parent.title}.",
        parent=parent,
        child_key=f"{kind.name}/{release.key}",
        plan=plan,
    )
    told = f"operation {child.id}: {child.title}, for operation {parent.id}."
    audit.record(limits.requester(parent), kind.name, release.key, told)
    feed.publish(TOPIC)
    return child


def start(run: RolloutRun, placement: Placement) -> Operation:
    kind, verb = _KINDS[placement.action]
    agreed = [loss["id"] for loss in placement.plan["losses"] if loss["id"] in run.request.shown_losses]
    request = kind.request.read(placement.request).but(shown_losses=agreed)
    for name, reason in request.overrides.items():
        audit.record(limits.requester(run.operation), "premise.override", placement.ref.key, f"{name}: {reason}")
    return submit(run, kind, verb, placement, request)


def change(run: RolloutRun, placements: QuerySet[Placement], at_once: int) -> Wait | None:
    """None once all have succeeded."""

    def start_all(due: QuerySet[Placement]) -> None:
        with run.writing():
            for placement in due.defer("wish") if may_start(run) else ():
                child = start(run, placement)
                placements.filter(id=placement.id).update(operation=child, writer=child.uid.hex, turn=child.id)
                gather(_put_on_timeline, run.operation)

    return drive(run, placements, "operation", at_once, start_all)


def _put_on_timeline(operations: list[Operation]) -> None:
    """Only with its first change, since a rollout may end without having made any."""
    for each in operations:
        entry = recording.entry(
            TIMELINE_KIND,
            Target.parse(each.target),
            each.uid.hex,
            each.title,
            source=PERSON,
            by=each.requested_by,
            operation_id=each.id,
            places=Rollout.objects.values_list("places", flat=True).get(operation=each),
        )
        recording.record(entry)


def drive(
    run: RolloutRun,
    placements: QuerySet[Placement],
    child: str,
    at_once: int,
    start: Callable[[QuerySet[Placement]], None],
) -> Wait | None:
    """`child` is the field of a placement that `start` fills."""
    is_change, is_done = child == "operation", Q(**{f"{child}__state": State.SUCCEEDED})
    if is_change:
        is_done |= ~Q(action__in=CHANGING) | Q(operation=None, outcome=State.SUCCEEDED)
    # Only the clusters whose turn it is are read, or each look would cost as much as the whole stage.
    unfinished = placements.exclude(is_done).values("cluster").annotate(first=Min("id")).order_by("first")
    if not (clusters := [each["cluster"] for each in unfinished[:at_once]]):
        return None
    rows = placements.filter(cluster__in=clusters).annotate(is_done=Case(When(is_done, then=True), default=False))
    ids, parts = {}, []
    for id, *place, after, started, done in rows.values_list(
        "id", "cluster", "namespace", "name", "after", child, "is_done"
    ):
        ids[key := Target.release(*place).key] = id
        parts.append(order.Part(key, after * is_change, bool(started), done))
    _raise_failure(run)
    room = WINDOW - sum(part.is_started and not part.is_done for part in parts)
    if due := order.due(parts)[: max(room, 0)]:
        start(placements.filter(id__in=[ids[key] for key in due]))
    return waiting(run)


def may_start(run: RolloutRun) -> bool:
    """Inside `run.writing()`, so that no child can fail and no newer rollout arrive between this and the start."""
    operation = run.operation
    newer = Operation.objects.on(operation.target).filter(id__gt=operation.id, awaits_second_person=False)
    is_replaced = operation.supersede_key and newer.filter(supersede_key=operation.supersede_key).exists()
    return not (is_replaced or _unsuccessful(operation.id))


def waiting(run: RolloutRun) -> Wait:
    """A rollout lends its lane while it waits, so that a newer one can replace it. An undo is not replaced."""
    unfinished = _unfinished(run.operation.id)
    wait = family.waiting(unfinished) or Wait("Looking again.", 1)
    if sum(bool(child.pool) for child in unfinished) >= WINDOW / 2:  # so it need not look after each that ends
        wait = replace(wait, seconds=transitions.LOOKS_SOON.total_seconds())
    return replace(wait, keep_lanes=not run.operation.supersede_key)


@prepared
def _unfinished(parent: int) -> QuerySet[Operation]:
    return Operation.objects.owned_by(parent).unfinished().brief().order_by("id")


@prepared
def _unsuccessful(parent: int) -> QuerySet[Operation]:
    children = Operation.objects.owned_by(parent).brief().order_by("id")
    return children.filter(state__in=(State.FAILED, State.CANCELLED)) | children.unfinished().exclude(ends_as="")


def _raise_failure(run: RolloutRun) -> None:
    """It names the child that failed, and not one that was called off for that."""
    found = _unsuccessful(run.operation.id)
    culprits = [child for child in found if State.FAILED in (child.state, child.ends_as)] or found
    if not culprits or not all(child.is_finished for child in culprits):
        return
    if not all(child.can_retry for child in culprits):
        run.memo.is_spent = "One of its releases was rolled back. Request the rollout again."
    run.memo.stopped_at = run.request_id * (culprits[0].state == State.CANCELLED)
    run.remember()
    first, more = culprits[0], len(culprits) - 1
    ended = f"failed. {headline(first.error)}" if first.error else f"did not finish. {first.reason}"
    raise family.ChildFailed(f"Operation {first.id} ({first.title}) {ended}" + f" So did {more} more." * bool(more))
