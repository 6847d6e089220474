"""Checks releases for drift in the background, one at a time and at a bounded rate. It changes nothing in a cluster."""

import logging
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress

from django.conf import settings
from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from project.clusters import access
from project.common.errors import NotFound, Problem
from project.common.trees import at
from project.kube import health
from project.kube.errors import Unreachable
from project.kube.watch import Event
from project.storage import keys
from releases_app.helm import drift
from releases_app.helm.manifests import release_marked_on
from releases_app.helm.store import ReleaseRef
from releases_app.releases.models import DriftedObject, Release, unattended
from releases_app.releases.observed import known_drift

log = logging.getLogger(__name__)

# A release that takes more requests or more CPU than this counts as several.
OBJECTS_PER_CHECK, CPU_SECONDS_PER_CHECK = 20, 0.012
MOST_SUSPECTS = 1000
# For which Helm, or whoever has just edited a workload, is left to finish.
SETTLE_SECONDS = 2.0
LOOK_AGAIN_SECONDS = 60.0
AWAY_SECONDS = 300.0  # for which a cluster that did not answer is left out


def check(release: ReleaseRef) -> int:
    """Returns how many objects it has compared."""
    began, history = timezone.now(), release.history()
    if not history or history[-1].status != "deployed":
        return 0
    objects = release.read(history[-1].revision).objects
    findings = drift.survey(access.client(release.cluster), objects, keys.new_masker())
    known_drift.note(release, history, findings, began)
    if outage := next((each.problem for each in findings if isinstance(each.problem, Unreachable)), None):
        raise outage
    return len(findings)


class Rounds:
    """Each check is paid for from an allowance, which grows at the set rate and holds a minute's worth at most.

    Suspects come first: releases whose workloads were just edited, and those that are unwell or have drifted. The round
    through all others gets every second turn, and leaves half of the allowance for the next suspect.
    """

    def __init__(self, check: Callable[[ReleaseRef], int] = check, clock: Callable[[], float] = time.monotonic) -> None:
        self._check, self._clock = check, clock
        self._lock, self.bell = threading.Lock(), threading.Event()
        self._suspects: dict[ReleaseRef, None] = {}
        self._round: deque[tuple[str, str, str]] = deque()
        self._away: dict[str, float] = {}
        self._allowance, self._counted_at = float(settings.DRIFT_CHECKS_PER_MINUTE), clock()
        self._round_at = self._suspects_at = clock() + min(settings.DRIFT_INTERVAL, LOOK_AGAIN_SECONDS)
        self._is_rounds_turn = False

    def suspect(self, release: ReleaseRef) -> None:
        """The latest goes first."""
        with self._lock:
            self._suspects.pop(release, None)
            self._suspects[release] = None
            if len(self._suspects) > MOST_SUSPECTS:
                del self._suspects[next(iter(self._suspects))]
        self.bell.set()

    def work(self) -> float:
        """Makes the checks that are due and allowed. Returns the seconds until there may be more."""
        rate, now = settings.DRIFT_CHECKS_PER_MINUTE, self._clock()
        self._allowance, self._counted_at = min(rate, self._allowance + (now - self._counted_at) * rate / 60), now
        self._line_up(now)
        while self._allowance >= 1 and (release := self._next(may_spend=self._allowance >= (rate + 1) / 2)):
            self._allowance -= self._visit(release)
        if self._suspects:
            return max(0.0, 1 - self._allowance) * 60 / rate
        due = now + max(0.0, rate - self._allowance) * 60 / rate if self._round else self._round_at
        return max(0.0, min(due, self._suspects_at) - now)

    def _line_up(self, now: float) -> None:
        if not self._round and now >= self._round_at:
            places = list(_at_rest().values_list("cluster", "namespace", "name"))
            random.shuffle(places)  # or frequent restarts would never get to the last
            self._round, self._round_at = deque(places), now + settings.DRIFT_INTERVAL
        if now >= self._suspects_at:
            self._suspects_at = now + settings.DRIFT_INTERVAL
            if self._round and self._round_at - now < settings.DRIFT_INTERVAL:  # it takes longer than the interval
                self._line_up_troubled()

    def _line_up_troubled(self) -> None:
        same = {field: OuterRef(field) for field in ("cluster", "namespace", "name")}
        is_troubled = Q(health__in=(health.DEGRADED, health.UNHEALTHY)) | Exists(DriftedObject.objects.filter(**same))
        rows = _at_rest().filter(is_troubled).order_by("?").values_list("cluster", "namespace", "name")
        for place in rows[: math.ceil(settings.DRIFT_CHECKS_PER_MINUTE / 2)]:
            with suppress(NotFound):
                self.suspect(ReleaseRef(*place))

    def _next(self, *, may_spend: bool) -> ReleaseRef | None:
        with self._lock:
            if self._suspects and not (self._round and self._is_rounds_turn):
                self._is_rounds_turn = True
                return self._suspects.popitem()[0]
            may_spend = may_spend or bool(self._suspects)
        while self._round and may_spend:
            self._is_rounds_turn = False
            with suppress(NotFound):  # a name that Helm would refuse
                return ReleaseRef(*self._round.popleft())
        return self._next(may_spend=False) if self._suspects else None

    def _visit(self, release: ReleaseRef) -> float:
        """Returns what it has cost."""
        if self._clock() < self._away.get(release.cluster, -math.inf):
            return 0
        rows = _at_rest().filter(cluster=release.cluster, namespace=release.namespace, name=release.name)
        if not (row := rows.select_related("cluster").first()) or row.stale:
            return 0
        objects, began = 0, time.thread_time()
        try:
            objects = self._check(release)
        except Problem as problem:
            if isinstance(problem, Unreachable):
                self._away[release.cluster] = self._clock() + AWAY_SECONDS
            log.debug("The release %s was not checked for drift. %s", release.key, problem)
        except Exception:  # it fails alone
            log.exception("Checking the release %s for drift failed", release.key)
        return max(1, objects / OBJECTS_PER_CHECK, (time.thread_time() - began) / CPU_SECONDS_PER_CHECK)


def _at_rest() -> QuerySet[Release]:
    return Release.objects.filter(unattended(), status="deployed", damage="", cluster__error="").order_by()


_running: list[Rounds] = []


def notice(cluster: str, event: Event) -> None:
    """Of a workload. Until its controller has caught up with an edit, its generation is ahead of its status."""
    generation = at(event.object, "metadata", "generation")
    is_edit = event.type == "MODIFIED" and generation != at(event.object, "status", "observedGeneration")
    if (is_edit or event.type == "DELETED") and all(owner := release_marked_on(event.object)):
        with suppress(NotFound):
            for rounds in _running:
                rounds.suspect(ReleaseRef(cluster, *owner))


def keep_checking() -> None:
    if not settings.DRIFT_CHECKS_PER_MINUTE:
        return
    _running[:] = [rounds := Rounds()]
    while True:
        rounds.bell.clear()
        with closing(connection):
            pause = rounds.work()
        rounds.bell.wait(pause)
        time.sleep(min(SETTLE_SECONDS, settings.DRIFT_INTERVAL))
