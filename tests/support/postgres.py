"""A throwaway PostgreSQL on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile

import psycopg

from project.processes import tools
from tests.support.waiting import eventually


class Postgres:
    def __init__(self, log=None):
        self._log = log

    def __enter__(self):
        self._programs = tools.ensure("postgres")
        self._folder = tempfile.mkdtemp(prefix="quarterdeck-postgres-")  # pytest's folders are closed to other users
        self._as_owner = {"cwd": self._folder, "user": "nobody" if os.geteuid() == 0 else None}
        if self._as_owner["user"]:
            shutil.chown(self._folder, "nobody")
        options = ["--no-sync", "--auth=trust", "--username=quarterdeck", "--encoding=UTF8", "--locale=C"]
        command = [self._programs / "initdb", *options, self._folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_owner)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgres://quarterdeck@127.0.0.1:{self._port}/{database}"

    def create_database(self, name):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def rows(self, database, query, *parameters):
        with psycopg.connect(self.url(database)) as connection:
            return connection.execute(query, parameters or None).fetchall()

    def start(self):
        options = ["-D", self._folder, "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F"]
        self._process = subprocess.Popen([self._programs / "postgres", *options], stderr=self._log, **self._as_owner)
        eventually(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # ends open connections too
        self._process.wait(60)

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True
