import pytest

from project.kube.errors import ApiError
from tests.project.sandbox.support import pod
from tests.support.waiting import eventually


class Claim:
    def __init__(self, cluster, namespace, **spec):
        self.api, claims = cluster.api, f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}
        self.api.create(claims, {"metadata": {"name": "data"}, "spec": spec})
        self.path = f"{claims}/data"
        eventually(lambda: self.size)
        name = self.api.get(self.path)["spec"]["volumeName"]
        self.volume, self.folder = f"/api/v1/persistentvolumes/{name}", cluster.sandbox.directory / "volumes" / name

    @property
    def size(self):
        return self.api.get(self.path)["status"].get("capacity", {}).get("storage")

    def ask_for(self, size):
        self.api.patch(self.path, {"spec": {"resources": {"requests": {"storage": size}}}})

    def delete(self):
        self.api.delete(self.path)
        eventually(lambda: not self.api.find(self.path) and not self.api.find(self.volume))


def test_a_volume_grows_and_goes_with_its_claim(cluster, namespace):
    claim = Claim(cluster, namespace)
    (claim.folder / "file").touch()

    claim.ask_for("2Gi")
    eventually(lambda: claim.size == "2Gi")
    assert cluster.api.get(claim.volume)["spec"]["capacity"] == {"storage": "2Gi"}

    claim.delete()
    assert not claim.folder.exists()
    assert list(Claim(cluster, namespace).folder.iterdir()) == []


def test_a_fixed_volume_cannot_grow(cluster, namespace):
    with pytest.raises(ApiError, match="resize"):
        Claim(cluster, namespace, storageClassName="sandbox-fixed").ask_for("2Gi")


def test_a_pod_that_is_not_root_writes_to_its_volume(real_cluster, real_namespace):
    claim, pods = Claim(real_cluster, real_namespace), f"/api/v1/namespaces/{real_namespace}/pods"
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    script = "mkdir -m 700 /data/own && echo kept > /data/own/file"
    writer = pod("writer", script, restartPolicy="Never", securityContext={"runAsUser": 101}, volumes=volumes)
    writer["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    real_cluster.api.create(pods, writer)

    eventually(lambda: real_cluster.api.get(f"{pods}/writer")["status"]["phase"] == "Succeeded")
    assert (claim.folder / "own/file").read_text() == "kept\n"

    real_cluster.api.delete(f"{pods}/writer")
    claim.delete()
    assert not claim.folder.exists()
