import itertools
import json
import os
import shutil

import psycopg
import pytest

from tests.support.forking import Forked
from tests.support.postgres import Postgres

_numbers = itertools.count(1)


class Site:
    """A data folder and its database, and the commands that an admin runs on them."""

    def __init__(self, folder, database=None):
        self.folder, self.data, self.database = folder, folder / "data", database
        self.environment = {"QUARTERDECK_DATA_DIR": str(self.data), "DATABASE_URL": database or ""}

    def run(self, *arguments, status=0, **environment):
        log = self.folder / f"command-{next(_numbers)}.log"
        ended = Forked(arguments, {**os.environ, **self.environment, **environment}, self.folder, log).wait(120)
        assert ended == status, log.read_text()
        return log.read_text()

    def python(self, code, **options):
        imports = "from django.core.management import call_command; from tests.project.maintenance import rows"
        return self.run("shell", "--no-imports", "--command", f"{imports}\n{code}", **options)

    def rows(self, **environment):
        self.python("rows.save('rows.json')", **environment)
        return json.loads((self.folder / "rows.json").read_text())

    @property
    def key(self):
        return (self.data / "secret.key").read_text()


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def original(request, postgres, tmp_path_factory):
    """Written by an earlier version, backed up to `earlier.backup`, and upgraded as `serve` does it."""
    database = postgres.create_database(f"original_{next(_numbers)}") if request.param == "postgresql" else None
    site = Site(tmp_path_factory.mktemp("original"), database)
    site.python(
        "from project.runtime import startup\n"
        "rows.write_as_earlier_version()\n"
        "rows.save('earlier.json', as_earlier_version=True)\n"
        "call_command('backup', 'earlier.backup')\n"
        "startup.prepare_database()"
    )
    site.earlier = json.loads((site.folder / "earlier.json").read_text())
    site.backup = site.folder / "earlier.backup"
    return site


@pytest.fixture
def site(original, postgres, tmp_path):
    """A copy of it."""
    shutil.copytree(original.data, tmp_path / "data", ignore=shutil.ignore_patterns("run"))
    if not original.database:
        return Site(tmp_path)
    name = f"copy_{next(_numbers)}"
    with psycopg.connect(postgres.url(), autocommit=True) as session:
        session.execute(f"CREATE DATABASE {name} TEMPLATE {original.database.rpartition('/')[2]}")
    return Site(tmp_path, postgres.url(name))
