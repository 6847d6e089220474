"""Reaching a cluster by its name.

For `default`, the kubeconfig's context is remembered at first use. Otherwise a `kubectl config use-context` in another
terminal would send the next Helm run to another cluster than the one on the screen.
"""

import json
import os
import time
from collections.abc import Callable, Container
from contextlib import closing, suppress
from functools import partial

from django.conf import settings
from django.db import Error, connection

from project.accounts import confinement
from project.accounts.roles import Actor
from project.clusters import configured, deployer, helm_credentials, observing, reachability
from project.clusters.models import DEFAULT, Cluster, Credentials
from project.common.errors import Forbidden, NotFound
from project.common.trees import Tree
from project.kube import credentials
from project.kube.client import KubeClient
from project.kube.errors import Unreachable
from project.storage.prepared import prepared
from project.storage.transactions import storable

# Clients are rebuilt this often, so that a renewed kubeconfig file is picked up.
CLIENT_LIFETIME_SECONDS = 60
FORGET_SECONDS = 5

_clients: dict[str, tuple[object, float, KubeClient]] = {}
os.register_at_fork(after_in_child=_clients.clear)
_named = prepared(lambda name: Cluster.objects.filter(name=name))  # before every request to a cluster
_all = prepared(Cluster.objects.all)  # for every page


def get(name: str) -> Cluster:
    if found := _named(storable(name)):
        return found[0]
    if name != DEFAULT:
        raise _unknown(name)
    return Cluster.objects.get_or_create(name=name)[0]


def every() -> list[Cluster]:
    """`default` first."""
    found = {cluster.name: cluster for cluster in _all()}
    return [found.pop(DEFAULT) if DEFAULT in found else get(DEFAULT), *found.values()]


def seen_by(actor: Actor) -> list[Cluster]:
    """As `every`. A limited actor gets only its own, as unsaved copies that tell just their state and labels."""
    if not actor.is_limited:
        return every()
    return [
        Cluster(
            name=cluster.name,
            error=cluster.error and f"The cluster {cluster.name} cannot be read.",
            stale_since=cluster.stale_since,
            listed_at=cluster.listed_at,
            is_sandbox=cluster.is_sandbox,
            labels=cluster.labels,
            unread={name: why for name, why in cluster.unread.items() if actor.reaches(cluster.name, name)},
        )
        for cluster in every()
        if actor.reaches_into(cluster.name)
    ]


def context(name: str) -> str:
    """The kubeconfig context; empty for the pod's own service account."""
    return _context(get(name))


def client(name: str, *, fresh: bool = False) -> KubeClient:
    """Fails fast as `require_reachable` does, unless it is to be `fresh`: watches ask for that, and can wait."""
    cluster = get(name)
    if not fresh:
        _require_reachable(cluster)
    own = _client(cluster, fresh=fresh)
    if not (held := confinement.current()):
        return own
    if not held.place:
        return own.restricted(allows=lambda method, path: method == "GET" and held.allows(name, path))
    return own.restricted(as_user=_deployer(cluster, held))


def connector(name: str) -> Callable[[], KubeClient]:
    """Makes new clients of a registered cluster from its present credentials, without the database."""
    cluster = get(name)
    return partial(_connect, cluster, _kubeconfig(cluster))


def keep_clients_of(names: Container[str]) -> None:
    """Lets go of all others, whose idle connections close with them."""
    for name in list(_clients):
        if name not in names:
            _clients.pop(name, None)


def forget_removed() -> None:
    """Wipes this process's copies of the credentials of clusters that were removed, by it or by another."""
    if held := (helm_credentials.held() | _clients.copy().keys()) - {DEFAULT}:
        for name in held - set(Cluster.objects.filter(name__in=held).values_list("name", flat=True)):
            _clients.pop(name, None)
            helm_credentials.wipe(name)


def keep_forgetting() -> None:
    """For a process that may idle for good. It asks the database only while it holds credentials."""
    while True:
        time.sleep(FORGET_SECONDS)
        with suppress(Error), closing(connection):
            forget_removed()


def require_reachable(name: str) -> None:
    """Raises the transient `Unreachable`, within about a second, if it is marked so and still does not answer."""
    _require_reachable(get(name))


def require_namespace(name: str, namespace: str) -> None:
    """A release outside the watched namespaces could be changed, but would never be seen."""
    cluster = get(name)
    if not cluster.covers(namespace):
        if confinement.current():
            raise Forbidden(f"Quarterdeck does not watch the namespace {namespace} in the cluster {name}.")
        watched = f"Only these are watched: {', '.join(cluster.watched_namespaces)}."
        raise Forbidden(f"The namespace {namespace} is out of reach in the cluster {name}. {cluster.note or watched}")


