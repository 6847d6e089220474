"""Stands in for the kubelet: registers a node, and reports on its pods without running anything."""

import itertools
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from project.common.errors import Problem
from project.kube.client import STRATEGIC_PATCH, KubeClient, Object, resource_path
from project.kube.errors import ApiError
from project.kube.status_fields import timestamp
from project.kube.watch import Event, Watch
from project.processes.tools import KUBERNETES_VERSION
from project.sandbox import layout, volumes
from project.sandbox.images import architecture
from project.sandbox.simulated_pods import Stage, current_stage, due_stage, start_seconds, status_at

log = logging.getLogger(__name__)

NODE_PATH = resource_path("v1", "nodes", name=layout.NODE_NAME)
CAPACITY = {"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "10000"}
NODE_CHECK_SECONDS = 20
RETRY_SECONDS = 1
MOUNT_RETRY_SECONDS = 0.2


def register(client: KubeClient) -> None:
    """Creates the node, or takes over the one that an earlier run left, which may have been real."""
    labels = {
        "kubernetes.io/hostname": layout.NODE_NAME,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture(),
    }
    node = client.find(NODE_PATH) or client.create(
        resource_path("v1", "nodes"), {"metadata": {"name": layout.NODE_NAME, "labels": labels}}
    )
    taints = [taint for taint in node["spec"].get("taints", []) if not taint["key"].startswith("node.kubernetes.io/")]
    client.patch(NODE_PATH, {"spec": {"taints": taints}})
    now = timestamp()
    ready = {"type": "Ready", "status": "True", "reason": "Simulated", "message": "No container runs on this node."}
    status = {
        "capacity": CAPACITY,
        "allocatable": CAPACITY,
        "addresses": None,
        "conditions": [{**ready, "lastHeartbeatTime": now, "lastTransitionTime": now}],
        "nodeInfo": {
            "kubeletVersion": f"v{KUBERNETES_VERSION}",
            "containerRuntimeVersion": "simulated://0",
            "operatingSystem": "linux",
            "architecture": architecture(),
        },
    }
    client.patch(f"{NODE_PATH}/status", {"status": status})


@dataclass
class TrackedPod:
    pod: Object
    first_seen: float
    address: str


class SimulatedNode:
    """The watch's thread notes which pods need a look and when; `run` takes them one step further."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._changed = threading.Condition()
        self._pods: dict[str, TrackedPod] = {}
        self._due: dict[str, float] = {}
        self._addresses = itertools.cycle(map(str, layout.POD_NETWORK.hosts()))

    def listed(self, pages: Iterator[list[Object]]) -> None:
        pods = {pod["metadata"]["uid"]: pod for page in pages for pod in page}
        with self._changed:
            gone = [Event("DELETED", tracked.pod) for uid, tracked in self._pods.items() if uid not in pods]
            self.changed([*gone, *(Event("ADDED", pod) for pod in pods.values())])

    def changed(self, events: list[Event]) -> None:
        now = time.monotonic()
        with self._changed:
            for event in events:
                pod, uid = event.object, event.object["metadata"]["uid"]
                if event.type == "DELETED":
                    self._pods.pop(uid, None)
                    self._due.pop(uid, None)
                    continue
                self._pods.setdefault(uid, TrackedPod(pod, now, pod.get("status", {}).get("podIP", ""))).pod = pod
                self._due[uid] = now
            self._changed.notify()

    def failed(self, problem: Problem) -> None:
        log.warning("%s", problem)

    def run(self) -> None:
        next_node_check = time.monotonic() + NODE_CHECK_SECONDS
        while True:
            for tracked in self._take_due(next_node_check):
                self._advance_or_retry(tracked)
            if time.monotonic() >= next_node_check:
                self._restore_deleted_node()
                next_node_check = time.monotonic() + NODE_CHECK_SECONDS

    def _take_due(self, latest: float) -> list[TrackedPod]:
        with self._changed:
            self._changed.wait(min([latest, *self._due.values()]) - time.monotonic())
            now = time.monotonic()
            uids = [uid for uid, due in self._due.items() if due <= now]
            for uid in uids:
                del self._due[uid]
            return [self._pods[uid] for uid in uids]

    def _look_again(self, tracked: TrackedPod, when: float) -> None:
        uid = tracked.pod["metadata"]["uid"]
        with self._changed:
            if uid in self._pods:
                self._due[uid] = min(when, self._due.get(uid, when))

    def _advance_or_retry(self, tracked: TrackedPod) -> None:
        try:
            self._advance(tracked)
        except Problem as problem:
            # A pod that changed or vanished meanwhile has an event on its way.
            if not (isinstance(problem, ApiError) and problem.http_status in (404, 409)):
                log.warning("Pod %s: %s", tracked.pod["metadata"]["name"], problem)
                self._look_again(tracked, time.monotonic() + RETRY_SECONDS)

    def _advance(self, tracked: TrackedPod) -> None:
        pod = tracked.pod
        metadata = pod["metadata"]
        path = resource_path("v1", "pods", metadata["namespace"], metadata["name"])
        age = time.monotonic() - tracked.first_seen
        if current_stage(pod) is Stage.WAITING and "deletionTimestamp" not in metadata and self._lacks_files(pod):
            self._look_again(tracked, time.monotonic() + min(MOUNT_RETRY_SECONDS + age / 10, NODE_CHECK_SECONDS))
            return
        stage = due_stage(pod, age)
        if stage is Stage.STARTING:
            self._look_again(tracked, tracked.first_seen + start_seconds(pod))
        if stage is not current_stage(pod):
            tracked.address = tracked.address or self._free_address()
            patch = {
                "metadata": {"resourceVersion": metadata["resourceVersion"]},
                "status": status_at(stage, pod, tracked.address),
            }
            self._client.patch(f"{path}/status", patch, STRATEGIC_PATCH)
        elif metadata.get("deletionGracePeriodSeconds"):
            self._client.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})

    def _lacks_files(self, pod: Object) -> bool:
        """A kubelet starts no pod before the ConfigMaps that it mounts exist."""
        sources = (volume["configMap"] for volume in pod["spec"].get("volumes", []) if "configMap" in volume)
        names = (source["name"] for source in sources if source.get("name") and not source.get("optional"))
        namespace = pod["metadata"]["namespace"]
        return not all(self._client.find(resource_path("v1", "configmaps", namespace, name)) for name in names)

    def _free_address(self) -> str:
        with self._changed:
            taken = {tracked.address for tracked in self._pods.values()}
        for address in itertools.islice(self._addresses, len(taken) + 1):
            if address not in taken:
                break
        return address

    def _restore_deleted_node(self) -> None:
        try:
            node = self._client.find(NODE_PATH)
            if not node or not node["status"].get("conditions"):
                register(self._client)
        except Problem as problem:
            log.warning("%s", problem)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    client = KubeClient(str(layout.COMPONENT_KUBECONFIG))
    register(client)
    volumes.start(client)
    node = SimulatedNode(client)
    on_this_node = {"fieldSelector": f"spec.nodeName={layout.NODE_NAME}"}
    watch = Watch(lambda: client, resource_path("v1", "pods"), on_this_node, node)
    threading.Thread(target=watch.run, daemon=True).start()
    node.run()


if __name__ == "__main__":
    main()
