"""Asks running servers for their version and lag, in threads, so that one that hangs delays nothing."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from django.conf import settings

from project.common.trees import at
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.observed import servers
from releases_app.installations.observed.live import Live
from releases_app.resource_controller import Place


@dataclass(frozen=True)
class Reading:
    version: str = ""
    lag: int | None = None
    error: str = ""


@dataclass
class _Entry:
    pod: str
    due: float = 0
    is_asking: bool = False
    reading: Reading | None = None


class Monitor:
    def __init__(self, on_change: Callable[[Place], None]) -> None:
        self._on_change = on_change
        self._entries: dict[Place, dict[str, _Entry]] = {}
        self._threads = ThreadPoolExecutor(servers.THREADS, "monitor")

    def readings(self, seen: Live, stateful_sets: Iterable[str]) -> dict[str, Reading]:
        """The latest, for pods that are ready. Those that are due are taken anew."""
        place, entries = (seen.namespace, seen.name), {}
        earlier = self._entries.get(place, {})
        for name in stateful_sets if seen.ledger.password else ():
            if server := servers.of(seen, name):
                pod = at(seen.pod(name), "metadata", "uid")
                entry = entries[name] = earlier[name] if name in earlier and earlier[name].pod == pod else _Entry(pod)
                if not entry.is_asking and entry.due <= time.monotonic():
                    entry.is_asking, entry.due = True, time.monotonic() + settings.HOST_CHECK_INTERVAL * 0.9
                    self._threads.submit(self._ask, place, entry, server)
        self._entries[place] = entries
        return {name: entry.reading for name, entry in entries.items() if entry.reading}

    def forget(self, place: Place) -> None:
        self._entries.pop(place, None)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _ask(self, place: Place, entry: _Entry, server: Server) -> None:
        try:
            vitals = server.vitals()
            error = f"Read-only replicated tables: {vitals.read_only_tables}." if vitals.read_only_tables else ""
            reading = Reading(vitals.version, vitals.lag, error)
        except SqlFailed as failure:
            reading = Reading(entry.reading.version if entry.reading else "", None, str(failure))
        finally:
            entry.is_asking = False
        if reading != entry.reading:
            entry.reading = reading
            self._on_change(place)
