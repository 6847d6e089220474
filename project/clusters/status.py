import logging

from project.clusters.models import Cluster
from project.common.errors import Problem
from project.live import feed
from project.storage.transactions import storable, writing

log = logging.getLogger(__name__)

TOPIC = "clusters"


def starting(name: str, *, is_sandbox: bool, simulated_reason: str) -> None:
    fields = {"context": "", "is_sandbox": is_sandbox, "simulated_reason": simulated_reason}
    with writing():
        Cluster.objects.update_or_create(name=name, defaults=fields)
        feed.publish(TOPIC)


def reached(name: str, server: str, version: str) -> None:
    with writing() as now:
        Cluster.objects.filter(name=name).update(
            server=server, version=storable(version, 100), error="", stale_since=None, listed_at=now
        )
        feed.publish(TOPIC)


def lost(name: str, problem: Problem) -> None:
    error = storable(str(problem))
    with writing() as now:
        cluster, _ = Cluster.objects.get_or_create(name=name)
        if cluster.error != error:
            log.warning("%s", error)
            cluster.error, cluster.stale_since = error, cluster.stale_since or now
            cluster.save(update_fields=["error", "stale_since"])
            feed.publish(TOPIC)
