"""Gives operations their lanes, and offers them to a pool. Everything here runs inside `writing()`.

An operation has claims while it holds its lanes or is queued for them. One that a freeze holds has none, so that an
emergency change can pass it, and so that nothing looks at it until the freezes change.
"""

from collections import Counter
from collections.abc import Callable

from django.db.models import Q
from django.utils import timezone

from project.operations import claims, kinds, lanes, registry
from project.operations.models import STEPS_DONE, Claim, Operation, OperationQuerySet, State, Step
from project.storage import bells, prepared
from project.storage.transactions import gather

TIMER_BELL = "timers"

_steps_left = prepared.prepared(
    lambda operation: Step.objects.filter(operation=operation).exclude(state__in=STEPS_DONE)
)


def current_step(operation: Operation) -> Step | None:
    steps = _steps_left(operation.id)
    return steps[-1 if operation.ends_as else 0] if steps else None


def make_ready(operation: Operation, store: Callable[[Operation], None] = Operation.store) -> None:
    """Lets it go on: at once if it has its lanes or they are free, otherwise when those ahead of it leave them."""
    frozen_because = registry.freezes.held([operation])[0]
    _queue(operation, "" if frozen_because and _is_under_way(operation) else frozen_because, store)


def _is_under_way(operation: Operation) -> bool:
    return operation.holds_lanes and (operation.needs_cleanup or _next_step(operation).position > 0)


def _next_step(operation: Operation) -> Step:
    step = current_step(operation) if operation.pk else Step(position=0, name=kinds.of(operation).steps[0].name)
    assert step, "an unfinished operation has a step left"
    return step


def _queue(operation: Operation, frozen_because: str, store: Callable[[Operation], None] = Operation.store) -> None:
    kind, had_lanes, operation.reason = kinds.of(operation), operation.holds_lanes, frozen_because
    operation.holds_lanes = not operation.reason and (had_lanes or not _is_behind(operation))
    operation.state = State.RUNNING if operation.holds_lanes and operation.started_at else State.QUEUED
    operation.wake_at, operation.needs_approval, operation.pool = None, False, ""
    if operation.holds_lanes:
        step = _next_step(operation)
        operation.pool, operation.offered_at = kind.step(step.name).pool, timezone.now()
        operation.tier = kind.tier(operation, step.name, is_ending=bool(operation.ends_as))
        operation.share = f"{operation.cluster}/{operation.namespace}" if operation.cluster else operation.target
    store(operation)
    operation.announce()
    if operation.reason:
        release(operation)
    elif not had_lanes:
        _claim(operation)
    if operation.pool:
        gather(_tell_pools, (operation.pool, operation.id))
    elif kind.displaces:
        bells.ring(TIMER_BELL)
    follow_emergency(operation)


def follow_emergency(operation: Operation) -> None:
    """If it is one, a freeze no longer holds what it may wait for."""
    if operation.emergency_at:
        gather(_follow_emergencies, operation)


def release(operation: Operation) -> None:
    if operation.lanes:
        gather(_admit, *claims.release(operation.id))


def follow_freezes() -> None:
    """One that only waits for a worker is not under way yet, so a new freeze holds it too."""
    _reconsider(Operation.objects.filter(Q(state=State.QUEUED) | ~Q(pool="")))


def pass_the_slow() -> None:
    """Nothing tells when a shared holder becomes slow, so the controller's timer calls this."""
    shared = Claim.objects.filter(place__lt=0, is_exclusive=False).values("lane")
    contested = Claim.objects.filter(place__gt=0, is_exclusive=True, lane__in=shared)
    gather(_admit, *contested.values_list("lane", "is_exclusive").distinct())


def _is_behind(operation: Operation) -> bool:
    return bool(lanes.blocker(operation.pk, operation.lanes, claims.fronts(operation.lanes)))


def _claim(operation: Operation) -> None:
    place = -operation.id if operation.holds_lanes else operation.id
    prepared.insert(
        [Claim(operation=operation, lane=lane, is_exclusive=how, place=place) for lane, how in operation.lanes.items()],
        unique=["operation", "lane"],
        changing=["place"],
    )


def _admit(freed: list[tuple[str, bool]]) -> None:
    """Looks only at those that are now at the front of these lanes. A shared claim held up no shared one."""
    fronts, successors = claims.fronts({lane for lane, _ in freed}), set()
    for lane, was_exclusive in freed:
        first, exclusive = fronts[lane]
        if first and first > 0 and first == exclusive:
            successors.add(first)
        elif first and was_exclusive:
            sharing = Claim.objects.filter(lane=lane, is_exclusive=False, place__gt=0)
            sharing = sharing.filter(place__lt=exclusive) if exclusive else sharing
            successors.update(sharing.values_list("place", flat=True))
    waiting = list(Operation.objects.brief().filter(id__in=successors).order_by("id"))
    fronts |= claims.fronts({lane for operation in waiting for lane in operation.lanes} - fronts.keys())
    for operation in waiting:
        if not lanes.blocker(operation.id, operation.lanes, fronts):
            make_ready(operation)


def _follow_emergencies(emergencies: list[Operation]) -> None:
    for emergency in emergencies:
        _reconsider(registry.freezes.freed_by(emergency).filter(state=State.QUEUED).exclude(reason=""))


def _reconsider(found: OperationQuerySet) -> None:
    operations = list(found.brief().order_by("id"))
    for operation, reason in zip(operations, registry.freezes.held(operations), strict=True):
        if reason != operation.reason and not _is_under_way(operation):
            _queue(operation, reason)


def _tell_pools(offered: list[tuple[str, int]]) -> None:
    for pool, count in Counter(pool for pool, _ in offered).items():
        registry.broker(pool, count)
