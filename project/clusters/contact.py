"""Keeping in contact with one cluster: whether it answers, which namespaces can be read, and what that makes it."""

import re
import time
from collections.abc import Callable, Sequence

from project.clusters import status
from project.clusters.terms import Term
from project.common.errors import Problem
from project.kube.client import KubeClient
from project.kube.errors import ApiError, ignoring
from project.kube.watch import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, Watch

ALL = ""  # in place of a namespace
# A watch would take over a minute to notice a connection that has gone silent.
PULSE_SECONDS = 5.0
RIGHTS_SECONDS = 30.0

Probe = Callable[[KubeClient, str], object]


class Coverage:
    """Sums up the watches of a cluster's namespaces. The cluster is lost only if none of them can be read."""

    def __init__(self, term: Term, namespaces: Sequence[str] = (ALL,)) -> None:
        self.term = term
        self.is_refused = False
        self._namespaces = namespaces
        self._outcomes: dict[str, Problem | None] = {}
        self._server = self._version = ""

    def listed(self, namespace: str) -> None:
        client = self.term.connect()
        self._server, self._version = client.server, client.version()
        self._report(namespace, None)

    def failed(self, namespace: str, problem: Problem) -> None:
        if isinstance(problem, ApiError) and problem.http_status == 403:
            self.is_refused = True
            # Not when impersonating was refused, or the server took us for nobody.
            if namespace == ALL and not re.search(r'cannot impersonate|"system:anonymous"', str(problem)):
                problem = Problem(f"{problem}. If the credentials are limited to some namespaces, name those.")
        if str(self._outcomes.get(namespace)) != str(problem):
            # Only its words are kept: its traceback would hold the watch's client, and so a connection.
            self._report(namespace, Problem(str(problem)))

    def _report(self, namespace: str, problem: Problem | None) -> None:
        with self.term.writing():  # which also keeps the watches' threads apart
            outcomes = {**self._outcomes, namespace: problem}
            unread = {name: outcome for name, outcome in outcomes.items() if outcome}
            if len(unread) == len(self._namespaces):
                status.lost(self.term.cluster.name, unread[min(unread)])
            elif len(outcomes) == len(self._namespaces):
                status.reached(self.term.cluster.name, self._server, self._version, unread)
            self._outcomes = outcomes


def keep(term: Term, probe: Probe, watch_for: Callable[[str, Coverage], Watch]) -> None:
    """Runs a watch for each namespace, while the cluster answers. `probe` is the cheapest form of their listing."""
    pause, recorded = FIRST_PAUSE_SECONDS, ""
    while not term.ended.is_set():
        started = time.monotonic()
        try:
            with term.part() as part:
                part.connect().version()
                recorded = ""  # the watches are about to record their own outcomes
                _watch_while_answering(part, probe, watch_for)
        except Problem as problem:
            if recorded != (recorded := str(problem)):
                with term.writing():
                    status.lost(term.cluster.name, problem)
        has_lasted = time.monotonic() - started > PULSE_SECONDS
        pause = FIRST_PAUSE_SECONDS if has_lasted else min(pause * 2, LONGEST_PAUSE_SECONDS)
        term.ended.wait(pause)


def _watch_while_answering(term: Term, probe: Probe, watch_for: Callable[[str, Coverage], Watch]) -> None:
    """Returns if other namespaces are to be watched."""
    client = term.connect()
    fallback, asked_at = _fallback(term, client, probe), time.monotonic()
    with term.writing():
        status.fell_back(term.cluster.name, fallback)
    namespaces = term.cluster.namespaces or [fallback]
    coverage = Coverage(term, namespaces)
    for namespace in namespaces:
        term.watch(watch_for(namespace, coverage))
    while not term.ended.wait(PULSE_SECONDS):
        try:
            client.version()
        except Problem:  # once may be a dropped connection, or a token that has been renewed since
            client = term.connect()
            client.version()
        if coverage.is_refused or (fallback and time.monotonic() - asked_at > RIGHTS_SECONDS):
            if _fallback(term, client, probe) != fallback:
                return
            coverage.is_refused, asked_at = False, time.monotonic()


def _fallback(term: Term, client: KubeClient, probe: Probe) -> str:
    """The one namespace to watch because all are refused. `ALL` if there is no need for one, or none that works."""
    if term.cluster.namespaces or _is_allowed(client, probe, ALL):
        return ALL
    return next((namespace for namespace in term.home_namespaces() if _is_allowed(client, probe, namespace)), ALL)


def _is_allowed(client: KubeClient, probe: Probe, namespace: str) -> bool:
    with ignoring(403):
        probe(client, namespace)
        return True
    return False
