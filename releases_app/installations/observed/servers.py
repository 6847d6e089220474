"""Reaching the servers of an installation."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from django.conf import settings

from project.common import addresses
from project.kube import credentials
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.desired.config.built_in import Version
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import is_ready

THREADS = 8
ANYWHERE = ("0.0.0.0/0", "::/0")
# An older server never looks a name up again for an address that it has refused, as it does a pod too new for DNS.
_FORGIVES_SINCE: Version = (23, 1)

Item = TypeVar("Item")
Result = TypeVar("Result")


def has_sql() -> bool:
    return bool(settings.CLICKHOUSE_SQL != "off")


def is_direct() -> bool:
    """Without a kubeconfig, Quarterdeck runs on a pod's service account, and so inside the cluster."""
    if settings.CLICKHOUSE_SQL == "auto":
        return not credentials.current_context(settings.KUBECONFIG)
    return bool(settings.CLICKHOUSE_SQL == "direct")


def own_networks(version: Version) -> list[str]:
    """From where Quarterdeck's SQL arrives: addresses, networks and DNS names."""
    if settings.CLICKHOUSE_NETWORKS:
        found = list(settings.CLICKHOUSE_NETWORKS)
    elif not has_sql():
        found = ["127.0.0.1"]
    elif settings.PODS_DNS_NAME and is_direct():
        found = [settings.PODS_DNS_NAME]
    else:  # what the API server's proxy looks like to a pod depends on the cluster's network, and no object tells
        found = list(ANYWHERE)
    names = [each for each in found if version < _FORGIVES_SINCE and not addresses.is_network(each)]
    return [*found, *(address for name in names for address in addresses.of(name))]


def of(seen: Live, stateful_set: str) -> Server | None:
    """None unless its pod is ready."""
    if has_sql() and (pod := seen.pod(stateful_set)) and is_ready(pod):
        return Server(seen.client, pod, seen.ledger.password, direct=is_direct())
    return None


def among(seen: Live, stateful_sets: Iterable[str]) -> list[Server]:
    return [server for name in stateful_sets if (server := of(seen, name))]


def ask(seen: Live, stateful_set: str, question: Callable[[Server], str]) -> str:
    """For a question whose answer is what is still missing. A failure is such an answer."""
    try:
        return question(server) if (server := of(seen, stateful_set)) else ""
    except SqlFailed as failure:
        return str(failure)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` must not use the database."""
    with ThreadPoolExecutor(THREADS, "host") as threads:
        calls = [(copy_context(), item) for item in items]  # so that the cluster's warnings are heard
        return list(threads.map(lambda call: call[0].run(work, call[1]), calls))
