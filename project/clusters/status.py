import logging

from django.conf import settings

from project.clusters.models import Cluster
from project.common import names
from project.common.errors import Problem
from project.live import feed
from project.storage import bells
from project.storage.transactions import storable, writing

log = logging.getLogger(__name__)

TOPIC = BELL = "clusters"


def announce() -> None:
    """To browsers and to the controller."""
    feed.publish(TOPIC)
    bells.ring(BELL)


def starting(name: str, *, is_sandbox: bool, simulated_reason: str) -> None:
    namespaces = names.namespaces(settings.NAMESPACES, "QUARTERDECK_NAMESPACES")
    fields = {"context": "", "is_sandbox": is_sandbox, "simulated_reason": simulated_reason, "namespaces": namespaces}
    with writing():
        Cluster.objects.update_or_create(
            name=name, defaults=fields | ({"fallback_namespace": ""} if namespaces else {})
        )
        announce()


def reached(name: str, server: str, version: str, unread: dict[str, Problem] | None = None) -> None:
    errors = {namespace: storable(str(problem)) for namespace, problem in sorted((unread or {}).items())}
    with writing() as now:
        Cluster.objects.filter(name=name).update(
            server=server, version=storable(version, 100), error="", stale_since=None, listed_at=now, unread=errors
        )
        announce()


def lost(name: str, problem: Problem) -> None:
    error = storable(str(problem))
    with writing() as now:
        cluster, _ = Cluster.objects.get_or_create(name=name)
        if cluster.error != error:
            log.warning("Cluster %s: %s", name, error)
            cluster.error, cluster.stale_since, cluster.unread = error, cluster.stale_since or now, {}
            cluster.save(update_fields=["error", "stale_since", "unread"])
            announce()


def fell_back(name: str, namespace: str) -> None:
    """An empty namespace ends the fallback."""
    with writing():
        if Cluster.objects.filter(name=name).exclude(fallback_namespace=namespace).update(fallback_namespace=namespace):
            if namespace:
                log.warning("%s", Cluster.objects.get(name=name).note)
            announce()
