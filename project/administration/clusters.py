"""Registering, changing and removing clusters. None of it asks or touches the cluster itself."""

import uuid
from collections.abc import Iterable

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.clusters import access, kubeconfigs, status
from project.clusters.models import DEFAULT, Cluster, Credentials
from project.common import names
from project.common.errors import Conflict, Invalid
from project.live import feed
from project.operations.models import Operation
from project.storage.transactions import writing

Namespaces = str | Iterable[str]


def register(actor: Actor, name: str, kubeconfig: str, *, context: str = "", namespaces: Namespaces = ()) -> Cluster:
    actor.require(Role.ADMIN, "register a cluster")
    name = names.label(name, "A cluster's name")
    _require_registered(name, "replaced")
    watched, rebuilt = names.namespaces(namespaces, "`namespaces`"), kubeconfigs.rebuild(kubeconfig, context)
    with writing():
        if Cluster.objects.filter(name=name).exists():
            raise Conflict(f"There is a cluster named {name} already. Change its credentials, or choose another name.")
        cluster = Cluster(name=name, namespaces=watched)
        _save(cluster, rebuilt)
        audit.record(actor, "cluster.register", name, _described(cluster))
    return cluster


def change(
    actor: Actor, name: str, *, kubeconfig: str | None = None, context: str = "", namespaces: Namespaces | None = None
) -> Cluster:
    """What is None stays as it is."""
    actor.require(Role.ADMIN, "change a cluster")
    _require_registered(name, "changed")
    if kubeconfig is None and context.strip():
        raise Invalid("Only the chosen context of a kubeconfig is kept, so another one needs the kubeconfig again.")
    if kubeconfig is None and namespaces is None:
        raise Invalid("Give `kubeconfig`, `namespaces` or both.")
    rebuilt = None if kubeconfig is None else kubeconfigs.rebuild(kubeconfig, context)
    with writing():
        cluster = access.get(name)
        if rebuilt and rebuilt.server != cluster.server:
            _require_idle(name, "given another address")
            # It may be another cluster altogether. Without `listed_at`, the controller starts from an empty mirror.
            cluster.listed_at, cluster.stale_since, cluster.unread = None, None, {}
            cluster.error = cluster.version = ""
        if namespaces is not None:
            cluster.namespaces = names.namespaces(namespaces, "`namespaces`")
        if cluster.namespaces or not cluster.listed_at:
            cluster.fallback_namespace = ""
        _save(cluster, rebuilt)
        audit.record(actor, "cluster.change", name, f"{'new credentials; ' if rebuilt else ''}{_described(cluster)}")
    return cluster


def remove(actor: Actor, name: str) -> None:
    actor.require(Role.ADMIN, "remove a cluster")
    _require_registered(name, "removed")
    with writing():
        cluster = access.get(name)
        _require_idle(name, "removed")
        audit.record(actor, "cluster.remove", name, cluster.server)
        cluster.delete()
        status.announce()
        feed.publish(feed.EVERYTHING)  # also to the pages of its releases
    access.forget_removed()


def _save(cluster: Cluster, rebuilt: kubeconfigs.Rebuilt | None) -> None:
    cluster.generation = uuid.uuid4().hex
    if rebuilt:
        cluster.server, cluster.context = rebuilt.server, rebuilt.context
    cluster.save()
    if rebuilt:
        Credentials.objects.update_or_create(cluster=cluster, defaults={"kubeconfig": rebuilt.document})
    status.announce()


def _described(cluster: Cluster) -> str:
    return f"{cluster.server}; namespaces: {', '.join(cluster.namespaces) or 'all'}"


def _require_registered(name: str, action: str) -> None:
    if name == DEFAULT:
        raise Conflict(f"The cluster {DEFAULT} cannot be {action} here. KUBECONFIG and QUARTERDECK_NAMESPACES set it.")


def unfinished_operations(name: str) -> list[int]:
    """The first few."""
    unfinished = Operation.objects.unfinished().filter(target__startswith=f"release:{name}/").order_by("id")
    return list(unfinished.values_list("id", flat=True)[:10])


def _require_idle(name: str, action: str) -> None:
    if ids := unfinished_operations(name):
        raise Conflict(
            f"The cluster {name} cannot be {action} while it has unfinished operations: "
            f"{', '.join(map(str, ids))}. Wait for them, or cancel them."
        )
