"""What the controller's timer does about work that hangs. It runs inside `writing()`."""

from datetime import datetime

from django.conf import settings

from project.live import notices
from project.operations import fairness, kinds, transitions
from project.operations.fairness import Seat
from project.operations.lanes import SLOW_AFTER
from project.operations.models import Claim, Operation, OperationQuerySet, State, StepState

NOTICES = "pools"


def make_way(now: datetime) -> None:
    """Cancels what an operation displaces, once some of that is slow. The rest would hang in its turn."""
    queued = Operation.objects.filter(state=State.QUEUED, holds_lanes=False, reason="", kind__in=kinds.displacing())
    for waiter in list(queued):
        displaces, lanes = kinds.of(waiter).displaces, [lane for lane, exclusive in waiter.lanes.items() if exclusive]
        claims = Claim.objects.filter(lane__in=lanes, place__lt=waiter.id)
        ahead = Operation.objects.filter(id__in=claims.values("operation"), cancelled_by="")
        doomed = Operation.objects.filter(id__in=[each.id for each in ahead if displaces and displaces(waiter, each)])
        if in_slow_steps(doomed, now).exists():
            while operation := doomed.unfinished().filter(cancelled_by="", ends_as="").first():
                transitions.cancel(operation, f"the controller, to make way for operation {waiter.id}", now)


def report(now: datetime) -> None:
    """A pool counts as full while an operation has waited long for workers that are all in slow steps."""
    waiting = Operation.objects.filter(pool__in=settings.WORKER_POOLS, offered_at__lt=now - SLOW_AFTER).order_by()
    holders: dict[str, dict[int, str]] = {}
    wanted = list(waiting.values_list("pool", "tier", "share").distinct())
    slow = {each.id: each for each in in_slow_steps(Operation.objects.brief(), now)} if wanted else {}
    for pool, tier, share in wanted:
        seats = {each.id: each.seat for each in slow.values() if each.runs_in == pool}
        for holder in fairness.in_the_way(Seat(tier, share), seats, settings.WORKER_POOLS[pool]):
            holders.setdefault(pool, {})[holder] = slow[holder].title
    notices.replace(NOTICES, [_condition(pool, titles) for pool, titles in holders.items()])


def _condition(pool: str, titles: dict[int, str]) -> notices.Condition:
    named = ", ".join(f"operation {holder} ({title})" for holder, title in sorted(titles.items()))
    detail = f"Other work waits for {named}. Cancel what hangs, or add workers. Remedies, such as a rollback, go ahead."
    return notices.Condition(f"The {pool} pool is full", detail, "warning")


def in_slow_steps(operations: OperationQuerySet, now: datetime) -> OperationQuerySet:
    running = operations.filter(state=State.RUNNING)
    return running.filter(steps__state=StepState.RUNNING, steps__started_at__lt=now - SLOW_AFTER)
