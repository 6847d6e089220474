"""Everything of one history that is in the cluster, read once Kubernetes has finished reacting."""

import base64
import gzip
import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from project.common import yaml
from project.common.trees import at
from project.kube.client import resource_path
from project.kube.errors import ApiError
from tests.support.waiting import eventually

CRD, CLAIM, RBAC = "CustomResourceDefinition", "PersistentVolumeClaim", "rbac.authorization.k8s.io/v1"
CLUSTER_SCOPED = {CRD, "Namespace", "ClusterRole"}
NAMESPACED = {
    "v1": ["ConfigMap", "Secret", "Service", "ServiceAccount", CLAIM, "Pod"],
    "apps/v1": ["Deployment", "StatefulSet"],
    RBAC: ["Role", "RoleBinding"],
}
# Kubernetes' own, and the modules' settings.
AMBIENT = {("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default"), ("ConfigMap", "addon-operator")}
HISTORY_NAME = re.compile(r"gen\d{3,}")


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, entry):
        """For an entry of a plan."""
        return cls(entry["kind"], "" if entry["kind"] in CLUSTER_SCOPED else entry["namespace"], entry["name"])

    @classmethod
    def of_object(cls, obj, namespace=""):
        return cls.of({"kind": obj["kind"], "namespace": namespace, **obj["metadata"]})

    def __str__(self):
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    version: str = ""
    values: dict = field(default_factory=dict)
    manifest: dict = field(default_factory=dict)  # by key


@dataclass(frozen=True)
class Snapshot:
    objects: dict  # by key, without pods and Helm's records
    revisions: tuple = ()  # oldest first

    @property
    def status(self):
        return self.revisions[-1].status if self.revisions else None

    @property
    def manifest(self):
        """What the release holds now."""
        return {} if self.status in (None, "uninstalled") else self.revisions[-1].manifest

    def definition_of(self, obj):
        group = obj["apiVersion"].partition("/")[0]
        return self.objects.get(Key(CRD, "", f"{obj['kind'].lower()}s.{group}"))


def fields_of(definition):
    """Of `spec`. The generated versions share one schema."""
    return set(at(definition["spec"]["versions"][0], "schema", "openAPIV3Schema", "properties", "spec", "properties"))


def served_by(definition):
    return [version["name"] for version in definition["spec"]["versions"] if version["served"]]


def cluster_paths(name):
    """Of the cluster-scoped objects that a history may have."""
    plurals = ("widgets", "gadgets", "sprockets")
    return [
        *(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{each}.{name}.example.test" for each in plurals),
        f"/apis/{RBAC}/clusterroles/{name}-reader",
        f"/api/v1/namespaces/{name}-annex",
    ]


def settled(api, namespace, name):
    def look():
        try:
            found = _read(api, namespace, name)
            _require_calm(found)
            # The lists are read one after another, so something may have happened in between.
            assert _versions(found) == _versions(_read(api, namespace, name)), "objects keep changing"
        except ApiError as error:  # a CRD's routes come and go a moment after it
            raise AssertionError(str(error)) from error
        return _snapshot(found, namespace)

    return eventually(look, 60)


def _read(api, namespace, name):
    def listed(api_version, kind, place):
        items = api.get(resource_path(api_version, f"{kind.lower()}s", place))["items"]
        return [{"apiVersion": api_version, "kind": kind, **each} for each in items]

    found = [each for path in cluster_paths(name) if (each := api.find(path))]
    for definition in [each for each in found if each["kind"] == CRD]:
        spec = definition["spec"]
        found += listed(f"{spec['group']}/{served_by(definition)[0]}", spec["names"]["kind"], "")
    for api_version, kinds in NAMESPACED.items():
        found += [each for kind in kinds for each in listed(api_version, kind, namespace)]
    keyed = {Key.of_object(each): each for each in found}
    return {
        key: each
        for key, each in keyed.items()
        # Modules share a namespace, with what earlier ones left there.
        if (key.kind, key.name) not in AMBIENT and set(HISTORY_NAME.findall(key.name)) <= {name}
    }


def _versions(found):
    return {key: each["metadata"]["resourceVersion"] for key, each in found.items() if key.kind != "Pod"}


def _require_calm(found):
    uids = {each["metadata"]["uid"] for each in found.values()}
    for key, obj in found.items():
        metadata, status = obj["metadata"], obj.get("status", {})
        assert "deletionTimestamp" not in metadata, f"{key} is being deleted"
        for owner in metadata.get("ownerReferences", []):
            assert owner["kind"] not in ("Pod", "StatefulSet") or owner["uid"] in uids, f"{key} awaits collection"
        if key.kind == CLAIM:
            assert status.get("phase") == "Bound", f"{key} is not bound"
        elif key.kind == CRD:
            conditions = {(each["type"], each["status"]) for each in status.get("conditions") or []}
            assert ("Established", "True") in conditions, f"{key} is not established"
        elif key.kind in ("Deployment", "StatefulSet"):
            counts = {status.get(each, 0) for each in ("replicas", "readyReplicas", "updatedReplicas")}
            assert status.get("observedGeneration") == metadata["generation"], f"{key} has not been seen"
            assert counts == {obj["spec"]["replicas"]}, f"{key} is rolling out: {status}"
            if key.kind == "StatefulSet":
                _require_claims_owned(key, obj, found)
        elif definition := Snapshot(found).definition_of(obj):
            assert set(obj.get("spec", {})) <= fields_of(definition), f"{key} is still served by the old schema"


def _require_claims_owned(key, stateful_set, found):
    spec = stateful_set["spec"]
    start = at(spec, "ordinals", "start") or 0
    takes_claims = at(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    for ordinal in range(start, start + spec["replicas"]):
        claim = found.get(Key(CLAIM, key.namespace, f"data-{key.name}-{ordinal}"))
        assert claim, f"{key} lacks claim {ordinal}"
        owners = [owner["kind"] for owner in claim["metadata"].get("ownerReferences", [])]
        assert owners == ["StatefulSet"] * takes_claims, f"claim {ordinal} of {key} is owned by {owners}"


def _snapshot(found, namespace):
    records = {key: each for key, each in found.items() if each.get("type") == "helm.sh/release.v1"}
    revisions = sorted((_revision(each, namespace) for each in records.values()), key=lambda each: each.number)
    objects = {key: each for key, each in found.items() if key.kind != "Pod" and key not in records}
    return Snapshot(objects, tuple(revisions))


def _revision(secret, namespace):
    record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    rendered = yaml.load_all(record.get("manifest", ""), "The manifest")
    manifest = {Key.of_object(each, namespace): each for each in rendered}
    version = record["chart"]["metadata"]["version"]
    return Revision(record["version"], record["info"]["status"], version, record.get("config") or {}, manifest)
