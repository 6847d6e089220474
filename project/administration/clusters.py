"""Registering, changing and removing clusters. None of it asks or touches the cluster itself."""

import logging
import uuid
from collections.abc import Iterable, Mapping

from django.db.models import Q

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.clusters import access, kubeconfigs, status
from project.clusters import labels as cluster_labels
from project.clusters.configured import SETTING
from project.clusters.models import DEFAULT, Cluster, Credentials
from project.common import names
from project.common.errors import Conflict, Invalid
from project.kube.credentials import Context
from project.live import feed
from project.operations.models import Operation
from project.storage.transactions import writing

log = logging.getLogger(__name__)

Namespaces = str | Iterable[str]

_SETTING = Actor(SETTING, Role.ADMIN)  # for the audit log


def register(
    actor: Actor,
    name: str,
    kubeconfig: str,
    *,
    context: str = "",
    namespaces: Namespaces = (),
    labels: cluster_labels.Given = "",
) -> Cluster:
    actor.require(Role.ADMIN, "register a cluster")
    name = names.label(name, "A cluster's name")
    _require_registered(name, "replaced")
    watched, rebuilt = names.namespaces(namespaces, "`namespaces`"), kubeconfigs.rebuild(kubeconfig, context)
    cluster = Cluster(name=name, namespaces=watched, labels=cluster_labels.checked(labels))
    with writing():
        if taken := Cluster.objects.filter(name=name).first():
            advice = "Change its credentials, or choose" if taken.takes_uploads else "Choose"
            raise Conflict(f"There is a cluster named {name} already. {advice} another name.")
        _reconnect(cluster, rebuilt)
        audit.record(actor, "cluster.register", name, _described(cluster))
    return cluster


def change(
    actor: Actor,
    name: str,
    *,
    kubeconfig: str | None = None,
    context: str = "",
    namespaces: Namespaces | None = None,
    labels: cluster_labels.Given | None = None,
) -> Cluster:
    """What is None stays as it is."""
    actor.require(Role.ADMIN, "change a cluster")
    if kubeconfig is not None or context.strip() or namespaces is not None:
        _require_registered(name, "given credentials or namespaces")
    if kubeconfig is not None or context.strip():
        _require_not_configured(access.get(name), "given credentials or a context")
    if kubeconfig is None and context.strip():
        raise Invalid("Only the chosen context of a kubeconfig is kept, so another one needs the kubeconfig again.")
    if kubeconfig is None and namespaces is None and labels is None:
        raise Invalid("Give at least one of `kubeconfig`, `namespaces` and `labels`.")
    rebuilt = None if kubeconfig is None else kubeconfigs.rebuild(kubeconfig, context)
    with writing():
        cluster = access.get(name)
        watched = cluster.namespaces
        if rebuilt and rebuilt.server != cluster.server:
            _require_idle(name, "given another address")
            _forget_what_was_seen(cluster)
        if namespaces is not None:
            cluster.namespaces = names.namespaces(namespaces, "`namespaces`")
        if labels is not None:
            cluster.labels = cluster_labels.checked(labels)
        if rebuilt or cluster.namespaces != watched:
            _reconnect(cluster, rebuilt)
        else:
            cluster.save(update_fields=["labels"])
            status.announce()
        detail = _described(cluster, labels_were_set=labels is not None)
        audit.record(actor, "cluster.change", name, f"new credentials; {detail}" if rebuilt else detail)
    return cluster


def remove(actor: Actor, name: str) -> None:
    actor.require(Role.ADMIN, "remove a cluster")
    _require_registered(name, "removed")
    with writing():
        cluster = access.get(name)
        _require_not_configured(cluster, "removed")
        _require_idle(name, "removed")
        audit.record(actor, "cluster.remove", name, cluster.server)
        cluster.delete()
        status.announce()
        feed.publish(feed.EVERYTHING)  # also to the pages of its releases
    access.forget_removed()


