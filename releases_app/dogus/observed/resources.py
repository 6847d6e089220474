"""Reading and writing Dogu resources."""

import json

from project.common.errors import Conflict
from project.common.trees import Tree, copied, mapping_at, merge
from project.kube import discovery, writes
from project.kube.client import KubeClient, resource_path
from project.kube.definitions import OPEN, Definition
from project.storage.transactions import storable
from releases_app.dogus.desired.ecosystem import RECORD_PREFIX
from releases_app.dogus.desired.spec import FAILURE, FINALIZERS, Spec
from releases_app.dogus.observed import records
from releases_app.dogus.observed.namespace import Namespace, Record

LABELLED = {"labelSelector": "dogu.name"}

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}


def _open(**properties: Tree) -> Tree:
    return {**OPEN, "properties": properties}


# For a cluster that has not got the CRD from Cloudogu's own charts.
DOGU = Definition(
    "k8s.cloudogu.com",
    "Dogu",
    versions=("v2", "v1"),
    spec=_open(
        name=_TEXT,
        version=_TEXT,
        supportMode=_FLAG,
        stopped=_FLAG,
        pauseReconciliation=_FLAG,
        resources=_open(dataVolumeSize=_TEXT, minDataVolumeSize={"x-kubernetes-int-or-string": True}),
        upgradeConfig=_open(allowNamespaceSwitch=_FLAG, forceUpgrade=_FLAG),
    ),
    columns={
        "Wanted": ("string", ".spec.version"),
        "Installed": ("string", ".status.installedVersion"),
        "Status": ("string", ".status.status"),
        "Health": ("string", ".status.health"),
    },
)


def kind(client: KubeClient) -> discovery.Resource:
    if not (served := DOGU.served(client)):
        raise Conflict("The cluster serves no Dogu resources. The `dogus` controller installs their CRD as it starts.")
    return served


def find(client: KubeClient, namespace: str, name: str) -> Spec | None:
    return Spec(found) if (found := client.find(kind(client).path(namespace, name))) else None


def read_namespace(client: KubeClient, namespace: str) -> Namespace:
    def by_name(api_version: str, of_kind: str, query: dict[str, str]) -> dict[str, Tree]:
        items = client.items(resource_path(api_version, f"{of_kind.lower()}s", namespace), query)
        return {item["metadata"]["name"]: {"apiVersion": api_version, "kind": of_kind, **item} for item in items}

    specs = by_name(kind(client).api_version, "Dogu", {})
    stored = by_name("v1", "ConfigMap", records.SELECTOR)
    known = [Record(namespace, name.removeprefix(RECORD_PREFIX), found) for name, found in stored.items()]
    # Operations read a record by its name. If its label hid it here, its dogu would be installed without end.
    unlisted = (records.read(client, namespace, name) for name in specs if RECORD_PREFIX + name not in stored)
    known += (each for each in unlisted if each.stored)
    return Namespace(
        namespace,
        {name: Spec(found) for name, found in specs.items()},
        {each.name: each for each in known},
        by_name("apps/v1", "Deployment", LABELLED),
        by_name("v1", "PersistentVolumeClaim", LABELLED),
    )


def edited(client: KubeClient, namespace: str, name: str, current: Spec | None, edit: Tree) -> Spec:
    """The resource as it would be. Nothing is written."""
    metadata = {"namespace": namespace, "name": name, "labels": {"app": "ces", "dogu.name": name}}
    new = {"apiVersion": kind(client).api_version, "kind": "Dogu", "metadata": metadata}
    resource = merge(current.resource if current else new, {"spec": edit})
    return Spec({**resource, "spec": copied(resource["spec"], lambda value: value is not None)})


def write(client: KubeClient, spec: Spec) -> Spec:
    """Creates it, or replaces the version that was read."""
    if spec.uid:
        return Spec(client.replace(_path(spec), spec.resource))
    return Spec(client.create(kind(client).path(spec.namespace), spec.resource))


def delete(client: KubeClient, spec: Spec) -> None:
    client.delete(_path(spec), {"preconditions": {"uid": spec.uid}})


def set_finalizer(client: KubeClient, spec: Spec, *, present: bool) -> Spec:
    return Spec(writes.set_finalizer(client, _path(spec), spec.resource, FINALIZERS, present=present))


def set_failure(client: KubeClient, spec: Spec, reason: str) -> Spec:
    """An annotation, because Cloudogu's CRD would drop it from the status. No reason removes it."""
    text = json.dumps({"edition": spec.edition, "reason": storable(reason, 2000)}) if reason else ""
    if text == spec.annotation(FAILURE):
        return spec
    return Spec(client.patch(_path(spec), {"metadata": {"uid": spec.uid, "annotations": {FAILURE: text or None}}}))


def set_status(client: KubeClient, spec: Spec, status: Tree) -> None:
    current = mapping_at(spec.resource, "status")
    if any((current.get(key) or "") != (value or "") for key, value in status.items()):
        required = {key: value for key, value in {"requeueTime": 0, "requeuePhase": ""}.items() if key not in current}
        client.patch(f"{_path(spec)}/status", {"status": required | status})


def _path(spec: Spec) -> str:
    return resource_path(spec.resource["apiVersion"], "dogus", spec.namespace, spec.name)
