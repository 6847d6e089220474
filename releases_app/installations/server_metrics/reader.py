"""Reads each host once in every interval, in a thread of its own, so that one that hangs delays no other.

It outlives the controller's connection to the cluster: while the API server is away, the servers still run and are
still read.
"""

import logging
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from project.clusters.terms import briefly_connected
from project.common.errors import Problem
from project.common.trees import at
from project.storage.transactions import storable
from releases_app.installations.clickhouse import figures
from releases_app.installations.clickhouse.figures import Figures
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.models import TOPIC
from releases_app.installations.server_metrics import store
from releases_app.installations.server_metrics.store import Key
from releases_app.installations.server_metrics.targets import Target
from releases_app.resource_controller import Place

log = logging.getLogger(__name__)

START_GAP_SECONDS = 0.02  # between two hosts, so that a hundred do not start at once
GATHER_SECONDS = 0.5  # readings that end within this time are stored together
# A pod's address may pass to another pod, which must not be sent the password.
TRUST_SECONDS = 15 * 60
# After a takeover, or from a new pod of Quarterdeck, a server refuses the login until it has heard of the change.
LOGIN_SECONDS = 3 * 60
UNSEEN = f"Quarterdeck has not seen the host's pod in the cluster for {TRUST_SECONDS // 60} minutes."
NO_LOGIN = "Quarterdeck has no login on this host until it has rolled the installation out."


@dataclass
class _Host:
    target: Target
    seen_at: float
    due: float
    login_due: float
    is_being_read: bool = False
    server: Server | None = None  # kept for what it has learnt of the server's tables


class Reader:
    def __init__(self) -> None:
        self._lock, self._woken = threading.Lock(), threading.Event()
        self._hosts: dict[Place, dict[str, _Host]] = {}
        self._regrouped: set[Place] = set()
        self._ended: list[tuple[Key, _Host, Target, datetime, Figures]] = []
        self._last_start, self._has_run = 0.0, False

    def follow(self, place: Place, targets: Mapping[str, Target]) -> None:
        """The installation's hosts from now on. Their rows must be in the mirror."""
        with self._lock:
            now, before = time.monotonic(), self._hosts.get(place)
            hosts = self._hosts[place] = {}
            for name, target in sorted(targets.items()):
                if not (host := (before or {}).get(name)):
                    self._last_start = max(now, self._last_start + START_GAP_SECONDS)
                    host = _Host(target, now, self._last_start, now + LOGIN_SECONDS)
                elif _route(host.target) != _route(target):
                    host.server = None
                    if not host.target.password and target.password:
                        host.login_due = now + LOGIN_SECONDS
                host.target, host.seen_at, hosts[name] = target, now, host
            if before is None or before.keys() != hosts.keys():
                self._regrouped.add(place)
                self._woken.set()

    def forget(self, place: Place) -> None:
        with self._lock:
            self._hosts.pop(place, None)

    def run(self) -> None:
        if not self._has_run:  # once, or a fault that keeps ending this would never show
            with briefly_connected():
                store.await_new_readings()
            self._has_run = True
        stored_at = -math.inf
        while True:
            self._woken.clear()
            pause = self.start_due()
            if (early := stored_at + GATHER_SECONDS - time.monotonic()) > 0:
                time.sleep(min(early, pause))
            elif self.store_ended():
                stored_at = time.monotonic()
            else:
                self._woken.wait(None if pause == math.inf else pause)

    def start_due(self) -> float:
        """Returns the seconds until the next is due."""
        now, interval = time.monotonic(), settings.HOST_CHECK_INTERVAL
        with self._lock:
            hosts = {(*place, name): host for place, named in self._hosts.items() for name, host in named.items()}
        for key, host in hosts.items():
            if host.due <= now:
                host.due += interval * (1 + (now - host.due) // interval)  # an even beat keeps rates true
                if not host.is_being_read:
                    threading.Thread(target=self._read, args=[key, host], name="metrics", daemon=True).start()
                    host.is_being_read = True
        return min((host.due - now for host in hosts.values()), default=math.inf)

    def store_ended(self) -> bool:
        """Returns whether there was anything to store."""
        with self._lock:
            ended, self._ended = self._ended, []
            followed = {place: set(self._hosts.get(place, ())) for place in self._regrouped}
            current = [each for each in ended if self._hosts.get(each[0][:2], {}).get(each[0][2]) is each[1]]
        for _, host, *_ in ended:
            host.is_being_read = False
        if not (current or followed):
            return False
        readings = {key: store.pack(each.labels, began, _masked(found, each)) for key, _, each, began, found in current}
        with briefly_connected():
            unknown = store.save(readings, followed)
        with self._lock:
            self._regrouped -= {place for place, names in followed.items() if names == set(self._hosts.get(place, ()))}
            for namespace, name, stateful_set in unknown:  # as when its namespace is no longer watched
                self._hosts.get((namespace, name), {}).pop(stateful_set, None)
        return True

    def _read(self, key: Key, host: _Host) -> None:
        began = timezone.now()
        with self._lock:
            target, is_trusted = host.target, time.monotonic() - host.seen_at < _trust_seconds()
            if target.pod and not host.server:
                host.server = Server(target.client, target.pod, target.password, direct=target.is_direct)
            server = host.server
        try:
            if not is_trusted:
                found = Figures.failed(UNSEEN)
            elif not server or at(target.pod, "status", "phase") != "Running":
                found = Figures.failed("The host has no running pod.")
            else:
                found = figures.read(server) if target.password else Figures.failed(NO_LOGIN, lacks_login=True)
        except Problem as problem:
            found = Figures.failed(str(problem))
        except Exception as error:  # it fails alone
            log.exception("Reading the metrics of %s/%s/%s failed", *key)
            found = Figures.failed(f"Quarterdeck could not make sense of the server's answer: {error!r}")
        with self._lock:
            if any(found.errors.values()):
                host.server = None  # its tables may have changed
            if found.series:
                host.login_due = 0
            elif found.lacks_login and time.monotonic() < host.login_due:
                found = Figures()
            self._ended.append((key, host, target, began, found))
        self._woken.set()


def _trust_seconds() -> float:
    return float(TRUST_SECONDS + settings.HOST_CHECK_INTERVAL)


def _route(target: Target) -> object:
    """A container that starts again may be another version."""
    status = at(target.pod, "status")
    return target.client, target.password, at(status, "podIP"), at(status, "containerStatuses")


def _masked(found: Figures, target: Target) -> Figures:
    hidden = {text: storable(target.masker.text(text), 1000) for text in set(found.errors.values())}
    return replace(found, errors={fetch_type: hidden[text] for fetch_type, text in found.errors.items()})


READER = Reader()


def keep_reading() -> None:
    if TOPIC in settings.CONTROLLERS:
        READER.run()
