"""Stands in for a storage driver: gives each claim a folder, records its growth, and removes it with the claim."""

import logging
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from project.common.errors import Problem
from project.common.trees import at
from project.kube.client import KubeClient, Object, resource_path
from project.kube.errors import ApiError
from project.kube.watch import Event, Watch
from project.sandbox import layout
from project.sandbox.isolation import HOME

log = logging.getLogger(__name__)

ASKED_OF = "volume.kubernetes.io/storage-provisioner"  # set once no existing volume has matched the claim
MADE_BY = "pv.kubernetes.io/provisioned-by"
VOLUMES = resource_path("v1", "persistentvolumes")


class Provisioner:
    def __init__(self, client: KubeClient) -> None:
        self._client = client

    def tend_claim(self, claim: Object) -> None:
        if at(claim, "metadata", "annotations", ASKED_OF) != layout.PROVISIONER:
            return
        if not claim["spec"].get("volumeName"):
            self._provide(claim)
        elif claim["status"].get("phase") == "Bound":
            self._grow(claim)

    def tend_volume(self, volume: Object) -> None:
        metadata = volume["metadata"]
        is_ours = at(metadata, "annotations", MADE_BY) == layout.PROVISIONER
        is_spent = at(volume, "status", "phase") == "Released"
        if is_ours and is_spent and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            with suppress(FileNotFoundError):
                shutil.rmtree(layout.VOLUMES / metadata["name"])
            if "deletionTimestamp" not in metadata:
                self._client.delete(f"{VOLUMES}/{metadata['name']}")

    def _provide(self, claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        if spec.get("volumeMode") == "Block" or spec.get("dataSourceRef") or spec.get("selector"):
            return  # an empty folder is not what it asks for
        class_name = spec.get("storageClassName", "")
        storage_class = self._client.get(f"{layout.STORAGE_CLASSES}/{class_name}")
        name = f"pvc-{metadata['uid']}"
        folder = layout.VOLUMES / name
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777)  # the kubelet applies no fsGroup to a hostPath
        volume = {
            "metadata": {"name": name, "annotations": {MADE_BY: layout.PROVISIONER}},
            "spec": {
                "storageClassName": class_name,
                "capacity": {"storage": spec["resources"]["requests"]["storage"]},
                "accessModes": spec["accessModes"],
                "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
                "hostPath": {"path": str(HOME / folder), "type": "Directory"},
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            },
        }
        self._client.create(VOLUMES, volume)

    def _grow(self, claim: Object) -> None:
        """The API server has already refused a smaller size, and any growth that the class does not allow."""
        metadata = claim["metadata"]
        capacity = {"storage": claim["spec"]["resources"]["requests"]["storage"]}
        if claim["status"].get("capacity") != capacity and claim["spec"]["volumeName"] == f"pvc-{metadata['uid']}":
            self._client.patch(f"{VOLUMES}/{claim['spec']['volumeName']}", {"spec": {"capacity": capacity}})
            path = resource_path("v1", "persistentvolumeclaims", metadata["namespace"], metadata["name"])
            version = {"resourceVersion": metadata["resourceVersion"]}
            self._client.patch(f"{path}/status", {"metadata": version, "status": {"capacity": capacity}})


class _Tending:
    """After a failure the watch lists everything again, which is the retry."""

    def __init__(self, tend: Callable[[Object], None]) -> None:
        self._tend = tend

    def listed(self, pages: Iterator[list[Object]]) -> None:
        self._tend_all(each for page in pages for each in page)

    def changed(self, events: list[Event]) -> None:
        self._tend_all(event.object for event in events if event.type != "DELETED")

    def failed(self, problem: Problem) -> None:
        log.warning("%s", problem)

    def _tend_all(self, objects: Iterable[Object]) -> None:
        failures = []
        for each in objects:
            try:
                self._tend(each)
            except (Problem, OSError) as error:
                # What changed or vanished meanwhile has an event on its way.
                if not (isinstance(error, ApiError) and error.http_status in (404, 409)):
                    failures.append(f"{each['metadata']['name']}: {error}")
        if failures:
            raise Problem("; ".join(failures))


def start(client: KubeClient) -> None:
    """Works in threads of the calling process."""
    provisioner = Provisioner(client)
    claims = resource_path("v1", "persistentvolumeclaims")
    for path, tend in ((claims, provisioner.tend_claim), (VOLUMES, provisioner.tend_volume)):
        threading.Thread(target=Watch(lambda: client, path, {}, _Tending(tend)).run, daemon=True).start()
