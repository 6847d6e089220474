"""What a Dogu resource asks for, in either API version."""

from dataclasses import dataclass

from project.common.environment import parse_duration
from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mapping_in, mappings_at
from project.kube.status_fields import is_going
from releases_app.guards.declarations import HOLD, ROLLBACK

# Cloudogu's present and earlier names, so that a resource can pass from either operator to the other.
FINALIZERS = ("k8s.cloudogu.com/dogu-cleanup", "dogu-finalizer")
FAILURE = "quarterdeck.io/failure"
ON_FAILURE, GATE_TIMEOUT, GATE_STABLE_FOR = (
    f"quarterdeck.io/{name}" for name in ("on-failure", "gate-timeout", "gate-stable-for")
)

_SIZES = ("dataVolumeSize", "minDataVolumeSize")
_SWITCHES = ("supportMode", "stopped", "pauseReconciliation")
_ACTED_ON = {
    "": {"name", "version", "resources", "upgradeConfig", "security", "additionalMounts", *_SWITCHES},
    "resources": {*_SIZES, "storageClassName"},
    "upgradeConfig": {"allowNamespaceSwitch", "forceUpgrade"},
}


@dataclass
class Spec:
    """What can be refused is read only when it is asked for."""

    resource: Tree

    def __post_init__(self) -> None:
        metadata, spec = self.resource["metadata"], mapping_at(self.resource, "spec")
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.uid: str = metadata.get("uid") or ""
        self.edition = f"{self.uid}/{metadata.get('generation')}"  # changes with the spec, and when deletion begins
        self.is_deleted = is_going(self.resource)
        self.finalizers: list[str] = metadata.get("finalizers") or []
        self.has_finalizer = any(each in FINALIZERS for each in self.finalizers)
        self.full_name = str(spec.get("name") or "").strip()
        self.version = str(spec.get("version") or "").strip()
        self.forces = at(spec, "upgradeConfig", "forceUpgrade") is True
        self.allows_namespace_switch = at(spec, "upgradeConfig", "allowNamespaceSwitch") is True
        self.support_mode = spec.get("supportMode") is True
        self.stopped = spec.get("stopped") is True
        self.paused = spec.get("pauseReconciliation") is True
        # Cloudogu's clients write 0 for a size that is not set.
        self.sets_volume_size = any(at(spec, "resources", key) not in (None, "", "0") for key in _SIZES)

    @property
    def failure(self) -> str:
        """Why this edition could not be served. Empty if it has not failed."""
        noted = mapping_in(self.annotation(FAILURE))
        return str(noted.get("reason") or "") if noted.get("edition") == self.edition else ""

    @property
    def reference(self) -> Tree:
        own = {"namespace": self.namespace, "name": self.name, "uid": self.uid}
        return {"apiVersion": self.resource["apiVersion"], "kind": "Dogu", **own}

    @property
    def on_failure(self) -> str:
        if (policy := self.annotation(ON_FAILURE).lower()) not in ("", ROLLBACK, HOLD):
            raise Invalid(f"The annotation {ON_FAILURE} must be {ROLLBACK} or {HOLD}, not {policy[:60]!r}.")
        return policy

    @property
    def warnings(self) -> list[str]:
        return [
            f"Quarterdeck does not act on spec.{parent}{'.' if parent else ''}{key[:100]}."
            for parent, known in _ACTED_ON.items()
            for key, value in sorted(mapping_at(self.resource, "spec", *filter(None, [parent])).items())
            if key not in known and _says_something(value)
        ]

    def annotation(self, key: str) -> str:
        return str(at(self.resource, "metadata", "annotations", key) or "").strip()

    def seconds(self, key: str, default: float) -> float:
        if not (text := self.annotation(key).lower()):
            return default
        if (seconds := parse_duration(f"{text}s" if text.isdecimal() else text)) is None:
            raise Invalid(f"The annotation {key} must be a duration such as 90s or 5m, not {text[:60]!r}.")
        return seconds

    def owns(self, found: Tree) -> bool:
        return any(each.get("uid") == self.uid for each in mappings_at(found, "metadata", "ownerReferences"))


def _says_something(value: object) -> bool:
    return any(map(_says_something, value.values())) if isinstance(value, dict) else bool(value)
