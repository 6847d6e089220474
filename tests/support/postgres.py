"""A throwaway PostgreSQL on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.support.waiting import eventually


class Postgres:
    def __enter__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            pytest.skip("PostgreSQL is not installed: there is no initdb on PATH or under /usr/lib/postgresql.")
        self._programs = Path(found).resolve().parent
        self._folder = tempfile.mkdtemp(prefix="quarterdeck-postgres-")  # pytest's folders are closed to other users
        self._as_owner = {"cwd": self._folder, "user": "nobody" if os.geteuid() == 0 else None}
        if self._as_owner["user"]:
            shutil.chown(self._folder, "nobody")
        options = ["--no-sync", "--auth=trust", "--username=quarterdeck", "--encoding=UTF8", "--locale=C"]
        subprocess.run([found, *options, self._folder], check=True, stdout=subprocess.DEVNULL, **self._as_owner)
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

    def start(self):
        options = ["-D", self._folder, "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F"]
        self._process = subprocess.Popen([self._programs / "postgres", *options], **self._as_owner)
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
