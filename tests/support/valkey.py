"""A throwaway Valkey on loopback. It keeps nothing on disk, so a restart loses every message."""

import socket
import subprocess

import redis

from project.processes import tools
from tests.support.waiting import eventually

PASSWORD = "brokers-own-password"


class Valkey:
    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self._port}/0"
        self.client = redis.from_url(self.url)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--save", "", "--requirepass", PASSWORD]
        self._process = subprocess.Popen([tools.ensure("valkey") / "valkey-server", *options, "--loglevel", "warning"])
        eventually(self._answers)

    def stop(self):
        self._process.kill()
        self._process.wait(60)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
