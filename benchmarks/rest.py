"""Waiting until earlier work is over, so that it is not charged to the next measurement."""

import os
import time

from benchmarks.usage import cpu_seconds
from tests.support.server import Server
from tests.support.waiting import eventually

LOOK_SECONDS = 0.5
BUSY_CORES = 0.2


def come_to_rest(server: Server | None = None) -> None:
    def is_calm() -> bool:
        before = cpu_seconds(os.getpid())
        time.sleep(LOOK_SECONDS)
        return cpu_seconds(os.getpid()) - before < BUSY_CORES * LOOK_SECONDS

    def is_done() -> bool:
        states = ("queued", "waiting", "running")
        return not server or not any(server.api.get("/operations", state=state, limit=1)["count"] for state in states)

    eventually(lambda: is_calm() and is_done(), timeout=600)
