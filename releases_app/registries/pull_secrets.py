"""The Secrets that hold registries' credentials. They belong to no release, so several can share one."""

import base64
import json
from collections import defaultdict
from collections.abc import Callable, Iterable

from project.clusters import access, observing
from project.clusters.models import Cluster
from project.common.errors import Conflict, Forbidden, NotFound, Problem
from project.common.trees import Tree, mapping_at, mappings_at
from project.kube import writes
from project.kube.client import resource_path
from project.kube.errors import ApiError
from project.storage.prepared import prepared
from project.storage.transactions import writing
from releases_app.helm.postrender import images
from releases_app.helm.postrender.edits import PullSecret
from releases_app.registries import renewal, reporting
from releases_app.registries.models import SECRET_PREFIX, Placement, Registry

TYPE = "kubernetes.io/dockerconfigjson"
REGISTRY_LABEL = "quarterdeck.io/registry"


class NotOurs(Conflict):
    """Someone else's Secret has the name."""


_registries = prepared(lambda: Registry.objects.only("name", "address", "clusters", "namespaces"))


def rules(cluster: str) -> list[PullSecret]:
    return [
        PullSecret(registry.address, registry.secret_name, tuple(registry.namespaces))
        for registry in sorted(_registries(), key=lambda registry: registry.name)  # databases collate differently
        if not registry.clusters or cluster in registry.clusters
    ]


def of_accounts(cluster: str, accounts: Iterable[str]) -> tuple[dict[str, list[Tree]], list[str]]:
    """The pull secrets of live ServiceAccounts, by `namespace/name`, and a note for each that may not be read."""
    found, notes = {}, []
    for account in accounts:
        namespace, _, name = account.partition("/")
        try:
            live = access.client(cluster).find(resource_path("v1", "serviceaccounts", namespace, name))
        except (ApiError, Forbidden) as refusal:
            if refusal.transient:
                raise
            notes.append(f"The ServiceAccount {account} cannot be read, so its pods do not get its pull secrets.")
        else:
            found[account] = mappings_at(live, "imagePullSecrets")
    return found, notes


def ensure(cluster: str, needed: Iterable[tuple[str, str]], log: Callable[[str], None]) -> None:
    """Makes these (namespace, name) Secrets hold credentials that work. Their namespaces must exist."""
    namespaces = defaultdict(list)
    for namespace, name in sorted(set(needed)):
        namespaces[name].append(namespace)
    if namespaces:
        observing.refuse_writes()
    for name in namespaces:
        if not (registry := Registry.objects.filter(name=name.removeprefix(SECRET_PREFIX)).first()):
            raise Conflict(f"The image registry behind the pull secret {name} was deleted. Preview the change again.")
        _freshen(registry, log)
        for namespace in namespaces[name]:
            try:
                outcome = write(registry, cluster, namespace, may_create=True)
            except ApiError as error:
                message = f"The pull secret {namespace}/{name} cannot be written. {error}"
                raise ApiError(error.http_status, message) from None
            log(f"The pull secret {namespace}/{name} for {registry.address} {outcome}.")


def _freshen(registry: Registry, log: Callable[[str], None]) -> None:
    if not registry.uses_oauth:
        return
    try:
        renewal.renew(registry.id, lambda current: current.is_due or not current.has_valid_password)
    except Problem as problem:
        message = f"The token of image registry {registry.name} cannot be renewed. {problem}"
        if not _current(registry).has_valid_password:
            problem.args = (message,)
            raise
        log(f"{message} The last one is still valid.")


def _current(registry: Registry) -> Registry:
    if not (current := Registry.objects.filter(id=registry.id).first()):
        raise NotFound(f"The image registry {registry.name} was deleted.")
    return current


@writes.despite_conflicts
def write(registry: Registry, cluster: str, namespace: str, *, may_create: bool) -> str | None:
    """What happened, in words. None if there is no Secret and none may be made."""
    client = access.client(cluster)
    path = resource_path("v1", "secrets", namespace, registry.secret_name)
    live = client.find(path)
    # Read after the Secret, whose version guards the write: older credentials can then never replace newer ones.
    registry = _current(registry)
    if not registry.covers(cluster, namespace):
        raise Conflict(f"The image registry {registry.name} is no longer for {cluster}/{namespace}.")
    if not registry.password:
        raise renewal.Busy(f"The image registry {registry.name} has no access token yet.")
    data = {".dockerconfigjson": _docker_config(registry)}
    if live is None:
        if not may_create:
            return None
        labels = {"app.kubernetes.io/managed-by": "quarterdeck", REGISTRY_LABEL: registry.name}
        secret = {"metadata": {"name": registry.secret_name, "labels": labels}, "type": TYPE, "data": data}
        client.create(resource_path("v1", "secrets", namespace), secret)
        outcome = "is created"
    elif not _is_ours(live, registry):
        raise NotOurs(
            f"The Secret {namespace}/{registry.secret_name} was not made by Quarterdeck, so it is left alone."
            " Delete it, or register the image registry under another name."
        )
    elif live.get("data") != data:
        client.replace(path, {**live, "data": data})
        outcome = "is updated"
    else:
        outcome = "is up to date"
    _remember(registry, cluster, namespace)
    return outcome


def _is_ours(secret: Tree, registry: Registry) -> bool:
    return secret.get("type") == TYPE and mapping_at(secret, "metadata", "labels").get(REGISTRY_LABEL) == registry.name


def _docker_config(registry: Registry) -> str:
    login = {"username": registry.username, "password": registry.password}
    login["auth"] = _base64(f"{registry.username}:{registry.password}")
    return _base64(json.dumps({"auths": dict.fromkeys(images.spellings(registry.address), login)}))


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _remember(written: Registry, cluster: str, namespace: str) -> None:
    with writing() as now:
        registry = Registry.objects.filter(id=written.id).first()
        if registry and registry.covers(cluster, namespace) and Cluster.objects.filter(name=cluster).exists():
            state = {"edition": written.edition, "written_at": now, "retry_at": None, "failures": 0, "error": ""}
            Placement.objects.update_or_create(state, registry=registry, cluster_id=cluster, namespace=namespace)
            reporting.changed(registry.name)
