"""What a Dogu resource asks for, in either API version."""

import json
from contextlib import suppress
from dataclasses import dataclass

from project.common.environment import parse_duration
from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at

# Cloudogu's present and earlier names, so that a resource can pass from either operator to the other.
FINALIZERS = ("k8s.cloudogu.com/dogu-cleanup", "dogu-finalizer")
FAILURE = "quarterdeck.io/failure"
ON_FAILURE, GATE_TIMEOUT, GATE_STABLE_FOR = (
    f"quarterdeck.io/{name}" for name in ("on-failure", "gate-timeout", "gate-stable-for")
)
ROLLBACK, HOLD = "rollback", "hold"

_SIZES = ("dataVolumeSize", "minDataVolumeSize")
_ACTED_ON = {
    "": {
        "name",
        "version",
        "resources",
        "supportMode",
        "stopped",
        "pauseReconciliation",
        "upgradeConfig",
        "security",
        "additionalMounts",
    },
    "resources": {*_SIZES, "storageClassName"},
    "upgradeConfig": {"allowNamespaceSwitch", "forceUpgrade"},
}


@dataclass(frozen=True)
class Spec:
    resource: Tree

    @property
    def namespace(self) -> str:
        return str(self.resource["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.resource["metadata"]["name"])

    @property
    def full_name(self) -> str:
        return str(self._field("name") or "").strip()

    @property
    def version(self) -> str:
        return str(self._field("version") or "").strip()

    @property
    def forces(self) -> bool:
        return self._field("upgradeConfig", "forceUpgrade") is True

    @property
    def allows_namespace_switch(self) -> bool:
        return self._field("upgradeConfig", "allowNamespaceSwitch") is True

    @property
    def support_mode(self) -> bool:
        return self._field("supportMode") is True

    @property
    def stopped(self) -> bool:
        return self._field("stopped") is True

    @property
    def paused(self) -> bool:
        return self._field("pauseReconciliation") is True

    @property
    def sets_volume_size(self) -> bool:
        """Cloudogu's clients write 0 for a size that is not set."""
        return any(self._field("resources", key) not in (None, "", "0") for key in _SIZES)

    @property
    def is_deleted(self) -> bool:
        return bool(at(self.resource, "metadata", "deletionTimestamp"))

    @property
    def finalizers(self) -> list[str]:
        return list(at(self.resource, "metadata", "finalizers") or ())

    @property
    def has_finalizer(self) -> bool:
        return any(each in FINALIZERS for each in self.finalizers)

    @property
    def uid(self) -> str:
        return str(at(self.resource, "metadata", "uid") or "")

    @property
    def edition(self) -> str:
        """Changes with the spec, and when deletion begins."""
        return f"{self.uid}/{at(self.resource, 'metadata', 'generation')}"

    @property
    def failure(self) -> str:
        """Why this edition could not be served. Empty if it has not failed."""
        with suppress(ValueError):
            if at(noted := json.loads(self.annotation(FAILURE) or "{}"), "edition") == self.edition:
                return str(noted.get("reason") or "")
        return ""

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

    def _field(self, *path: str) -> object:
        return at(self.resource, "spec", *path)


def _says_something(value: object) -> bool:
    return any(map(_says_something, value.values())) if isinstance(value, dict) else bool(value)
