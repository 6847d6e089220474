"""What the cluster remembers of a dogu, in the ConfigMap that Cloudogu calls the local registry.

Its key `current` names the installed version, and each version is a key for its descriptor. An annotation holds the
rest: the change that is under way, and what would undo it.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube.client import KubeClient, resource_path
from releases_app.dogus import descriptor
from releases_app.dogus.descriptor import Descriptor

PREFIX = "dogu-spec-"
SELECTOR = {"labelSelector": "k8s.cloudogu.com/type=local-dogu-registry"}
PROGRESS = "quarterdeck.io/progress"


@dataclass(frozen=True)
class Record:
    """The keys of `progress`:

    commits   how many changes have been committed, which tells one upgrade's scripts from those of the next
    forced    whether `forceUpgrade` was set when the resource was last served
    target    the key of the descriptor that an operation is changing to
    applied   the key of the descriptor that the Deployment has, until that is committed
    before    the Deployment and Service of the installed version, while they are replaced
    scripted  whether a script has been started since the last commit
    normal    the containers as they are outside support mode, while that is on
    """

    namespace: str
    name: str
    stored: Tree | None = None

    @property
    def version(self) -> str:
        return str(at(self.stored, "data", "current") or "")

    @cached_property
    def progress(self) -> Tree:
        try:
            return mapping_at(json.loads(at(self.stored, "metadata", "annotations", PROGRESS) or "{}"))
        except ValueError:
            return {}

    @property
    def commits(self) -> int:
        return int(self.progress.get("commits", 0))

    @property
    def is_applied(self) -> bool:
        return bool(self.progress.get("applied"))

    @cached_property
    def installed(self) -> Descriptor | None:
        return self._descriptor(self.version)

    @cached_property
    def target(self) -> Descriptor | None:
        return self._descriptor(self.progress.get("target"))

    @cached_property
    def applied(self) -> Descriptor | None:
        return self._descriptor(self.progress.get("applied"))

    @property
    def path(self) -> str:
        return resource_path("v1", "configmaps", self.namespace, PREFIX + self.name)

    @property
    def _source(self) -> str:
        return f"The ConfigMap {PREFIX}{self.name}"

    def note(self, client: KubeClient, data: Tree | None = None, **progress: Any) -> "Record":
        """Writes against the version that was read. None removes a key."""
        kept = {key: value for key, value in {**self.progress, **progress}.items() if value is not None}
        if self.stored and kept == self.progress and not data:
            return self
        metadata: Tree = {"annotations": {PROGRESS: json.dumps(kept)}}
        if self.stored:
            metadata["resourceVersion"] = self.stored["metadata"]["resourceVersion"]
            stored = client.patch(self.path, {"metadata": metadata, "data": data or {}})
        else:
            labels = {"app": "ces", "dogu.name": self.name, "k8s.cloudogu.com/type": "local-dogu-registry"}
            body = {"metadata": {**metadata, "name": PREFIX + self.name, "labels": labels}, "data": data or {}}
            stored = client.create(resource_path("v1", "configmaps", self.namespace), body)
        return Record(self.namespace, self.name, stored)

    def claim(self, client: KubeClient, target: Descriptor) -> "Record":
        """Tells the other dogus' premises that this one is about to change."""
        key = f"{target.version}.again" if target.version == self.version else target.version
        return self.note(client, _entries(target, key), target=key)

    def commit(self, client: KubeClient, target: Descriptor, *, forced: bool) -> "Record":
        data = dict.fromkeys(mapping_at(self.stored, "data"))  # older descriptors would fill the ConfigMap
        data |= {"current": target.version, **_entries(target, target.version)}
        ended = dict.fromkeys(("target", "applied", "before", "scripted"))
        return self.note(client, data, commits=self.commits + 1, forced=forced, **ended)

    def _descriptor(self, key: str | None) -> Descriptor | None:
        if key and not at(self.stored, "data", key):
            raise Invalid(f"{self._source} has no descriptor for {key}.")
        return descriptor.parse(at(self.stored, "data", key), self._source) if key else None


def pin(deployment: Tree, version: str) -> None:
    """`doguctl` reads `current` from the mounted ConfigMap. A pod must find its own version there."""
    for volume in mappings_at(deployment, "spec", "template", "spec", "volumes"):
        if at(volume, "configMap", "name") == PREFIX + deployment["metadata"]["name"]:
            items = {version: version, f"{version}.name": "current"}
            volume["configMap"]["items"] = [{"key": key, "path": path} for key, path in items.items()]


def _entries(described: Descriptor, key: str) -> Tree:
    return {key: json.dumps(described.raw), f"{described.version}.name": described.version}


def read(client: KubeClient, namespace: str, name: str) -> Record:
    return Record(namespace, name, client.find(Record(namespace, name).path))
