"""A real `serve`, and a client for its API."""

import os
import re
import ssl
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from tests.support.cluster import helm_binary
from tests.support.forking import Forked
from tests.support.waiting import eventually

REPOSITORY = Path(__file__).parents[2]
MANAGE = REPOSITORY / "manage.py"
AFRESH = (sys.executable, MANAGE)
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # saves each client from loading every authority


class Api:
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        limits = httpx.Limits(keepalive_expiry=2)  # or it may reuse a connection just as the server closes it, at 5 s
        self.http = httpx.Client(
            base_url=f"{url}api/v1", headers=headers, timeout=120, trust_env=False, verify=_TLS, limits=limits
        )

    def get(self, path, status=200, /, **query):
        return self._answer(self.http.get(path, params=query), status)

    def post(self, path, body=None, status=202, **query):
        return self._answer(self.http.post(path, json=body, params=query), status)

    def preview(self, path, body=None, status=200):
        return self.post(path, body, status, dry_run=True)

    def wait_for(self, path, timeout=60, **expected):
        """The document at `path`, once these fields have these values."""

        def matching():
            document = self.get(path)
            assert {field: document[field] for field in expected} == expected, document
            return document

        return eventually(matching, timeout)

    def finished(self, operation, timeout=90):
        def ended():
            current = self.get(f"/operations/{operation['id']}")
            assert current["finished_at"], current
            return current

        return eventually(ended, timeout)

    def succeeded(self, operation, timeout=90):
        ended = self.finished(operation, timeout)
        assert ended["state"] == "succeeded", ended
        return ended

    def _answer(self, response, status):
        assert response.status_code == status, response.text
        return response.json()


class Server:
    def __init__(self, folder, arguments=(), environment=None, program=None):
        """Without a `program`, it is forked from preloaded libraries."""
        self.folder, self.arguments, self._program = folder, arguments, program
        self.environment = {
            **os.environ,
            "QUARTERDECK_DATA_DIR": str(folder / "data"),
            "QUARTERDECK_HELM": str(helm_binary()),
            **{name: str(value) for name, value in (environment or {}).items()},
        }
        self._log = folder / "serve.log"
        self._bind = "127.0.0.1:0"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.output)  # pytest shows it if the test failed

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def password(self):
        return re.search(r"Password: (\S+)", self.output)[1]

    @cached_property
    def api(self):
        return self.api_as("admin")

    def api_as(self, role):
        prepared = self.folder / "data" / f"{role}.token"
        is_prepared = prepared.exists() and "DATABASE_URL" not in self.environment
        printed = prepared.read_text() if is_prepared else self.command("token", role, "--role", role)
        return Api(self.url, printed.splitlines()[-1])

    def command(self, *arguments):
        command = [*(self._program or AFRESH), *arguments]
        return subprocess.run(
            command, env=self.environment, cwd=self.folder, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def start(self):
        """A second start keeps the data folder and the address."""
        with self._log.open("ab") as log:
            seen = len(self.output)
            arguments = ["serve", "--bind", self._bind, *self.arguments]
            if self._program:
                command = [*self._program, *arguments]
                self.process = subprocess.Popen(command, env=self.environment, cwd=self.folder, stdout=log, stderr=log)
            else:
                self.process = Forked(arguments, self.environment, self.folder, self._log)
        greeting = re.compile(r"Quarterdeck is running(?: at (http://([^/\s]+)\S*/))?.*(?:\n\n|}\n)", re.DOTALL)
        eventually(lambda: greeting.search(self.output[seen:]) or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.output
        self.url, bound = greeting.search(self.output[seen:]).groups()
        self._bind = bound or self._bind

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self):
        """SIGKILL for all of Quarterdeck's own processes at once, as when the kernel runs out of memory."""
        for process in [self.process, *self.processes("quarterdeck ")]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def processes(self, containing=""):
        """Descendants whose command line has this text, such as `quarterdeck web` or `helm upgrade`."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if containing in " ".join(process.cmdline()):
                    found.append(process)
        return found
