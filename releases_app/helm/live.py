"""Reads what the cluster holds for rendered objects, in a number of requests that hardly grows with them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import TypeVar

from project.common.errors import Problem
from project.common.trees import Tree, mapping_at
from project.kube import discovery
from project.kube.client import METADATA_LIST, KubeClient
from project.kube.errors import ApiError, Unreachable
from releases_app.helm.manifests import Rendered

# From this many objects of one kind in one namespace, a list is cheaper than asking for each.
LISTED_FROM = 8
PARALLEL_REQUESTS = 4

_MADE_BY_HELM = {"labelSelector": "app.kubernetes.io/managed-by=Helm"}

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Observed:
    item: Rendered
    live: Tree | None = None
    problem: Problem | None = None  # why nothing is known of it

    @property
    def is_absent(self) -> bool:
        return self.live is None and self.problem is None


def read(client: KubeClient, objects: Iterable[Rendered]) -> list[Observed]:
    """One answer for each object, in order. A failure is part of the answer, and is never raised."""
    objects = list(objects)
    groups: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for item in objects:
        if item.name:
            groups[item.api_version, item.kind, item.namespace].add(item.name)
    reader = _Reader(client)
    unlisted = [(group, name) for group, names in groups.items() for name in reader.look_up(group, names)]
    in_parallel(lambda each: reader.get(*each), unlisted)
    nameless = Problem("The manifest gives it no name.")
    answers = (reader.answers.get((i.api_version, i.kind, i.namespace, i.name), nameless) for i in objects)
    return [
        Observed(item, problem=answer) if isinstance(answer, Problem) else Observed(item, answer)
        for item, answer in zip(objects, answers, strict=True)
    ]


def in_parallel(call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """For requests to a cluster. `call` must not use the database."""
    if len(items) < 2:
        return [call(item) for item in items]
    pool = ThreadPoolExecutor(PARALLEL_REQUESTS)
    try:
        contexts = [copy_context() for _ in items]  # so that the Secrets which they read are noted
        return list(pool.map(lambda context, item: context.run(call, item), contexts, items))
    finally:
        pool.shutdown(cancel_futures=True)


def path_of(client: KubeClient, item: Rendered) -> str:
    return discovery.resolve(client, item.kind, item.api_version).path(item.namespace, item.name)


def may_vanish(item: Rendered) -> bool:
    """Whether the cluster removes it once it has finished. Nothing is left to tell that from a deletion."""
    spec = mapping_at(item.body, "spec")
    if (item.api_version, item.kind) == ("batch/v1", "Job"):
        return spec.get("ttlSecondsAfterFinished") is not None
    return (item.api_version, item.kind) == ("v1", "Pod") and spec.get("restartPolicy") in ("Never", "OnFailure")


class _Reader:
    def __init__(self, client: KubeClient) -> None:
        self.answers: dict[tuple[str, ...], Tree | Problem | None] = {}
        self._client = client
        self._resources: dict[tuple[str, ...], discovery.Resource] = {}
        self._outage: Unreachable | None = None  # after one, the other requests would only wait for their timeouts

    def look_up(self, group: tuple[str, str, str], names: set[str]) -> set[str]:
        """Answers what discovery and lists can, and returns the names that have to be asked for one by one."""
        api_version, kind, namespace = group
        left = set(names)
        try:
            if self._outage:
                raise self._outage
            if resource := self._resolve(api_version, kind):
                self._resources[group] = resource
                with suppress(ApiError):  # credentials may allow `get` and not `list`
                    self._from_lists(group, resource.path(namespace), left)
                return left
            answer = None
        except Problem as problem:
            answer = self._noted(problem)
        self.answers |= {(*group, name): answer for name in left}
        return set()

    def get(self, group: tuple[str, str, str], name: str) -> None:
        answer: Tree | Problem | None
        try:
            answer = self._outage or self._client.find(self._resources[group].path(group[2], name))
        except Problem as problem:
            answer = self._noted(problem)
        self.answers[*group, name] = answer

    def _from_lists(self, group: tuple[str, str, str], path: str, left: set[str]) -> None:
        if len(left) >= LISTED_FROM:
            for found in self._client.items(path, _MADE_BY_HELM):
                if (name := found["metadata"]["name"]) in left:
                    self.answers[*group, name] = {"apiVersion": group[0], "kind": group[1], **found}
                    left.remove(name)
        if len(left) >= LISTED_FROM:  # they are gone, or lack the label
            present = {found["metadata"]["name"] for found in self._client.items(path, accept=METADATA_LIST)}
            self.answers |= {(*group, name): None for name in left - present}
            left &= present

    def _resolve(self, api_version: str, kind: str) -> discovery.Resource | None:
        """None if no object of this kind can exist. One may, if the cluster has only dropped this version of it."""
        try:
            return discovery.resolve(self._client, kind, api_version)
        except discovery.UnknownKind:
            group = api_version.rpartition("/")[0]
            if any(self._serves(version, kind) for version in self._versions_of(group)):
                raise
            return None

    def _versions_of(self, group: str) -> Iterable[str]:
        # The kinds of the former `extensions` group went to these.
        names = ("apps", "networking.k8s.io") if group == "extensions" else (group,)
        groups = (each for each in self._client.get("/apis").get("groups") or [] if each["name"] in names)
        return [version["groupVersion"] for each in groups for version in each["versions"]]

    def _serves(self, api_version: str, kind: str) -> bool:
        with suppress(discovery.UnknownKind):
            return bool(discovery.resolve(self._client, kind, api_version))
        return False

    def _noted(self, problem: Problem) -> Problem:
        if isinstance(problem, Unreachable):
            self._outage = problem
        return problem
