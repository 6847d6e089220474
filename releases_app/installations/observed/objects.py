"""An installation's live objects at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube.status_fields import is_going
from releases_app.installations.desired.objects import labels
from releases_app.installations.observed.ledger import Ledger

STATEFUL_SET, POD, CLAIM, CONFIG_MAP = "StatefulSet", "Pod", "PersistentVolumeClaim", "ConfigMap"
SERVICE, BUDGET, SECRET = "Service", "PodDisruptionBudget", "Secret"
KINDS = {
    STATEFUL_SET: ("apps/v1", "statefulsets"),
    POD: ("v1", "pods"),
    CLAIM: ("v1", "persistentvolumeclaims"),
    CONFIG_MAP: ("v1", "configmaps"),
    SERVICE: ("v1", "services"),
    BUDGET: ("policy/v1", "poddisruptionbudgets"),
    SECRET: ("v1", "secrets"),
}


def name_of(obj: Tree) -> str:
    return str(obj["metadata"]["name"])


def label_of(obj: Tree | None, name: str) -> str:
    return str(at(obj, "metadata", "labels", labels.key(name)) or "")


def is_ready(pod: Tree | None) -> bool:
    conditions = mappings_at(pod, "status", "conditions")
    return not is_going(pod) and any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def edition_of(resource: Tree) -> str:
    return f"{at(resource, 'metadata', 'uid')}/{at(resource, 'metadata', 'generation')}"


@dataclass
class Observed:
    namespace: str
    name: str
    resource: Tree | None
    objects: dict[str, dict[str, Tree]]  # by kind and name; writes keep it up to date
    ledger: Ledger
    unread_shards: Sequence[str] = ()  # their objects are left out, so nothing that spans shards may be concluded

    @property
    def uid(self) -> str:
        return str(at(self.resource, "metadata", "uid") or "")

    @property
    def status(self) -> Tree:
        return mapping_at(self.resource, "status")

    @property
    def reference(self) -> Tree:
        place = {"namespace": self.namespace, "name": self.name, "uid": self.uid}
        return {**{field: at(self.resource, field) for field in ("apiVersion", "kind")}, **place}

    def get(self, kind: str, name: str) -> Tree | None:
        return self.objects[kind].get(name)

    def all(self, kind: str) -> list[Tree]:
        return list(self.objects[kind].values())

    def owns(self, obj: Tree) -> bool:
        """A host's ConfigMap belongs to the installation through the claim or the pod that holds its data."""
        for owner in mappings_at(obj, "metadata", "ownerReferences"):
            is_holder = obj.get("kind") == CONFIG_MAP and owner.get("kind") in (CLAIM, POD)
            holder = self.get(owner["kind"], owner["name"]) if is_holder else None
            if owner.get("uid") == (at(holder, "metadata", "uid") or self.uid):
                return True
        return False

    def pod(self, stateful_set: str) -> Tree | None:
        return self.get(POD, f"{stateful_set}-0")

    def is_serving(self, stateful_set: str) -> bool:
        return is_ready(pod := self.pod(stateful_set)) and label_of(pod, "ready") == "yes"

    def is_outdated(self, stateful_set: str) -> bool:
        """Whether its pod was made from an earlier template. That is known only once Kubernetes has seen the latest."""
        live, pod = self.get(STATEFUL_SET, stateful_set), self.pod(stateful_set)
        revision = at(pod, "metadata", "labels", "controller-revision-hash")
        # The revision leaves out the claim templates, and one may have taken the place of a volume since.
        claims = {at(each, "persistentVolumeClaim", "claimName") for each in mappings_at(pod, "spec", "volumes")}
        due = {f"{name_of(each)}-{stateful_set}-0" for each in mappings_at(live, "spec", "volumeClaimTemplates")}
        differs = revision != at(live, "status", "updateRevision") or not due <= claims
        return bool(pod) and self.is_observed(stateful_set) and differs

    def is_observed(self, stateful_set: str) -> bool:
        live = self.get(STATEFUL_SET, stateful_set)
        return bool(live) and at(live, "status", "observedGeneration") == at(live, "metadata", "generation")

    def members(self, cluster: str, shard: str | None = None) -> list[str]:
        """The StatefulSets that exist there, with those of hosts that are to be removed."""
        assert not self.unread_shards or shard not in (None, *self.unread_shards)
        return sorted(
            name_of(each)
            for each in self.all(STATEFUL_SET)
            if label_of(each, "cluster") == cluster and shard in (None, label_of(each, "shard"))
        )

    def pod_ips(self) -> list[str]:
        assert not self.unread_shards
        return sorted(address for pod in self.all(POD) if (address := at(pod, "status", "podIP")))
