import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from project.common.errors import Unavailable

_SETUP_LOCK = 0x51D0D


def migrate() -> None:
    with setting_up():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


@contextmanager
def setting_up() -> Iterator[None]:
    """Makes processes that start together take turns."""
    try:
        with (settings.DATA_DIR / "setup.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if connection.vendor == "postgresql":
                from project.storage.postgresql import sessions  # slow to import, and of no use with SQLite

                sessions.require_own()
                with connection.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_lock(%s)", [_SETUP_LOCK])
            yield
    except DatabaseError as error:
        raise Unavailable(f"The database {connection.settings_dict['NAME']} cannot be used: {error}") from error
    finally:
        connection.close()  # which also releases the advisory lock
