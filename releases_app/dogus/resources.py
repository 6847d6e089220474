"""Reading and writing Dogu resources."""

import json

from project.common.errors import Conflict
from project.common.trees import Tree, mapping_at, merge
from project.kube import discovery
from project.kube.client import KubeClient, resource_path
from project.storage.transactions import storable
from releases_app.dogus import crd
from releases_app.dogus.spec import FAILURE, FINALIZERS, Spec


def kind(client: KubeClient) -> discovery.Resource:
    if not (served := crd.served(client)):
        raise Conflict("The cluster serves no Dogu resources. The `dogus` controller installs their CRD as it starts.")
    return served


def find(client: KubeClient, namespace: str, name: str) -> Spec | None:
    return Spec(found) if (found := client.find(kind(client).path(namespace, name))) else None


def edited(client: KubeClient, namespace: str, name: str, current: Spec | None, edit: Tree) -> Spec:
    """The resource as it would be. Nothing is written."""
    metadata = {"namespace": namespace, "name": name, "labels": {"app": "ces", "dogu.name": name}}
    new = {"apiVersion": kind(client).api_version, "kind": "Dogu", "metadata": metadata}
    return Spec(merge(current.resource if current else new, {"spec": edit}))


def write(client: KubeClient, spec: Spec) -> Spec:
    """Creates it, or replaces the version that was read."""
    if spec.uid:
        return Spec(client.replace(_path(spec), spec.resource))
    return Spec(client.create(kind(client).path(spec.namespace), spec.resource))


def delete(client: KubeClient, spec: Spec) -> None:
    client.delete(_path(spec), {"preconditions": {"uid": spec.uid}})


def set_finalizer(client: KubeClient, spec: Spec, *, present: bool) -> Spec:
    if spec.has_finalizer == present:
        return spec
    finalizers = [each for each in spec.finalizers if each not in FINALIZERS] + ([FINALIZERS[0]] if present else [])
    metadata = {"finalizers": finalizers, "resourceVersion": spec.resource["metadata"]["resourceVersion"]}
    return Spec(client.patch(_path(spec), {"metadata": metadata}))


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