def own_credentials(name: str) -> credentials.Context:
    return _loaded(get(name))


def child_environment(name: str, just_read: Cluster | None = None) -> dict[str, str]:
    """What points Helm, and kubectl in a hook, at this cluster."""
    cluster = just_read or get(name)
    if not (held := confinement.current()):
        return _environment(cluster)
    user, own = _deployer(cluster, held), _loaded(cluster)
    if own.files and not own.impersonates:
        return {**_environment(cluster), "HELM_KUBEASUSER": user}
    # Helm would keep a kubeconfig's `as-groups` beside the user, and gives up a pod's account for any override.
    kubeconfig = own.without_impersonation().as_kubeconfig()
    return {**helm_credentials.environment(name, kubeconfig, is_limited=True), "HELM_KUBEASUSER": user}


def _deployer(cluster: Cluster, held: confinement.Confinement) -> str:
    if not held.place or held.place[0] != cluster.name or not held.actor.reaches(*held.place):
        raise Forbidden(f"{held.actor.name} is limited to namespaces, and this would reach beyond them.")
    if not held.has_account:
        deployer.provide(_client(cluster, fresh=False), held.actor, *held.place)
        held.has_account = True
    return deployer.user(held.place[1])


def _environment(cluster: Cluster) -> dict[str, str]:
    name = cluster.name
    if cluster.takes_uploads:
        return helm_credentials.environment(name, _stored_kubeconfig(name))
    # Helm gets what was checked, whatever becomes of the file. But an auth-provider must write its new tokens there.
    if cluster.is_configured and "auth-provider" not in (own := _loaded(cluster)).user:
        return helm_credentials.environment(name, own.as_kubeconfig())
    pinned = _context(cluster)
    if not pinned:
        return dict(helm_credentials.NO_OVERRIDES)
    files = credentials.location(settings.KUBECONFIG)
    if cluster.is_default and credentials.current_context(settings.KUBECONFIG) != pinned:
        # Of several kubeconfig files, the first to name a context wins.
        choice = settings.DATA_DIR / f"context-{name}.kubeconfig"
        draft = choice.with_suffix(f".{os.getpid()}-{time.monotonic_ns()}")
        draft.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": pinned}))
        files = f"{draft.replace(choice)}{os.pathsep}{files}"
    return {**helm_credentials.NO_OVERRIDES, "KUBECONFIG": files, "HELM_KUBECONTEXT": pinned}


def _unknown(name: str) -> NotFound:
    return NotFound(f"There is no cluster named {name!r}.")


def _context(cluster: Cluster) -> str:
    if cluster.is_default and not cluster.context and (current := credentials.current_context(settings.KUBECONFIG)):
        Cluster.objects.filter(name=DEFAULT, context="").update(context=current)
        cluster.refresh_from_db()
    return cluster.context


def _stored_kubeconfig(name: str) -> Tree:
    if not (stored := Credentials.objects.filter(cluster=name).first()):
        raise Unreachable(
            f"{configured.SETTING} no longer names the cluster {get(name).name}. "
            "Name it there again, upload a kubeconfig for it, or remove it."
        )
    kubeconfig: Tree = stored.kubeconfig
    return kubeconfig


def _kubeconfig(cluster: Cluster) -> str | Tree | None:
    return _stored_kubeconfig(cluster.name) if cluster.takes_uploads else settings.KUBECONFIG


def _loaded(cluster: Cluster) -> credentials.Context:
    own = credentials.load(_kubeconfig(cluster), _context(cluster))
    configured.require_address(cluster, own.server)
    return own


def _connect(cluster: Cluster, kubeconfig: str | Tree | None) -> KubeClient:
    built = KubeClient(kubeconfig, cluster.context, read_only=observing.is_on())
    configured.require_address(cluster, built.server)
    return built


def _client(cluster: Cluster, *, fresh: bool) -> KubeClient:
    source = (settings.KUBECONFIG, _context(cluster), cluster.generation)
    cached = _clients.get(cluster.name)
    oldest = time.monotonic() - CLIENT_LIFETIME_SECONDS
    if fresh or not cached or cached[0] != source or cached[1] < oldest:
        # Nobody asks for a removed cluster again, and only the controller hears of the removal.
        keep_clients_of({name for name, (_, built_at, _) in _clients.copy().items() if built_at >= oldest})
        forget_removed()
        built = _connect(cluster, _kubeconfig(cluster))
        cached = _clients[cluster.name] = (source, time.monotonic(), built)
    return cached[2]


def _require_reachable(cluster: Cluster) -> None:
    if cluster.error:
        reachability.require(cluster, lambda: _client(cluster, fresh=True))
