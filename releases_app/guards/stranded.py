"""A StatefulSet never replaces a pod that is not ready, so a rollback alone would leave it down."""

from collections.abc import Iterable, Iterator

from project.common.trees import Tree, at
from project.kube import health
from project.kube.client import KubeClient, resource_path
from project.kube.status_fields import is_going
from releases_app.helm.manifests import Rendered
from releases_app.live_objects import pods


def pods_among(client: KubeClient, workloads: Iterable[Rendered]) -> Iterator[Tree]:
    """Unready pods of a template that their StatefulSet no longer has."""
    for item in (item for item in workloads if item.kind == "StatefulSet"):
        live = client.find(resource_path("apps/v1", "statefulsets", item.namespace, item.name))
        if not live or at(live, "status", "observedGeneration") != live["metadata"]["generation"]:
            continue
        newest = at(live, "status", "updateRevision")
        for pod in pods.pods_of(client, live):
            is_outdated = at(pod, "metadata", "labels", "controller-revision-hash") != newest
            if is_outdated and health.of(pod).state != health.HEALTHY and not is_going(pod):
                yield pod
