"""Making a backup, from one snapshot of the database and without holding up its writers."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from project.common.errors import Conflict, Invalid
from project.common.version import version
from project.maintenance import archive, locks, rotation, tables
from project.storage import keys
from project.storage.files import publish

# Logins, work that was about to be done, and servers' metrics: none of it may come back at a later time.
LEFT_OUT = (
    *("django_q.", "sessions.", "live.change", "modules.task", "webhooks.announcement"),
    *("operations.preview", "operations.plan"),  # one model: a database that is not migrated yet has the second name
    *("operations.renewal", "hosts.hostmetrics", "hosts.hostpoint"),
)


def save(path: Path) -> archive.Header:
    """The file is private, and appears whole or not at all."""
    if path.exists():
        raise Conflict(f"{path} exists already. Name a new file.")
    with (
        locks.explaining_failure(f"{path} was not written"),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as folder,
    ):
        draft = Path(folder, path.name)
        draft.touch(0o600)
        with draft.open("wb") as file:
            header = write(file)
        publish(draft, path)
    return header


def write(file: IO[bytes]) -> archive.Header:
    with locks.explaining_failure("The backup failed"), _snapshot():
        if not (migrations := tables.applied_migrations()):
            raise Invalid("There is no database to back up. Check QUARTERDECK_DATA_DIR and DATABASE_URL.")
        if tables.unknown(migrations):
            raise Conflict("A newer Quarterdeck has migrated this database. Make the backup with that version.")
        secret = rotation.key_of_database([settings.SECRET_KEY, *keys.others()])
        header = archive.Header(
            version=version(), made_at=timezone.now(), key=keys.fingerprint(secret), migrations=migrations
        )
        models = tables.models_after(migrations).get_models(include_auto_created=True)
        kept = [model for model in models if not _is_left_out(model._meta.label_lower) and not model._meta.proxy]
        archive.write(file, header, (batch for model in kept for batch in tables.read(model)), secret)
        file.flush()
    return header


def _is_left_out(label: str) -> bool:
    return label in LEFT_OUT or f"{label.partition('.')[0]}." in LEFT_OUT


@contextmanager
def _snapshot() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            locks.lift_time_limits()
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
