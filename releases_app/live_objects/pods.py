"""The pods of an object, and their logs. Nothing here is masked."""

import re
from collections.abc import Iterator

from project.common.errors import Conflict, Invalid, NotFound
from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube.client import METADATA_LIST, KubeClient, resource_path
from project.kube.containers import troubled_container
from project.kube.errors import ApiError
from project.kube.exec import default_container

DEFAULT_TAIL = 500
MAX_TAIL = 10_000
TAILS = (100, DEFAULT_TAIL, 2000, MAX_TAIL)  # that a page offers
MAX_LOG_BYTES = 1 << 20
# The server's own limit cuts off the newest lines, so it is set higher and the oldest are dropped here.
MAX_FETCHED_BYTES = 16 << 20
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

# What may stand between an object and its pods.
_GO_BETWEENS = {
    ("apps/v1", "ReplicaSet"): "replicasets",
    ("apps/v1", "Deployment"): "deployments",
    ("apps/v1", "StatefulSet"): "statefulsets",
    ("apps/v1", "DaemonSet"): "daemonsets",
    ("batch/v1", "Job"): "jobs",
    ("batch/v1", "CronJob"): "cronjobs",
}
_LONGEST_CHAIN = 4


def may_have_pods(obj: Tree) -> bool:
    api_version, kind = str(obj.get("apiVersion")), obj.get("kind")
    group = api_version.rpartition("/")[0]
    is_custom = "." in group and not group.endswith(".k8s.io")
    is_built_in = (api_version, kind) in _GO_BETWEENS or (not group and kind in ("Pod", "ReplicationController"))
    return (is_custom or is_built_in) and bool(at(obj, "metadata", "namespace"))


def pods_of(client: KubeClient, obj: Tree) -> list[Tree]:
    """The pods that a live object owns, directly or not, newest first. A pod is its own."""
    return PodFinder(client).pods_of(obj)


class PodFinder:
    """Lists each kind once. Labels only narrow the search: a pod belongs to what its owner references lead to."""

    def __init__(self, client: KubeClient, *, for_many: bool = False) -> None:
        self._client, self._for_many = client, for_many
        self._lists: dict[tuple[str, str], dict[str, Tree] | ApiError] = {}
        self._by_owner: dict[str, dict[str, list[Tree]]] = {}

    def pods_of(self, obj: Tree) -> list[Tree]:
        if not may_have_pods(obj):
            return []
        if (obj["apiVersion"], obj["kind"]) == ("v1", "Pod"):
            return [obj]
        namespace = obj["metadata"]["namespace"]
        if self._for_many:
            if namespace not in self._by_owner:
                self._by_owner[namespace] = self._index(namespace)
            found = self._by_owner[namespace].get(obj["metadata"]["uid"], [])
        else:
            pods = self._listed("v1", "pods", namespace, _selector(obj)).values()
            found = [pod for pod in pods if obj["metadata"]["uid"] in self._owners(pod, namespace)]
        typed = ({"apiVersion": "v1", "kind": "Pod", **pod} for pod in found)
        return sorted(typed, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)

    def _index(self, namespace: str) -> dict[str, list[Tree]]:
        index: dict[str, list[Tree]] = {}
        for pod in self._listed("v1", "pods", namespace).values():
            for uid in set(self._owners(pod, namespace)):
                index.setdefault(uid, []).append(pod)
        return index

    def _owners(self, obj: Tree, namespace: str, depth: int = 0) -> Iterator[str]:
        """Nearest first, so that a search stops before it lists what it does not need."""
        for owner in mappings_at(obj, "metadata", "ownerReferences"):
            yield owner["uid"]
            plural = _GO_BETWEENS.get((owner["apiVersion"], owner["kind"]))
            if plural and depth < _LONGEST_CHAIN:
                parent = self._listed(owner["apiVersion"], plural, namespace).get(owner["uid"], {})
                yield from self._owners(parent, namespace, depth + 1)

    def _listed(self, api_version: str, plural: str, namespace: str, selector: str = "") -> dict[str, Tree]:
        key = (path := resource_path(api_version, plural, namespace), selector)
        if key not in self._lists:
            query = {"labelSelector": selector} if selector else {}
            try:
                items = self._client.items(path, query, *(() if plural == "pods" else (METADATA_LIST,)))
            except ApiError as refusal:
                self._lists[key] = refusal
            else:
                self._lists[key] = {item["metadata"]["uid"]: item for item in items}
        if isinstance(listed := self._lists[key], ApiError):
            raise listed
        return listed


def _selector(obj: Tree) -> str:
    """A custom resource's `selector` may mean anything."""
    labels = mapping_at(obj, "spec", "selector", "matchLabels")
    is_workload = (obj["apiVersion"], obj["kind"]) in _GO_BETWEENS
    return ",".join(f"{key}={value}" for key, value in labels.items()) if is_workload else ""


def containers_of(pod: Tree) -> list[str]:
    """The one that kubectl would pick comes first."""
    fields = ("containers", "initContainers", "ephemeralContainers")
    names = [container["name"] for field in fields for container in mappings_at(pod, "spec", field)]
    return sorted(names, key=lambda name: name != default_container(pod))


def containers_for_logs(pod: Tree) -> list[str]:
    """The one that is in trouble comes first."""
    troubled = troubled_container(pod)
    return sorted(containers_of(pod), key=lambda name: name != troubled)


def log_of(
    client: KubeClient, pod: Tree, container: str = "", *, previous: bool = False, tail: int = DEFAULT_TAIL
) -> tuple[str, bool]:
    """The last `tail` lines of one container's log, and whether some of those were left out for their size."""
    name, containers = pod["metadata"]["name"], containers_for_logs(pod)
    if not 1 <= tail <= MAX_TAIL:
        raise Invalid(f"`tail` must be from 1 to {MAX_TAIL:,}.")
    if container and container not in containers:
        raise NotFound(f"The pod {name} has no container {container[:100]}. It has {', '.join(containers)}.")
    query: dict[str, str | int] = {"container": container or containers[0], "previous": str(previous).lower()}
    query |= {"tailLines": tail, "limitBytes": MAX_FETCHED_BYTES}
    path = f"{resource_path('v1', 'pods', pod['metadata']['namespace'], name)}/log"
    try:
        response = client.open("GET", path, query=query, accept="*/*")
    except ApiError as error:
        if error.http_status == 400:  # it has not started, or has not restarted
            raise Conflict(f"There is no such log yet. {error}") from None
        raise
    with client.translating_errors():
        data = response.data
    is_cut = len(data) > MAX_LOG_BYTES
    # Only whole lines are kept, since half a secret would not be recognised.
    if len(data) >= MAX_FETCHED_BYTES:
        data = data[: data.rfind(b"\n") + 1]
    if len(data) > MAX_LOG_BYTES:
        data = data[-MAX_LOG_BYTES - 1 :].partition(b"\n")[2]
    return data.decode(errors="replace"), is_cut
