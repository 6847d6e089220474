"""The controller role: holds a lease in the database, and runs the watches and timers while it does.

The lease is not kept in the cluster because Quarterdeck writes nothing there until someone asks it to.
The threads never check that they still lead. They need not: the process is dead before its lease runs out.
"""

import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import Error, connection
from django.db.models import Q

from project.operations import leases
from project.operations.worker import identity
from project.processes import deadman, open_files, pulse
from project.runtime.models import Instance
from project.storage.sqlite.base import keep_connections
from project.storage.transactions import limit_waiting, writing

log = logging.getLogger(__name__)

RENEW_SECONDS = 3.0
DEAD_FOR_SECONDS = 2.0  # before the lease runs out, for requests that are on their way
STANDBY_SECONDS = 1.0
SHOWING_SECONDS = 1.0
RESTART_PAUSE_SECONDS = 2.0


def serve(tasks: Iterable[Callable[[], object]]) -> None:
    open_files.raise_limit()
    keep_connections()
    me = f"{identity(os.getpid())}/{uuid.uuid4().hex[:8]}"
    while True:
        pulse.beat()
        renewed_at = time.monotonic()
        if _hold_lease(me, _take):
            break
        time.sleep(STANDBY_SECONDS)
    log.info("This controller now leads.")
    pulses = {task: pulse.Pulse(is_resting=True) for task in tasks}  # until its task beats
    for task, own in pulses.items():
        threading.Thread(target=_keep_running, args=[task, own], name=task.__name__, daemon=True).start()
    while time.monotonic() - renewed_at < settings.LEASE_SECONDS - RENEW_SECONDS:
        pulse.beat(also_for=pulses.values())
        time.sleep(RENEW_SECONDS)
        asked_at = time.monotonic()
        if (held := _hold_lease(me, _renew)) is False:
            break
        renewed_at = asked_at if held else renewed_at
        if held:
            _show_lease(me)
    log.error("The controller lost its lease and stops.")


def release_lease(pid: int) -> None:
    """Lets the next controller start at once. Only for a process that has ended, since its threads write until then."""
    with suppress(Error):
        Instance.objects.filter(controller__startswith=f"{identity(pid)}/").update(controller="", controller_until=None)
    connection.close()


def _take(me: str) -> bool:
    with writing() as now:
        holder = Instance.objects.values_list("controller", flat=True).first()
        if holder and leases.renewed_beyond(holder, now):
            return False
        free = Q(controller=me) | Q(controller="") | Q(controller_until__lt=now)
        until = now + timedelta(seconds=settings.LEASE_SECONDS)
        return bool(Instance.objects.filter(free).update(controller=me, controller_until=until))


def _renew(me: str) -> bool:
    """Waits for no other write."""
    leases.renew(me)
    return Instance.objects.filter(controller=me).exists()


def _show_lease(me: str) -> None:
    """For pages and metrics, so it may be left out while the database is busy."""
    with suppress(Error):
        limit_waiting(SHOWING_SECONDS)
        with writing() as now:
            until = now + timedelta(seconds=settings.LEASE_SECONDS)
            Instance.objects.filter(controller=me).update(controller_until=until)


def _hold_lease(me: str, hold: Callable[[str], bool]) -> bool | None:
    """None if the database could not say."""
    asked_at = time.monotonic()
    try:
        held = hold(me)
    except (Error, OSError) as error:
        log.warning("The controller cannot reach the database: %s", error)
        connection.close()
        return None
    if held:
        deadman.arm(asked_at + settings.LEASE_SECONDS - DEAD_FOR_SECONDS)
    return held


def _keep_running(task: Callable[[], object], own: pulse.Pulse) -> None:
    """A task that returns has nothing to do. One that raises is started again."""
    while True:
        try:
            with pulse.using(own):
                task()
        except Exception:
            log.exception("%s failed and starts again", task.__name__)
        else:
            return
        finally:
            connection.close()
        time.sleep(RESTART_PAUSE_SECONDS)
