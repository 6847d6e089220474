"""Settings for code that runs inside the test process, cut off from the developer's cluster, data and Helm."""

import atexit
import os
import shutil
import tempfile
from importlib import import_module

from django.db.backends.signals import connection_created

from tests.support.ambient import isolate

_folder, _owner = tempfile.mkdtemp(prefix="quarterdeck-tests-"), os.getpid()
atexit.register(lambda: os.getpid() == _owner and shutil.rmtree(_folder, ignore_errors=True))
isolate(_folder)
os.environ |= {
    "QUARTERDECK_GATE_STABLE_FOR": "1s",
    # On busy cores, Go programs lose a quarter of their time to collecting garbage and to waking idle threads.
    "GOGC": "300",
    "GOMAXPROCS": "1",
}

from project.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # the real one is slow on purpose


@connection_created.connect
def _write_cheaply(connection, **_):
    """After each test that commits, Django would create all permissions again, at ten times the test's cost."""
    import_module("django.db.models.signals").post_migrate.receivers.clear()  # too early to import at the top
    if connection.vendor == "sqlite":
        connection.connection.execute("PRAGMA synchronous=OFF")
    else:  # TRUNCATE makes each table's files anew
        connection.ops.sql_flush = lambda style, tables, **_: ["".join(f'DELETE FROM "{table}";' for table in tables)]
