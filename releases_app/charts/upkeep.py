"""The controller's part: refreshing repositories, and dropping archives that nobody used."""

import logging
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from project.common.errors import Problem
from releases_app.charts import refreshing
from releases_app.charts.models import Repository
from releases_app.helm import archives

log = logging.getLogger(__name__)

LOOK_SECONDS = 10
PRUNE_SECONDS = 3600


def keep_fresh() -> None:
    """Each repository has a thread of its own, so one that hangs delays no other."""
    running: dict[str, threading.Thread] = {}
    prune_at = time.monotonic()
    while True:
        running = {name: thread for name, thread in running.items() if thread.is_alive()}
        for name in due() - running.keys():
            running[name] = threading.Thread(target=_refresh, args=[name], name=f"refresh {name}", daemon=True)
            running[name].start()
        if time.monotonic() >= prune_at:
            archives.prune()
            prune_at = time.monotonic() + PRUNE_SECONDS
        time.sleep(min(LOOK_SECONDS, settings.REPOSITORY_INTERVAL))


def due() -> set[str]:
    now = timezone.now()
    is_old = Q(tried_at=None) | Q(tried_at__lt=now - timedelta(seconds=settings.REPOSITORY_INTERVAL))
    is_due = Q(retry_at__lte=now) | (Q(retry_at=None) & is_old)
    return set(Repository.objects.exclude(url="").filter(is_due).values_list("name", flat=True))


def _refresh(name: str) -> None:
    try:
        refreshing.refresh(name)
    except Problem as problem:
        log.warning("The repository %s was not refreshed: %s", name, problem)
    except Exception:
        log.exception("Refreshing the repository %s failed", name)
    finally:
        connection.close()
