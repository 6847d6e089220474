"""The controller's task: renews tokens, and brings the Secrets up to date.

Each registry's token and each cluster gets a thread of its own, so that one that hangs delays no other.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from functools import partial

from django.db import connection
from django.db.models import F, QuerySet
from django.utils import timezone

from project.clusters import observing
from project.common.errors import Problem
from project.kube.errors import Unreachable
from project.storage import bells
from project.storage.transactions import storable, writing
from releases_app.registries import pull_secrets, renewal, reporting
from releases_app.registries.models import Placement, Registry

log = logging.getLogger(__name__)

LOOK_AGAIN_SECONDS = 5.0
PAUSE_AFTER_BUG_SECONDS = 30

_busy: set[str] = set()


def keep_renewing() -> None:
    if observing.is_on():
        return
    with closing(bells.listen(reporting.BELL)) as bell:
        while True:
            pause = LOOK_AGAIN_SECONDS
            for name, due_at, job in _jobs():
                if due_at and (left := (due_at - timezone.now()).total_seconds()) > 0:
                    pause = min(pause, left)
                elif name not in _busy:
                    _busy.add(name)
                    threading.Thread(target=_run, args=[name, job], name=name, daemon=True).start()
            bell.wait(pause)


def _jobs() -> Iterator[tuple[str, datetime | None, Callable[[], None]]]:
    for registry_id, name, due_at in Registry.objects.exclude(renew_at=None).values_list("id", "name", "renew_at"):
        yield f"token of {name}", due_at, partial(_renew, registry_id)
    for cluster, due_at in _out_of_date().order_by().values_list("cluster_id", "retry_at").distinct():
        yield f"pull secrets in {cluster}", due_at, partial(_update_secrets, cluster)


def _out_of_date() -> QuerySet[Placement]:
    return Placement.objects.exclude(edition=F("registry__edition"))


def _run(name: str, job: Callable[[], None]) -> None:
    try:
        job()
    except Exception:
        log.exception("Renewing the %s failed", name)
        time.sleep(PAUSE_AFTER_BUG_SECONDS)
    finally:
        _busy.discard(name)
        with closing(connection):
            bells.ring(reporting.BELL)


def _renew(registry_id: int) -> None:
    try:
        renewal.renew(registry_id, lambda registry: registry.is_due)
    except Problem as problem:  # the registry's row has it, and the time of the next attempt
        log.debug("%s", problem)


def _update_secrets(cluster: str) -> None:
    due = _out_of_date().filter(cluster_id=cluster).exclude(retry_at__gt=timezone.now())
    placements = list(due.select_related("registry"))
    for position, placement in enumerate(placements):
        try:
            if not pull_secrets.write(placement.registry, cluster, placement.namespace, may_create=False):
                _forget(placement)
        except Unreachable as problem:  # the rest would each wait as long, to learn the same
            _postpone(placements[position:], problem)
            return
        except Problem as problem:
            _postpone([placement], problem)


def _as_read(placement: Placement) -> QuerySet[Placement]:
    """Empty if an operation has written the Secret since."""
    return Placement.objects.filter(id=placement.id, written_at=placement.written_at)


def _forget(placement: Placement) -> None:
    """Deleting a Secret, or its namespace, is how a person says that it is no longer needed."""
    with writing():
        _as_read(placement).delete()
        reporting.changed(placement.registry.name)


def _postpone(placements: list[Placement], problem: Problem) -> None:
    with writing():
        for placement in placements:
            failures = placement.failures + 1
            retry_at = reporting.next_attempt(failures)
            _as_read(placement).update(failures=failures, retry_at=retry_at, error=storable(str(problem)))
        for name in {placement.registry.name for placement in placements}:
            reporting.changed(name)
