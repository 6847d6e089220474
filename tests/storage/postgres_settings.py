"""The test settings, on the PostgreSQL server that TEST_POSTGRES_URL names."""

import os
from importlib import import_module

import dj_database_url
from django.db.backends.signals import connection_created

from tests.settings import *  # noqa: F403

DATABASES = {"default": dj_database_url.parse(os.environ["TEST_POSTGRES_URL"], engine="project.storage.postgresql")}


@connection_created.connect
def _flush_cheaply(connection, **_):
    """After each test Django would truncate every table and create all permissions again, at ten times its cost."""
    import_module("django.db.models.signals").post_migrate.receivers.clear()  # too early to import at the top
    connection.ops.sql_flush = lambda style, tables, **_: ["".join(f'DELETE FROM "{table}";' for table in tables)]
