"""Hands operations to workers when their lanes are free. Everything here runs inside `writing()`."""

from datetime import timedelta

from django.utils import timezone

from project.controls import holding
from project.live import feed
from project.operations import kinds, lanes, queue
from project.operations.models import Operation, State, Step, StepState

TOPIC = "operations"
TIMER_BELL = "timers"
SLOW_AFTER = timedelta(seconds=10)  # in one step


def announce(operation: Operation) -> None:
    feed.publish(TOPIC, f"operation:{operation.id}", operation.target)


def current_step(operation: Operation) -> Step | None:
    steps = Step.objects.filter(operation=operation).exclude(state__in=(StepState.SUCCEEDED, StepState.SKIPPED))
    return steps.last() if operation.ends_as else steps.first()


def make_ready(operation: Operation) -> None:
    """Lets it go on: at once if it has its lanes, otherwise when `admit` finds them free."""
    operation.reason, operation.wake_at, operation.needs_approval = "", None, False
    if operation.holds_lanes and _is_held_before_its_start(operation):
        operation.holds_lanes, operation.pool = False, ""
    if operation.holds_lanes:
        step = current_step(operation)
        assert step, "an unfinished operation has a step left"
        operation.state = State.RUNNING if operation.started_at else State.QUEUED
        operation.pool = kinds.of(operation).step(step.name).pool
        queue.send(operation.id, operation.pool)
    else:
        operation.state = State.QUEUED
    operation.save(update_fields=["reason", "wake_at", "needs_approval", "state", "pool", "holds_lanes"])
    announce(operation)


def _is_held_before_its_start(operation: Operation) -> bool:
    if operation.needs_cleanup or not holding.held([operation.id]):
        return False
    return (step := current_step(operation)) is not None and step.position == 0


def follow_freezes() -> None:
    """One that only waits for a worker is not under way yet. Without a `pool`, its message finds nothing to do."""
    for operation in Operation.objects.unfinished().brief().exclude(pool=""):
        if _is_held_before_its_start(operation):
            make_ready(operation)
    admit()


def admit() -> None:
    queued = list(Operation.objects.filter(state=State.QUEUED, holds_lanes=False).values_list("id", "lanes", "reason"))
    if not queued:
        return
    holders = Operation.objects.unfinished().filter(holds_lanes=True)
    under_way = Step.objects.filter(operation__in=holders, state__in=(StepState.RUNNING, StepState.WAITING))
    slow = set(under_way.filter(started_at__lt=timezone.now() - SLOW_AFTER).values_list("operation", flat=True))
    claims = (lanes.Claim(holder, held, holder in slow) for holder, held in holders.values_list("id", "lanes"))
    # A frozen one claims nothing, so that an emergency change can pass it.
    frozen = holding.held(row[0] for row in queued)
    blockers = lanes.blockers(claims, (lanes.Claim(*row[:2]) for row in queued if row[0] not in frozen))
    for operation_id, _, shown_reason in sorted(queued):
        reason = frozen.get(operation_id, "")
        if not reason and (blocker := blockers[operation_id]) is not None:
            reason = f"Behind operation {blocker}, which needs the same lane."
        if not reason:
            operation = Operation.objects.brief().get(id=operation_id)
            operation.holds_lanes = True
            make_ready(operation)
        elif shown_reason != reason:
            Operation.objects.filter(id=operation_id).update(reason=reason)
            feed.publish(TOPIC, f"operation:{operation_id}")
