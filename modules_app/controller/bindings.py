"""The controller's part: it keeps a watch going for each active `kubernetes` binding, and a timer for each schedule."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import tz
from django.conf import settings
from django.utils import timezone

from modules_app.controller import startup
from modules_app.hooks import cron
from modules_app.hooks.config import KUBERNETES, SCHEDULE
from modules_app.models import Binding
from modules_app.runner import queues
from modules_app.runner.bindings.subscription import Subscription
from modules_app.runner.bindings.watches import Watches
from project.storage import bells
from project.storage.transactions import writing

THREADS = 4
RECHECK_SECONDS = 10.0

Identity = tuple[int, int]  # a binding's id and generation

# Outside its task, which starts again when the database fails it, and must not skip a time then.
_due: dict[Identity, datetime] = {}


def _active(family: str) -> dict[Identity, Binding]:
    running = Binding.objects.filter(family=family).exclude(state__in=(Binding.State.IDLE, Binding.State.DISABLED))
    return {(binding.id, binding.generation): binding for binding in running.select_related("hook")}


def keep_watching() -> None:
    if not startup.ensure():
        return
    watches, executor, bell = Watches(), ThreadPoolExecutor(THREADS, "bindings"), bells.listen(queues.BELL)
    running: dict[Identity, Subscription] = {}
    try:
        while True:
            active = _active(KUBERNETES)
            for identity in active.keys() - running.keys():
                running[identity] = Subscription(active[identity], watches, executor)
            for identity in running.keys() - active.keys():
                running.pop(identity).stop()
            bell.wait(RECHECK_SECONDS)
    finally:
        bell.close()
        for subscription in running.values():
            subscription.stop()
        executor.shutdown()


def keep_schedules() -> None:
    """A time that passed while no controller ran is not made up for."""
    if not startup.ensure():
        return
    zone, bell = tz.gettz(settings.LOCAL_TIME_ZONE) or UTC, bells.listen(queues.BELL)
    try:
        while True:
            active, now = _active(SCHEDULE), timezone.now()
            for identity in _due.keys() - active.keys():
                del _due[identity]
            if fired := [active[identity] for identity, at in _due.items() if at <= now]:
                _fire(sorted(fired, key=lambda binding: (binding.hook.name, binding.position)))
            for identity, binding in active.items():
                if _due.get(identity, now) <= now:
                    _due[identity] = cron.next_after(binding.spec["crontab"], now, zone)
            seconds = [(at - timezone.now()).total_seconds() for at in _due.values()]
            bell.wait(max(min([RECHECK_SECONDS, *seconds]), 0.001))
    finally:
        bell.close()


def _fire(bindings: list[Binding]) -> None:
    with writing():
        for binding in bindings:
            with suppress(queues.Superseded):
                queues.tick(binding, f"Schedule {binding.name}" if binding.name != SCHEDULE else "Schedule")
