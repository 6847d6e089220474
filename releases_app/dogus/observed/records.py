"""Reading and writing a dogu's `Record`. Each write is against the version that was read."""

import json
from dataclasses import replace
from typing import Unpack

from project.common.trees import Tree, mapping_at
from project.kube.client import KubeClient
from project.kube.state import StateObject
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.ecosystem import RECORD_PREFIX
from releases_app.dogus.observed.namespace import PROGRESS, Progress, Record

SELECTOR = {"labelSelector": "k8s.cloudogu.com/type=local-dogu-registry"}


def read(client: KubeClient, namespace: str, name: str) -> Record:
    return Record(namespace, name, _object(client, namespace, name).read())


def note(client: KubeClient, record: Record, data: Tree | None = None, **progress: Unpack[Progress]) -> Record:
    """None removes a key."""
    kept = {key: value for key, value in (record.progress | progress).items() if value is not None}
    if record.stored and kept == record.progress and not data:
        return record
    state = _object(client, record.namespace, record.name)
    return replace(record, stored=state.write(record.stored, data or {}, {PROGRESS: json.dumps(kept)}))


def claim(client: KubeClient, record: Record, target: Descriptor) -> Record:
    """Tells the other dogus' premises that this one is about to change."""
    key = f"{target.version}.again" if target.version == record.version else target.version
    return note(client, record, _entries(target, key), target=key)


def commit(client: KubeClient, record: Record, target: Descriptor, *, forced: bool) -> None:
    data = dict.fromkeys(mapping_at(record.stored, "data"))  # older descriptors would fill the ConfigMap
    data |= {"current": target.version, **_entries(target, target.version)}
    ended = Progress(target=None, applied=None, before=None, scripted=None)
    note(client, record, data, **ended | Progress(commits=record.commits + 1, forced=forced))


def delete(client: KubeClient, record: Record) -> None:
    _object(client, record.namespace, record.name).delete(record.stored)


def _entries(described: Descriptor, key: str) -> Tree:
    return {key: json.dumps(described.raw), f"{described.version}.name": described.version}


def _object(client: KubeClient, namespace: str, name: str) -> StateObject:
    labels = {"app": "ces", "dogu.name": name, "k8s.cloudogu.com/type": "local-dogu-registry"}
    return StateObject(client, namespace, RECORD_PREFIX + name, labels)
