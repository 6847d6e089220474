"""Debian's PgBouncer on loopback, with its default settings, in front of a test's PostgreSQL."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.waiting import eventually


class PgBouncer:
    """Each keyword names a database that it offers, and gives its options, such as `dbname=a pool_mode=statement`."""

    def __init__(self, postgres, **databases):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("pgbouncer is not installed.")
        server = f"host=127.0.0.1 port={urlsplit(postgres.url()).port}"
        self._databases = [f"{name} = {server} {options}" for name, options in databases.items()]

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="quarterdeck-pgbouncer-"))
        self._folder.chmod(0o755)  # it refuses to run as root
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        (users := self._folder / "users").write_text('"quarterdeck" ""\n')
        own = ["listen_addr = 127.0.0.1", f"listen_port = {self._port}", "unix_socket_dir =", "auth_type = trust"]
        lines = ["[databases]", *self._databases, "[pgbouncer]", *own, f"auth_file = {users}", ""]
        (configuration := self._folder / "pgbouncer.ini").write_text("\n".join(lines))
        user = "nobody" if os.geteuid() == 0 else None
        self._process = subprocess.Popen([self._program, "--quiet", configuration], user=user, cwd=self._folder)
        try:
            eventually(self._listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgres://quarterdeck@127.0.0.1:{self._port}/{database}"

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False
