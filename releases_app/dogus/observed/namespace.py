"""All that the cluster holds of the dogus in one namespace. Every decision starts from a fresh one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict, cast

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_in
from project.kube import health
from releases_app.dogus.desired import descriptor, support
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.ecosystem import RECORD_PREFIX
from releases_app.dogus.desired.spec import Spec
from releases_app.guards.premises import App

PROGRESS = "quarterdeck.io/progress"


class Progress(TypedDict, total=False):
    """The change that is under way, and what would undo it."""

    commits: int  # how many changes have been committed, which tells one upgrade's scripts from those of the next
    forced: bool  # whether `forceUpgrade` was set when the resource was last served
    target: str | None  # the key of the descriptor that an operation is changing to
    applied: str | None  # the key of the descriptor that the Deployment has, until that is committed
    before: list[Tree] | None  # the Deployment and Service of the installed version, while they are replaced
    scripted: bool | None  # whether a script has been started since the last commit
    normal: list[Tree] | None  # the containers as they are outside support mode, while that is on


@dataclass(frozen=True)
class Record:
    """What the cluster remembers of a dogu, in the ConfigMap that Cloudogu calls the local registry.

    Its key `current` names the installed version, and each version is a key for its descriptor.
    """

    namespace: str
    name: str
    stored: Tree | None = None

    @property
    def version(self) -> str:
        return str(at(self.stored, "data", "current") or "")

    @cached_property
    def progress(self) -> Progress:
        return cast(Progress, mapping_in(at(self.stored, "metadata", "annotations", PROGRESS) or ""))

    @property
    def commits(self) -> int:
        return int(self.progress.get("commits") or 0)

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

    def _descriptor(self, key: str | None) -> Descriptor | None:
        source = f"The ConfigMap {RECORD_PREFIX}{self.name}"
        if key and not at(self.stored, "data", key):
            raise Invalid(f"{source} has no descriptor for {key}.")
        return descriptor.parse(at(self.stored, "data", key), source) if key else None


@dataclass(frozen=True)
class Namespace:
    namespace: str
    specs: dict[str, Spec]
    records: dict[str, Record]
    deployments: dict[str, Tree]
    claims: dict[str, Tree]

    def record(self, name: str) -> Record:
        return self.records.get(name) or Record(self.namespace, name)

    def health(self, name: str) -> health.Health:
        if not (deployment := self.deployments.get(name)):
            return health.Health(health.UNHEALTHY, "It has no Deployment.")
        if at(deployment, "spec", "replicas") == 0:
            return health.Health(health.UNHEALTHY, "It is stopped.")
        if support.is_on(deployment):
            return health.Health(health.UNHEALTHY, "It is in support mode.")
        return health.of(deployment)

    def app(self, name: str) -> App | None:
        """The installed version."""
        if not (installed := self.record(name).installed):
            return None
        found = self.health(name)
        return replace(app_of(installed), name=name, healthy=found.state == health.HEALTHY, health_reason=found.reason)

    def apps(self, apart_from: str) -> dict[str, App]:
        return {name: app for name in self.records if name != apart_from and (app := self._neighbour(name))}

    def _neighbour(self, name: str) -> App | None:
        """One that is being changed has the needs of both its versions, and cannot be relied on itself."""
        try:
            app, target = self.app(name), self.record(name).target or self.record(name).applied
        except Invalid as error:
            return App(name, name, "", self.record(name).version, (), None, str(error))
        if target:
            app = app or app_of(target)
            needs = tuple(dict.fromkeys([*app.needs, *app_of(target).needs]))
            reason = f"Its change to {target.version} is not finished."
            return replace(app, needs=needs, healthy=False, health_reason=reason)
        if app and name in self.specs and self.specs[name].is_deleted:
            return replace(app, healthy=False, health_reason="It is being deleted.")
        return app

    def descriptors(self) -> dict[str, Descriptor]:
        return {name: found for name in self.records if (found := self.installed(name))}

    def installed(self, name: str) -> Descriptor | None:
        """None also if the record is damaged."""
        with suppress(Invalid):
            return self.record(name).installed
        return None


def app_of(described: Descriptor) -> App:
    name = described.simple_name
    return App(name, name, described.namespace, described.version, described.needs)
