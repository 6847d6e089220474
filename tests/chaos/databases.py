"""Each begins, and begins again after a wipe, as a copy of a database that is migrated and holds only a token."""

import os
import shutil
import subprocess

import psycopg

from tests.support.server import AFRESH


def _token(environment):
    command = [*AFRESH, "token", "admin", "--role", "admin"]
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


class Sqlite:
    def __init__(self, data, template):
        self._data, self._template = data, template
        if not (printed := template / "admin.token").exists():
            printed.write_text(_token({"QUARTERDECK_DATA_DIR": template}))
        self.token, self.environment = printed.read_text().splitlines()[-1], {}

    def wipe(self):
        shutil.rmtree(self._data, ignore_errors=True)
        shutil.copytree(self._template, self._data)


class Postgresql:
    def __init__(self, data, postgres):
        self.postgres = postgres
        self.token = _token({"QUARTERDECK_DATA_DIR": data, "DATABASE_URL": postgres.create_database("blank")})
        self.token, self.environment = self.token.splitlines()[-1], {"DATABASE_URL": postgres.url("chaos")}

    def wipe(self):
        with psycopg.connect(self.postgres.url(), autocommit=True) as connection:
            connection.execute("DROP DATABASE IF EXISTS chaos WITH (FORCE)")
            connection.execute("CREATE DATABASE chaos TEMPLATE blank")
