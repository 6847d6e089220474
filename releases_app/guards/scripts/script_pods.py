"""Which pod of a workload runs a script."""

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube import health
from project.kube.client import KubeClient, resource_path
from project.kube.status_fields import is_going
from project.operations.planning import Entry
from releases_app.live_objects import pods

_DEPLOYMENT_REVISION = ("metadata", "annotations", "deployment.kubernetes.io/revision")


def find(client: KubeClient, workload: Entry, container: str, *, only_new: bool) -> Tree | str:
    """A running pod, or why there is none. It need not be ready: it may be waiting for the script."""
    if not (live := _live(client, workload)):
        return f"{workload.label} is missing."
    found = [pod for pod in pods.pods_of(client, live) if not is_going(pod)]
    if only_new:
        found = _of_newest_template(client, live, found)
    running = [pod for pod in found if _is_running(pod, container)]
    if running:
        return min(running, key=lambda pod: (health.of(pod).state != health.HEALTHY, pod["metadata"]["name"]))
    if not found:
        return f"{workload.label} has no such pod."
    return f"Pod {found[0]['metadata']['name']}: {health.of(found[0]).reason}"


def _is_running(pod: Tree, container: str) -> bool:
    if container and container not in pods.containers_of(pod):
        raise Invalid(f"The pod {pod['metadata']['name']} has no container named {container}.")
    wanted = container or pods.containers_of(pod)[0]
    statuses = [*mappings_at(pod, "status", "containerStatuses"), *mappings_at(pod, "status", "initContainerStatuses")]
    return any(each["name"] == wanted and "running" in mapping_at(each, "state") for each in statuses)


def _of_newest_template(client: KubeClient, workload: Tree, its_pods: list[Tree]) -> list[Tree]:
    if (at(workload, "status", "observedGeneration") or 0) < workload["metadata"]["generation"]:
        return []
    if workload["kind"] == "StatefulSet":
        label, newest = "controller-revision-hash", at(workload, "status", "updateRevision")
    elif workload["kind"] == "DaemonSet":
        label = "pod-template-generation"
        newest = at(workload, "metadata", "annotations", "deprecated.daemonset.template.generation")
    else:
        label, newest = "pod-template-hash", None
        for name in {owner["name"] for pod in its_pods for owner in mappings_at(pod, "metadata", "ownerReferences")}:
            found = client.find(resource_path("apps/v1", "replicasets", workload["metadata"]["namespace"], name))
            if found and at(found, *_DEPLOYMENT_REVISION) == at(workload, *_DEPLOYMENT_REVISION):
                newest = at(found, "metadata", "labels", label)
    return [pod for pod in its_pods if newest and at(pod, "metadata", "labels", label) == newest]


def is_scaled_to_zero(client: KubeClient, workload: Entry) -> bool:
    return bool(at(_live(client, workload), "spec", "replicas") == 0)


def _live(client: KubeClient, workload: Entry) -> Tree | None:
    return client.find(resource_path("apps/v1", f"{workload.kind.lower()}s", workload.namespace, workload.name))
