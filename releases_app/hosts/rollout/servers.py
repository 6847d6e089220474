"""Reaching the servers of an installation."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.conf import settings

from project.kube import credentials
from releases_app.hosts.clickhouse.server import Server
from releases_app.hosts.rollout import scene
from releases_app.hosts.rollout.scene import Scene

THREADS = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


def has_sql() -> bool:
    return bool(settings.CLICKHOUSE_SQL != "off")


def is_direct() -> bool:
    """Without a kubeconfig, Quarterdeck runs on a pod's service account, and so inside the cluster."""
    if settings.CLICKHOUSE_SQL == "auto":
        return not credentials.current_context(settings.KUBECONFIG)
    return bool(settings.CLICKHOUSE_SQL == "direct")


def of(seen: Scene, stateful_set: str) -> Server | None:
    """None unless its pod is ready."""
    if has_sql() and (pod := seen.pod(stateful_set)) and scene.is_ready(pod):
        return Server(seen.client, pod, seen.ledger.password, direct=is_direct())
    return None


def among(seen: Scene, stateful_sets: Iterable[str]) -> list[Server]:
    return [server for name in stateful_sets if (server := of(seen, name))]


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` must not use the database."""
    with ThreadPoolExecutor(THREADS, "host") as threads:
        return list(threads.map(work, items))
