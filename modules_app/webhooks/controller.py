"""The controller's part: it keeps the cluster's idea of the webhooks equal to the loaded hooks."""

import time
from contextlib import closing, suppress
from datetime import timedelta

from django.utils import timezone

from modules_app.config import places
from modules_app.controller import startup
from modules_app.models import HookRun, ShellFolder
from modules_app.operations import start_shell_hooks
from modules_app.webhooks import catalog, desired
from modules_app.webhooks.registration import Registration
from project.clusters import access, observing
from project.common.errors import Problem
from project.live import notices
from project.storage import bells
from project.storage.transactions import writing

SOURCE = "webhooks"
RECHECK_SECONDS = 30.0
LONGEST_RETRY_SECONDS = 10.0
# No bell rings when `onStartup` has run or a snapshot is listed. These looks stay in the database.
WAITING_SECONDS = 0.5
IDLE_SECONDS = 2.0
ABANDONED_AFTER = timedelta(minutes=2)


def keep_registered() -> None:
    startup.ensure()
    if not places.shell_folder():
        for source in (f"{SOURCE}-{catalog.ADMISSION_PORT}", f"{SOURCE}-{catalog.CONVERSION_PORT}"):
            notices.replace(source, [])
    if not places.shell_folder() or observing.is_on():
        notices.replace(SOURCE, [])
        return
    last, due_at, retry = None, 0.0, 0.0
    with closing(bells.listen(start_shell_hooks.LOADED_BELL)) as bell:
        while True:
            with suppress(Problem):  # the hooks folder cannot be read, which the operation that loads it reports
                if (wanted := desired.current()) != last or time.monotonic() >= due_at:
                    retry = 0.0 if _register(wanted) else min(retry * 2 or WAITING_SECONDS, LONGEST_RETRY_SECONDS)
                    last, due_at = wanted, time.monotonic() + (retry or RECHECK_SECONDS)
                    _close_abandoned_runs()
            bell.wait(WAITING_SECONDS if retry or (last and last.is_waiting) else IDLE_SECONDS)


def _register(wanted: desired.Desired) -> bool:
    """False if it should be tried again soon."""
    try:
        registration = Registration(access.client(places.CLUSTER), wanted)
        registration.run()
    except Problem:  # the whole cluster is out, which is shown already
        return False
    notices.replace(SOURCE, [*wanted.conditions, *registration.conditions])
    return not registration.is_unfinished


def _close_abandoned_runs() -> None:
    """A webhook's run has no operation that would notice the death of its process."""
    running = HookRun.objects.filter(owner=ShellFolder.target, operation=None, state="running")
    if (abandoned := running.filter(started_at__lt=timezone.now() - ABANDONED_AFTER)).exists():
        with writing():
            abandoned.update(state="interrupted")