def configure(contexts: Mapping[str, Context]) -> None:
    """Follows QUARTERDECK_CLUSTERS. A cluster that has left it stays, out of reach, so that a slip loses nothing."""
    with writing():
        for name, context in contexts.items():
            _configure(name, context)
        for cluster in Cluster.objects.filter(is_configured=True).exclude(name__in=list(contexts)):
            cluster.is_configured = False
            _reconnect(cluster)
            audit.record(_SETTING, "cluster.change", cluster.name, f"no longer in {SETTING}")


def _configure(name: str, context: Context) -> None:
    known = Cluster.objects.filter(name=name).first()
    cluster, uploaded = known or Cluster(name=name, server=context.server), Credentials.objects.filter(cluster=name)
    before = (cluster.is_configured, cluster.context, cluster.server)
    if cluster.server != context.server:
        if uploaded.exists():
            raise Conflict(
                f"{SETTING} puts {name} at {context.server}, but an uploaded cluster at {cluster.server} has that "
                "name. Choose another name, or start without this one and remove the uploaded cluster."
            )
        if unfinished_operations(name):  # refusing to start would leave no way to cancel them
            log.warning("The cluster %s has unfinished operations, so it is not moved to %s.", name, context.server)
        else:
            _forget_what_was_seen(cluster)
            cluster.server = context.server
    if before == (True, context.name, cluster.server):
        return
    cluster.is_configured, cluster.context = True, context.name
    _reconnect(cluster)
    detail = f"context {context.name}; {_described(cluster)}"
    if uploaded.delete()[0]:
        detail = f"uploaded credentials deleted; {detail}"
    audit.record(_SETTING, "cluster.change" if known else "cluster.register", name, detail)


def _forget_what_was_seen(cluster: Cluster) -> None:
    """It may be another cluster altogether. Without `listed_at`, the controller starts from an empty mirror."""
    cluster.listed_at, cluster.stale_since, cluster.unread = None, None, {}
    cluster.error = cluster.version = ""


def _reconnect(cluster: Cluster, rebuilt: kubeconfigs.Rebuilt | None = None) -> None:
    """Saves it so that its clients and watches start anew."""
    cluster.generation = uuid.uuid4().hex
    if cluster.namespaces or not cluster.listed_at:
        cluster.fallback_namespace = ""
    if rebuilt:
        cluster.server, cluster.context = rebuilt.server, rebuilt.context
    cluster.save()
    if rebuilt:
        Credentials.objects.update_or_create(cluster=cluster, defaults={"kubeconfig": rebuilt.document})
    status.announce()


def _described(cluster: Cluster, *, labels_were_set: bool = False) -> str:
    labels = f"labels: {cluster.labels_text or 'none'}" if cluster.labels or labels_were_set else ""
    return "; ".join(filter(None, (cluster.server, f"namespaces: {', '.join(cluster.namespaces) or 'all'}", labels)))


def _require_registered(name: str, action: str) -> None:
    if name == DEFAULT:
        raise Conflict(f"The cluster {DEFAULT} cannot be {action} here. KUBECONFIG and QUARTERDECK_NAMESPACES set it.")


def _require_not_configured(cluster: Cluster, action: str) -> None:
    if cluster.is_configured:
        raise Conflict(f"The cluster {cluster.name} cannot be {action} here while {SETTING} names it.")


def unfinished_operations(name: str) -> list[int]:
    """The first few, of those on its releases and the rollouts that reach it."""
    # Only a search in the list's JSON text works on both databases.
    reaches_it = Q(target__startswith=f"release:{name}/") | Q(other_namespaces__icontains=f'"{name}/')
    return list(Operation.objects.unfinished().filter(reaches_it).order_by("id").values_list("id", flat=True)[:10])


def _require_idle(name: str, action: str) -> None:
    if ids := unfinished_operations(name):
        raise Conflict(
            f"The cluster {name} cannot be {action} while it has unfinished operations: "
            f"{', '.join(map(str, ids))}. Wait for them, or cancel them."
        )
