"""Putting a backup in the place of the database, all of it or none."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor

from project.accounts import audit
from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE
from project.common.errors import Conflict, Invalid
from project.maintenance import archive, locks, revoked_access, rotation, tables
from project.operations import transitions
from project.operations.models import Operation, State
from project.runtime.models import Instance
from project.storage import keys
from project.storage.files import publish
from project.storage.transactions import writing

CANCELLED_BECAUSE = "It was unfinished in the backup that was restored. The cluster may have moved on since."


@dataclass(frozen=True)
class Backup:
    """One that was read to its end."""

    file: IO[bytes]
    header: archive.Header
    secret: str
    rows: int


def check(file: IO[bytes]) -> Backup:
    header = archive.read_header(file)
    if header.format > archive.FORMAT or tables.unknown(header.migrations):
        raise Conflict(f"A newer Quarterdeck ({header.version}) made this backup. Restore it with that or a later one.")
    known = {keys.fingerprint(secret): secret for secret in [settings.SECRET_KEY, *keys.others()]}
    if not (secret := known.get(header.key)):
        raise Invalid(
            f"The backup needs the key with the fingerprint {header.key}, and this one has "
            f"{keys.fingerprint(settings.SECRET_KEY)}. Give that key in QUARTERDECK_OLD_SECRET_KEY."
        )
    return Backup(file, header, secret, sum(len(batch["rows"]) for batch in archive.read_batches(file, secret)))


def restore(backup: Backup, *, replace: bool) -> list[Operation]:
    """Returns the operations that it cancelled."""
    with locks.exclusive(), locks.explaining_failure("Nothing was restored"):
        if not replace and _holds_data():
            raise Conflict("The database is not empty. Add --replace to lose what it holds.")
        access = revoked_access.read(backup.header.made_at)
        with _empty_sqlite() if connection.vendor == "sqlite" else _empty_postgresql():
            MigrationExecutor(connection).migrate(tables.in_graph(backup.header.migrations), _plan(backup))
            with transaction.atomic():
                _check_constraints("DEFERRED")  # a migration leaves some immediate
                apps = tables.models_after(backup.header.migrations)
                tables.fill(apps, archive.read_batches(backup.file, backup.secret))
                if backup.secret != settings.SECRET_KEY:
                    rotation.encrypt_again(apps, backup.secret, settings.SECRET_KEY)
            _migrate_to_the_present()
            return _settle(backup.header, access)


def _holds_data() -> bool:
    try:
        names = connection.introspection.table_names()
    except DatabaseError:  # a damaged file may still be worth something
        return True
    return User._meta.db_table in names


def _plan(backup: Backup) -> list[tuple[Migration, bool]]:
    """Only forwards. Left to itself, Django takes a target that an earlier one has passed for a way back."""
    executor = MigrationExecutor(connection)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    return [step for step in everything if (step[0].app_label, step[0].name) in backup.header.migrations]


def _migrate_to_the_present() -> None:
    _check_constraints("IMMEDIATE")  # PostgreSQL alters no table that has checks pending
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())
    _check_constraints("DEFERRED")


def _check_constraints(when: str) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SET CONSTRAINTS ALL {when}")


def _settle(header: archive.Header, access: revoked_access.Access) -> list[Operation]:
    """No step of the past may run, not even a clean-up. Controllers work out afresh what is still to do."""
    with writing() as now:
        Instance.objects.update(controller="", controller_until=None)
        unfinished = Operation.objects.filter(id__in=list(Operation.objects.unfinished().values_list("id", flat=True)))
        unfinished.update(cancelled_by="a restore", needs_cleanup=False)
        while operation := unfinished.unfinished().first():  # one at a time, as each end can change the others
            transitions.end(operation, State.CANCELLED, now)
        unfinished.update(reason=CANCELLED_BECAUSE)
        revoked_access.keep(access, now)
        audit.record(COMMAND_LINE, "database.restore", f"the backup of {header.made_at:%Y-%m-%d %H:%M:%S} UTC")
        return list(unfinished.brief().order_by("id"))


@contextmanager
def _empty_postgresql() -> Iterator[None]:
    """Tables are dropped and made in one transaction. Those of a newer version go too, and nobody else's."""
    with transaction.atomic(), connection.cursor() as cursor:
        locks.lift_time_limits()
        ours = ("django_migrations", "django_session", "django_content_type")
        prefixes = tuple(f"{app}_" for app, _ in tables.applied_migrations())
        for table in connection.introspection.table_names():
            if table in ours or table.startswith(prefixes):
                cursor.execute(f"DROP TABLE {connection.ops.quote_name(table)} CASCADE")
        yield


@contextmanager
def _empty_sqlite() -> Iterator[None]:
    """A new file is made beside the database, and takes its place when it is complete."""
    database = Path(connection.settings_dict["NAME"])
    with tempfile.TemporaryDirectory(dir=database.parent, prefix="restore-") as folder:
        draft = Path(folder, database.name)
        connection.close()
        connection.settings_dict["NAME"] = draft
        try:
            yield
        finally:
            connection.close()
            connection.settings_dict["NAME"] = database
        # The old log must not meet the new file. Emptying it first keeps the old one whole until the last moment.
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as old:
            old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for ending in ("-wal", "-shm"):
            Path(f"{database}{ending}").unlink(missing_ok=True)
        publish(draft, database)
