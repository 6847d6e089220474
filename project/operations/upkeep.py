"""What the controller does for the engine: timers, takeovers and retention."""

import logging
import time
from datetime import timedelta

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Min, Q
from django.utils import timezone

from project.common import logs
from project.live import feed
from project.operations import congestion, leases, previews, scheduling, transitions
from project.operations.models import UNFINISHED, Operation, State
from project.operations.run import STOPPING_SECONDS
from project.processes import pulse
from project.storage import bells
from project.storage.transactions import writing

log = logging.getLogger(__name__)

# Taking a lease rings no bell, so this must stay below a lease's length.
LONGEST_SLEEP_SECONDS = 5.0
TIDY_SECONDS = 300
# Also after so many changes, or a busy hook would fill the database by its rate and not by what is to be kept.
TIDY_CHANGES = 2000
DELETE_BATCH = 200


def tick() -> float:
    """Wakes what is due and takes over what was abandoned. Returns the seconds until it has to be called again."""
    with writing() as now:
        under_way = Operation.objects.filter(state__in=(State.RUNNING, State.WAITING)).order_by("id")
        # One at a time, because each transition can change other operations.
        while abandoned := under_way.filter(lease_until__lte=now).first():
            if until := leases.renewed_beyond(abandoned.lease, now):
                under_way.filter(id=abandoned.id).update(lease_until=until)
                continue
            why = f"The worker {abandoned.worker} was lost in the middle of this step."
            with logs.about(abandoned.id, abandoned.target):
                log.warning("Operation %d lost its worker %s.", abandoned.id, abandoned.worker)
                transitions.interrupt(abandoned, why, now, crashed=True)
        for operation in list(under_way.brief().filter(state=State.WAITING, wake_at__lte=now)):
            scheduling.make_ready(operation)
        congestion.make_way(now)
        scheduling.pass_the_slow()
        congestion.report(now)
        upcoming = under_way.aggregate(Min("wake_at"), Min("lease_until")).values()
    return float(min([LONGEST_SLEEP_SECONDS, *((at - now).total_seconds() for at in upcoming if at)]))


def worker_died(worker: str) -> None:
    """Its lease need not run its full length, only until its watchdogs have ended its children."""
    with writing() as now:
        orphans = Operation.objects.filter(state=State.RUNNING, worker=worker)
        for lease in orphans.values_list("lease", flat=True):
            leases.forget(lease)
        if orphans.update(lease_until=now + timedelta(seconds=STOPPING_SECONDS)):
            bells.ring(scheduling.TIMER_BELL)


def keep_time() -> None:
    bell = bells.listen(scheduling.TIMER_BELL)
    try:
        while True:
            pulse.beat()
            bell.wait(max(tick(), 0.01))
    finally:
        bell.close()


def tidy() -> None:
    for kind in list(Operation.objects.order_by().values_list("kind", flat=True).distinct()):
        _prune(kind)
    feed.prune()
    previews.prune()
    leases.prune()
    Session.objects.filter(expire_date__lt=timezone.now()).delete()


def _prune(kind: str) -> None:
    """Each kind is counted apart, or a hook that runs every second would push last night's upgrade out."""
    is_needed = Q(state__in=UNFINISHED) | (Q(parent__state__in=UNFINISHED) & ~Q(child_key=""))
    finished = Operation.objects.filter(kind=kind).exclude(is_needed).values_list("id", flat=True)
    while True:
        with writing():
            if not (oldest := list(finished[settings.KEEP_OPERATIONS : settings.KEEP_OPERATIONS + DELETE_BATCH])):
                break
            Operation.objects.filter(id__in=oldest).only("id").delete()


def keep_tidy() -> None:
    while True:
        due_at, due_after = time.monotonic() + TIDY_SECONDS, feed.latest() + TIDY_CHANGES
        tidy()
        while time.monotonic() < due_at and feed.latest() < due_after:
            time.sleep(LONGEST_SLEEP_SECONDS)
