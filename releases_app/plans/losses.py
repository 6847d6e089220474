"""What a change destroys: by deleting it, through Kubernetes' own clean-up, or by narrowing a CRD."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from project.common.errors import Problem
from project.common.trees import Tree, at, mappings_at
from project.kube import discovery
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError
from project.operations.planning import Loss, listed, loss_id
from releases_app.helm import crd_specs, crd_usage, patches
from releases_app.helm.manifests import Rendered
from releases_app.plans import blindness

CLAIM = "PersistentVolumeClaim"
_STORES = {
    ("", CLAIM): "The data on its volume goes with it.",
    ("", "PersistentVolume"): "The data on it may go with it.",
    ("", "Namespace"): "Everything in it goes with it.",
    ("apiextensions.k8s.io", crd_specs.KIND): "Every resource of its kind goes with it, in all namespaces.",
}
_LONGEST_CHAIN = 5  # of owners, such as an operator's resource, its StatefulSet and a claim


@dataclass(frozen=True)
class Fate:
    """A live object, and what it becomes. None if it is deleted."""

    item: Rendered
    live: Tree
    after: Tree | None
    how: str = "It is deleted."


@dataclass(frozen=True)
class DoomedClaim:
    claim: Tree
    because: str

    @property
    def item(self) -> Rendered:
        return Rendered({"apiVersion": "v1", "kind": CLAIM, **self.claim}, self.claim["metadata"]["namespace"], "")


def holds_data(item: Rendered) -> bool:
    return (item.group, item.kind) in _STORES or _policy(item.body, "whenDeleted") == "Delete"


def leaves_claims(deleted: Tree) -> bool:
    return bool(at(deleted, "spec", "volumeClaimTemplates")) and _policy(deleted, "whenDeleted") != "Delete"


def claims_that_go(before: Tree, after: Tree) -> bool:
    """Whether going from one StatefulSet to the other deletes claims."""
    was, becomes = _ordinals(before), _ordinals(after)
    return _policy(after, "whenScaled") == "Delete" and bool(was) and not (was[0] in becomes and was[-1] in becomes)


def loss(item: Rendered, live: Tree, reason: str, *what: object) -> Loss:
    return Loss(**item.summary(), reason=reason, id=loss_id(str(at(live, "metadata", "uid")), *what))


def of(client: KubeClient, fates: Sequence[Fate]) -> tuple[list[Loss], list[DoomedClaim]]:
    """The losses, and those of them that are claims which Kubernetes deletes."""
    found = []
    for fate in fates:
        if fate.after is None and (effect := _STORES.get((fate.item.group, fate.item.kind))):
            found.append(loss(fate.item, fate.live, f"{fate.how} {effect}"))
        elif fate.after and fate.item.kind == crd_specs.KIND:
            found += in_crd(client, fate.item, fate.live, fate.after)
    deleted = {at(fate.live, "metadata", "uid") for fate in fates if fate.after is None}
    causes = [fate for fate in fates if _may_take_claims(fate)]
    doomed = []
    for namespace in sorted({fate.item.namespace for fate in causes}):
        here = [fate for fate in causes if fate.item.namespace == namespace]
        try:
            claims = client.items(resource_path("v1", "persistentvolumeclaims", namespace))
        except ApiError as error:
            if error.http_status != 403:
                raise
            unsure = "Kubernetes deletes claims with it, and they may not be listed to tell which."
            found += [loss(fate.item, fate.live, unsure) for fate in here if _is_set(fate) and _is_sure_to_take(fate)]
            continue
        doomed += [each for each in _doomed(client, claims, here) if each.claim["metadata"]["uid"] not in deleted]
    effect = _STORES["", CLAIM]
    return found + [loss(each.item, each.claim, f"{each.because} {effect}") for each in doomed], doomed


def in_crd(client: KubeClient, item: Rendered, live: Tree, after: Tree) -> list[Loss]:
    if not crd_usage.may_lose(live, after):
        return []
    versions, fields, hit = set[str](), set[str](), set[str]()
    for version in crd_usage.served(live):
        path = resource_path(f"{live['spec']['group']}/{version}", live["spec"]["names"]["plural"])
        try:
            for page in client.pages(path):
                versions.update(crd_usage.lost_versions(live, after, page["items"]))
                for resource in page["items"]:
                    if lost := crd_usage.lost_fields(after, version, resource):
                        fields |= lost
                        hit.add("/".join(filter(None, map(resource["metadata"].get, ("namespace", "name")))))
        except ApiError as error:
            if error.http_status == 429:
                raise
            return [loss(item, live, f"It drops a field or a version, and its resources cannot be read. {error}")]
    reasons = [f"It no longer serves {listed(sorted(versions))}, which resources use."] if versions else []
    if fields:
        if blindness.is_on():  # a field's path may hold a key that someone chose
            reasons.append("It drops fields that resources use.")
        else:
            reasons.append(f"It drops {listed(sorted(fields))}, which these resources lose: {listed(sorted(hit))}.")
    return [loss(item, live, " ".join(reasons), sorted(versions), sorted(fields))] if reasons else []


def _doomed(client: KubeClient, claims: list[Tree], causes: list[Fate]) -> Iterator[DoomedClaim]:
    deleted = {fate.live["metadata"]["uid"]: fate.item for fate in causes if fate.after is None}
    namespace = causes[0].item.namespace

    @cache
    def read(api_version: str, kind: str, name: str) -> Tree | None:
        try:
            return client.find(discovery.resolve(client, kind, api_version).path(namespace, name))
        except Problem as problem:
            if problem.transient and not isinstance(problem, discovery.UnknownKind):
                raise
            return None

    def taken_by(obj: Tree | None, depth: int = 0) -> Rendered | None:
        """The garbage collector deletes an object once all its owners are gone."""
        roots = [
            deleted.get(owner["uid"]) or taken_by(read(owner["apiVersion"], owner["kind"], owner["name"]), depth + 1)
            for owner in (mappings_at(obj, "metadata", "ownerReferences") if depth < _LONGEST_CHAIN else ())
        ]
        return roots[0] if roots and all(roots) else None

    for claim in claims:
        owner = taken_by(claim) if deleted else None
        for fate in filter(_is_set, causes):
            if (ordinal := _ordinal_of(claim, fate.live)) is None:
                continue
            is_due = fate.after is None or ordinal not in _ordinals(fate.after)
            # The controller finds a claim through its pod.
            has_pod = ordinal in _ordinals(fate.live) or (is_due and read("v1", "Pod", f"{fate.item.name}-{ordinal}"))
            if is_due and has_pod and _is_sure_to_take(fate):
                if fate.after is not None:
                    yield DoomedClaim(claim, f"Kubernetes deletes it when StatefulSet {fate.item.name} scales down.")
                    break
                owner = fate.item
        else:
            if owner:
                yield DoomedClaim(claim, f"Kubernetes deletes it with {owner.kind} {owner.name}.")


def _may_take_claims(fate: Fate) -> bool:
    if _is_set(fate):
        is_readable = isinstance(at(fate.after, "spec", "replicas"), int | None)  # or it is refused
        return fate.after is None or (is_readable and _policy(fate.after, "whenScaled") == "Delete")
    return fate.after is None and not patches.is_built_in(fate.item.api_version)


def _is_set(fate: Fate) -> bool:
    return (fate.item.group, fate.item.kind) == ("apps", "StatefulSet")


def _is_sure_to_take(fate: Fate) -> bool:
    if fate.after is None:
        return _policy(fate.live, "whenDeleted") == "Delete"
    was_retained = _policy(fate.live, "whenScaled") != "Delete"
    return claims_that_go(fate.live, fate.after) or (was_retained and _policy(fate.after, "whenScaled") == "Delete")


def _policy(stateful_set: Tree, when: str) -> object:
    return at(stateful_set, "spec", "persistentVolumeClaimRetentionPolicy", when)


def _ordinals(stateful_set: Tree) -> range:
    start, count = at(stateful_set, "spec", "ordinals", "start"), at(stateful_set, "spec", "replicas")
    start = start if isinstance(start, int) else 0
    return range(start, start + (count if isinstance(count, int) else 1))


def _ordinal_of(claim: Tree, stateful_set: Tree) -> int | None:
    name = stateful_set["metadata"]["name"]
    for template in mappings_at(stateful_set, "spec", "volumeClaimTemplates"):
        prefix = re.escape(f"{at(template, 'metadata', 'name')}-{name}-")
        if found := re.fullmatch(f"{prefix}(0|[1-9][0-9]{{0,8}})", claim["metadata"]["name"]):
            return int(found[1])
    return None
