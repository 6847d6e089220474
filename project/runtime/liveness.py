"""Whether a restart of this `serve` would help: one of its loops stands still, and the database is not the reason."""

import threading
from contextlib import suppress

from django.db import Error, connection, transaction

from project.processes.pulse import Pulse
from project.storage.transactions import writing

HUNG_AFTER_SECONDS = 60.0  # the loops come round at least every 5 s
DATABASE_SECONDS = 3.0

_pulses: dict[str, Pulse] = {}


def watch(name: str) -> Pulse:
    """Call it before the first fork, so that every process shares the pulse."""
    return _pulses.setdefault(name, Pulse())


def complaint() -> str:
    """Empty if all is well. It asks the database only once a loop is late."""
    late = {name: age for name, pulse in _pulses.items() if (age := pulse.age()) > HUNG_AFTER_SECONDS}
    if not late or _database_is_away():
        return ""
    return "; ".join(f"the {name} process has been stuck for {age:.0f} s" for name, age in late.items())


def _database_is_away() -> bool:
    """Every loop waits for a server that hangs, and a new `serve` could not start. SQLite's lock is held by our own."""
    if connection.vendor != "postgresql":
        return False
    answered = threading.Event()
    thread = threading.Thread(target=_try_writing, args=[answered], name="liveness", daemon=True)
    thread.start()
    thread.join(DATABASE_SECONDS)
    return not answered.is_set()


def _try_writing(answered: threading.Event) -> None:
    with suppress(Error), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL lock_timeout = {DATABASE_SECONDS * 1000:.0f}")  # or each probe would leave a session
        with writing():
            answered.set()
    connection.close()
