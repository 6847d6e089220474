"""Renewals of leases, kept where no other write can hold them up.

A lease is taken in the database, with a first end. Whoever finds that end passed asks here before taking over. On
PostgreSQL a renewal is a row that nobody else writes, outside the write lock. SQLite has one writer for the whole
file, so there it is the time of a file in the data folder, which all processes share.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models.functions import Now
from django.utils import timezone

from project.common.trees import digest
from project.operations.models import Renewal

KEPT = timedelta(hours=1)


def renew(lease: object) -> None:
    """It counts only if the lease had not run out by the time that this returns."""
    length = timedelta(seconds=settings.LEASE_SECONDS)
    if connection.vendor == "postgresql":
        renewal = Renewal(lease=_name(lease), until=Now() + length)
        Renewal.objects.bulk_create([renewal], update_conflicts=True, unique_fields=["lease"], update_fields=["until"])
        return
    _folder().mkdir(parents=True, exist_ok=True)
    # Not `touch`, which would set the time of one that exists back to now for a moment.
    (file := _folder() / _name(lease)).open("a").close()
    os.utime(file, ((timezone.now() + length).timestamp(),) * 2)


def renewed_beyond(lease: object, now: datetime) -> datetime | None:
    """Its end, if a renewal has put that after `now`."""
    if connection.vendor == "postgresql":
        return Renewal.objects.filter(lease=_name(lease), until__gt=now).values_list("until", flat=True).first()
    return until if (until := _time_of(_folder() / _name(lease))) and until > now else None


def forget(lease: object) -> None:
    Renewal.objects.filter(lease=_name(lease)).delete()
    (_folder() / _name(lease)).unlink(missing_ok=True)


def prune() -> None:
    old = timezone.now() - KEPT
    Renewal.objects.filter(until__lt=old).delete()
    for file in _folder().glob("*"):
        if (until := _time_of(file)) and until < old:
            file.unlink(missing_ok=True)


def _time_of(file: Path) -> datetime | None:
    with suppress(FileNotFoundError):
        return datetime.fromtimestamp(file.stat().st_mtime, UTC)
    return None


def _name(lease: object) -> str:
    return digest(str(lease))[:32]


def _folder() -> Path:
    return Path(settings.DATA_DIR) / "run" / "leases"
