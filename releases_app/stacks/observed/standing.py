"""How releases stand in their clusters, read a namespace at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import Protocol, TypeVar

from django.db import connection

from project.accounts import confinement
from project.accounts.roles import Actor
from project.clusters import access
from project.common.trees import digest
from project.kube import discovery
from project.operations.rollouts import Action
from project.storage import keys
from releases_app.helm import drift, store
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Header
from releases_app.stacks.models import Placement

THREADS = 3  # one less than the previews that may run at once


class Placed(Protocol):
    @property
    def cluster(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


Item = TypeVar("Item")
Release = TypeVar("Release", bound=Placed)
Result = TypeVar("Result")


def side_by_side(call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Unlike `live.in_parallel`, for calls that use the database too."""

    def in_thread(item: Item) -> Result:
        with closing(connection):
            return call(item)

    if len(items) < 2:
        return [call(item) for item in items]
    pool = ThreadPoolExecutor(THREADS)
    try:
        return list(
            pool.map(lambda context, item: context.run(in_thread, item), [copy_context() for _ in items], items)
        )
    finally:
        pool.shutdown(cancel_futures=True)


def by_namespace(
    actor: Actor, releases: Iterable[Release], look: Callable[[str, str, list[Release]], Result]
) -> list[Result]:
    """Calls `look` with each cluster and namespace, its releases, and the actor's rights there."""
    groups: dict[tuple[str, str], list[Release]] = defaultdict(list)
    for each in releases:
        groups[each.cluster, each.namespace].append(each)

    def within(place: tuple[str, str]) -> Result:
        with confinement.acting(actor, *place):
            return look(*place, groups[place])

    return side_by_side(within, list(groups))


def histories(actor: Actor, releases: Iterable[Placed]) -> dict[tuple[str, str, str], list[Header]]:
    def read(cluster: str, namespace: str, group: list[Placed]) -> dict[tuple[str, str, str], list[Header]]:
        found = store.histories_in(cluster, namespace, [each.name for each in group])
        return {(cluster, namespace, name): history for name, history in found.items()}

    return {key: history for found in by_namespace(actor, releases, read) for key, history in found.items()}


def basis(history: Sequence[Header]) -> str:
    """It changes with every revision, and with an uninstall that keeps the history."""
    return digest([(each.uid, each.status) for each in history[-1:]])


def is_in_force(placement: Placement, history: Sequence[Header]) -> bool:
    """Whether its release is still as the rollout has made it, or found it."""
    if placement.action in (Action.INSTALL, Action.UPGRADE):
        return any(each.writer == placement.writer and each.status == "deployed" for each in history[-1:])
    return basis(history) == placement.basis


def drifted(cluster: str, objects: Mapping[str, Sequence[Rendered]]) -> dict[str, list[drift.Finding]]:
    """For each of these releases, the objects that are not as its manifest has them, or cannot be read."""
    everything = [item for items in objects.values() for item in items]
    findings = drift.survey(access.client(cluster), everything, keys.new_masker())
    for problem in (each.problem for each in findings):
        # An API version that the cluster has dropped does not come back, and must not stop the other releases.
        if problem and problem.transient and not isinstance(problem, discovery.UnknownKind):
            raise problem
    odd = {each.item.identity: each for each in findings if each.state != "unchanged"}
    return {name: [odd[item.identity] for item in items if item.identity in odd] for name, items in objects.items()}
