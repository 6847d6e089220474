"""What the cluster remembers of a dogu, in the ConfigMap that Cloudogu calls the local registry.

Its key `current` names the installed version, and each version is a key for its descriptor. An annotation holds the
rest: the change that is under way, and what would undo it.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at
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
    target    the descriptor of a change that has passed its premises and is not committed
    applied   whether that change has reached the Deployment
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
    def is_applied(self) -> bool:
        return bool(self.progress.get("applied"))

    @cached_property
    def installed(self) -> Descriptor | None:
        if not self.version:
            return None
        if not (text := at(self.stored, "data", self.version)):
            raise Invalid(f"{self._source} names {self.version} as current, but has no descriptor for it.")
        return descriptor.parse(text, self._source)

    @cached_property
    def target(self) -> Descriptor | None:
        return descriptor.parse(text, self._source) if (text := self.progress.get("target")) else None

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

    def commit(self, client: KubeClient, version: str, text: str, *, forced: bool) -> "Record":
        # The outgoing descriptor stays for pods that still run it. Older ones would fill the ConfigMap.
        data = dict.fromkeys(mapping_at(self.stored, "data").keys() - {self.version}) | {"current": version}
        ended = dict.fromkeys(("target", "applied", "before", "scripted"))
        commits = self.progress.get("commits", 0) + 1
        return self.note(client, data | {version: text}, commits=commits, forced=forced, **ended)


def read(client: KubeClient, namespace: str, name: str) -> Record:
    return Record(namespace, name, client.find(Record(namespace, name).path))
