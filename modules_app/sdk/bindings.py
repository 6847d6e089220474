"""The entries of a v1 hook config. An option left at None is left out, and so has the format's default."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from modules_app.sdk.documents import given, listed
from modules_app.sdk.selection import Fields, Labels, selectors
from project.common.trees import Tree

WatchEvent = Literal["Added", "Modified", "Deleted"]


@dataclass(frozen=True)
class Binding:
    name: str
    _: KW_ONLY
    group: str | None = None
    include_snapshots_from: Sequence[str] | None = None  # None is every `Kubernetes` binding of the hook

    def entry(self, watches: Sequence[str]) -> Tree:
        included = listed(watches if self.include_snapshots_from is None else self.include_snapshots_from)
        if unknown := [name for name in included if name not in watches]:
            raise ValueError(f"`{self.name}` includes snapshots from `{unknown[0]}`, which is no Kubernetes binding.")
        return given(name=self.name, **self._options(), group=self.group, includeSnapshotsFrom=included or None)

    def _options(self) -> Tree:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class _Queued(Binding):
    queue: str | None = None
    allow_failure: bool | None = None
    disabled: bool = False

    def _options(self) -> Tree:
        return {"queue": self.queue, "allowFailure": self.allow_failure, "disabled": self.disabled or None}


@dataclass(frozen=True)
class Schedule(_Queued):
    crontab: str

    def _options(self) -> Tree:
        return {"crontab": self.crontab, **super()._options()}


@dataclass(frozen=True)
class Kubernetes(_Queued):
    kind: str
    _: KW_ONLY
    api_version: str | None = None
    names: Sequence[str] | None = None
    namespaces: Sequence[str] | None = None
    namespace_labels: Labels | None = None
    labels: Labels | None = None
    fields: Fields | None = None
    jq_filter: str | None = None
    execute_on_events: Sequence[WatchEvent] | None = None
    execute_on_synchronization: bool | None = None
    wait_for_synchronization: bool | None = None
    keep_full_objects: bool | None = None
    resynchronization_period: str | None = None

    def _options(self) -> Tree:
        return {
            "kind": self.kind,
            "apiVersion": self.api_version,
            **selectors(
                names=self.names,
                namespaces=self.namespaces,
                namespace_labels=self.namespace_labels,
                labels=self.labels,
                fields=self.fields,
            ),
            "jqFilter": self.jq_filter,
            "executeHookOnEvent": None if self.execute_on_events is None else listed(self.execute_on_events),
            "executeHookOnSynchronization": self.execute_on_synchronization,
            "waitForSynchronization": self.wait_for_synchronization,
            "keepFullObjectsInMemory": self.keep_full_objects,
            "resynchronizationPeriod": self.resynchronization_period,
            **super()._options(),
        }


@dataclass(frozen=True)
class Rule:
    resources: Sequence[str]
    _: KW_ONLY
    api_groups: Sequence[str] = ("",)
    api_versions: Sequence[str] = ("*",)
    operations: Sequence[Literal["CREATE", "UPDATE", "DELETE", "CONNECT", "*"]] = ("CREATE", "UPDATE")
    scope: Literal["Cluster", "Namespaced", "*"] | None = None

    def entry(self) -> Tree:
        return given(
            apiGroups=listed(self.api_groups),
            apiVersions=listed(self.api_versions),
            resources=listed(self.resources),
            operations=listed(self.operations),
            scope=self.scope,
        )


@dataclass(frozen=True)
class _Admission(Binding):
    rules: Sequence[Rule]
    _: KW_ONLY
    labels: Labels | None = None
    namespace_labels: Labels | None = None
    match_conditions: Mapping[str, str] | None = None  # name to CEL expression
    failure_policy: Literal["Fail", "Ignore"] | None = None
    side_effects: Literal["None", "NoneOnDryRun"] | None = None
    timeout_seconds: int | None = None

    def _options(self) -> Tree:
        conditions = [{"name": name, "expression": text} for name, text in (self.match_conditions or {}).items()]
        return {
            "rules": [rule.entry() for rule in self.rules],
            **selectors(labels=self.labels, namespace_labels=self.namespace_labels),
            "matchConditions": conditions or None,
            "failurePolicy": self.failure_policy,
            "sideEffects": self.side_effects,
            "timeoutSeconds": self.timeout_seconds,
        }


class Validating(_Admission):
    """A validating admission webhook. Its name is a domain, such as `pods.example.com`."""


class Mutating(_Admission):
    """A mutating admission webhook."""


@dataclass(frozen=True)
class Conversion(Binding):
    crd_name: str
    conversions: Sequence[tuple[str, str]]  # from a version, to a version

    def _options(self) -> Tree:
        steps = [{"fromVersion": source, "toVersion": target} for source, target in self.conversions]
        return {"crdName": self.crd_name, "conversions": steps}


@dataclass(frozen=True)
class RateLimit:
    min_interval: str  # a Go duration, such as "30s"
    burst: int = 1

    def entry(self) -> Tree:
        return {"executionMinInterval": self.min_interval, "executionBurst": self.burst}
