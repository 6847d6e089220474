"""The controller's work on each cluster, started and ended as clusters come, change and go.

Every cluster has threads of its own, so one that hangs delays no other. A thread may sit in a request long after it was
told to stop, so nothing waits for it. It is kept from writing instead.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from weakref import WeakSet

from django.db import connection

from project.clusters import access, status
from project.clusters.models import Cluster
from project.common.errors import Problem
from project.kube import logins
from project.kube.client import KubeClient
from project.kube.watch import Watch
from project.storage import bells
from project.storage.prepared import prepared
from project.storage.transactions import writing

log = logging.getLogger(__name__)

LOOK_AGAIN_SECONDS = 5.0
# When clusters go away, all their watches try several times in this long, and a new client takes up to 50 ms.
REUSE_SECONDS = 4.0

_connections = threading.BoundedSemaphore(4)
# Each new client of `default` asks the database, and must not wait behind the writes of other clusters.
_default_connections = threading.BoundedSemaphore(4)


class Ended(BaseException):
    """Not an `Exception`, so that a watch lets it through instead of trying again."""


_generation_of = prepared(lambda name: Cluster.objects.filter(name=name).values_list("generation", flat=True))


@contextmanager
def briefly_connected() -> Iterator[None]:
    """There are five watches for each cluster or namespace, far more than PostgreSQL has connections for."""
    with _connections, closing(connection):
        yield


class _Clients:
    """Of a registered cluster. The database is asked once, so trying it again and again costs no query."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._connect: Callable[[], KubeClient] | None = None
        self._latest = threading.local()
        self._lock = threading.Lock()
        self._made: WeakSet[KubeClient] | None = WeakSet()  # None once closed

    def get(self) -> KubeClient:
        if not self._connect:
            with briefly_connected():
                self._connect = access.connector(self._name)
        if time.monotonic() >= getattr(self._latest, "until", 0):
            made = self._connect()
            with self._lock:
                if self._made is None:
                    raise Ended
                self._made.add(made)
            self._latest.client, self._latest.until = made, time.monotonic() + REUSE_SECONDS
        client: KubeClient = self._latest.client
        return client

    def close(self) -> None:
        """A traceback may hold a client until the next garbage collection, which can be hours away."""
        with self._lock:
            made, self._made = self._made, None
        for client in made or ():
            client.close()


class Term:
    """Work on one cluster, for as long as its credentials and namespaces stay as they are."""

    def __init__(self, cluster: Cluster, clients: _Clients | None = None) -> None:
        self.cluster = cluster
        self.ended = threading.Event()
        self._lock = threading.Lock()
        self._clients = clients or _Clients(cluster.name)
        # Run last to first, so that no part is left to take a closed client for a lost cluster.
        self._stops: list[Callable[[], None]] = [] if clients else [self._clients.close]

    def connect(self) -> KubeClient:
        if not self.cluster.is_default:
            return self._clients.get()
        with _default_connections, closing(connection):
            return access.client(self.cluster.name, fresh=True)

    def home_namespaces(self) -> list[str]:
        with briefly_connected():
            own = access.own_credentials(self.cluster.name)
        return logins.home_namespaces(own)  # may run a credential plugin, which other clusters must not wait for

    @contextmanager
    def writing(self) -> Iterator[datetime]:
        if self.ended.is_set():  # as for each watch of a cluster that has just been lost
            raise Ended
        with briefly_connected(), writing() as now:
            if self.ended.is_set() or _generation_of(self.cluster.name) != [self.cluster.generation]:
                raise Ended
            yield now

    def start(self, work: Callable[[], None]) -> None:
        threading.Thread(target=self._run, args=[work], name=f"cluster {self.cluster.name}", daemon=True).start()

    def watch(self, watch: Watch) -> None:
        self._at_end(watch.stop)
        self.start(watch.run)

    @contextmanager
    def part(self) -> Iterator["Term"]:
        """A term that ends with the block, or with this one."""
        part = Term(self.cluster, self._clients)
        self._at_end(part.end)
        try:
            yield part
        finally:
            part.end()
            with self._lock, suppress(ValueError):
                self._stops.remove(part.end)

    def end(self) -> None:
        with self._lock:
            self.ended.set()
            stops, self._stops = self._stops, []
        for stop in reversed(stops):
            stop()

    def _at_end(self, stop: Callable[[], None]) -> None:
        with self._lock:
            if self.ended.is_set():
                raise Ended
            self._stops.append(stop)

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Ended:
            pass
        except Exception:
            log.exception("Following the cluster %s failed and starts again", self.cluster.name)
        finally:
            self.end()


def keep_following(
    work: Callable[[Term], None], basis: Callable[[Cluster], object], each_round: Callable[[], None] = lambda: None
) -> None:
    """Runs `work` for each cluster whose `basis` is not None, and starts it anew whenever that changes."""
    terms: dict[str, Term] = {}
    with closing(bells.listen(status.BELL)) as bell:
        try:
            while True:
                clusters = {cluster.name: cluster for cluster in access.every()}
                # In every round, because a thread may have been connecting when its cluster was removed.
                access.keep_clients_of(clusters)
                access.forget_removed()
                wanted = {name: cluster for name, cluster in clusters.items() if basis(cluster) is not None}
                for name, term in list(terms.items()):
                    if name not in wanted or basis(wanted[name]) != basis(term.cluster) or term.ended.is_set():
                        terms.pop(name).end()
                for name in wanted.keys() - terms.keys():
                    term = terms[name] = Term(wanted[name])
                    term.start(partial(work, term))
                each_round()
                bell.wait(LOOK_AGAIN_SECONDS)
        finally:
            for term in terms.values():
                term.end()


def keep_controlling(controller: str, work: Callable[[Term], None]) -> None:
    """Runs a controller on the default cluster, again whenever it returns. A lasting problem is logged once."""

    def follow(term: Term) -> None:
        complaint = ""
        while not term.ended.is_set():
            try:
                with term.part() as part:
                    work(part)
            except Problem as problem:
                if complaint != (complaint := str(problem)):
                    log.warning("The %s controller cannot work. %s", controller, problem)
                term.ended.wait(LOOK_AGAIN_SECONDS)

    keep_following(follow, lambda each: (each.generation, each.watched_namespaces) if each.is_default else None)
