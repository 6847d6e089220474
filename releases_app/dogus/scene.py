"""All that the cluster holds of the dogus in one namespace. Every decision starts from a fresh one."""

from contextlib import suppress
from dataclasses import dataclass, replace

from project.common.errors import Invalid
from project.common.trees import Tree, at
from project.kube import health
from project.kube.client import KubeClient, resource_path
from releases_app.dogus import record, resources, support
from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.record import Record
from releases_app.dogus.spec import Spec
from releases_app.upgrades.premises import App

LABELLED = {"labelSelector": "dogu.name"}


@dataclass(frozen=True)
class Scene:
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


def app_of(descriptor: Descriptor) -> App:
    name = descriptor.simple_name
    return App(name, name, descriptor.namespace, descriptor.version, descriptor.needs)


def read(client: KubeClient, namespace: str) -> Scene:
    def by_name(api_version: str, kind: str, query: dict[str, str]) -> dict[str, Tree]:
        items = client.items(resource_path(api_version, f"{kind.lower()}s", namespace), query)
        return {item["metadata"]["name"]: {"apiVersion": api_version, "kind": kind, **item} for item in items}

    specs = by_name(resources.kind(client).api_version, "Dogu", {})
    stored = by_name("v1", "ConfigMap", record.SELECTOR)
    records = [Record(namespace, name.removeprefix(record.PREFIX), found) for name, found in stored.items()]
    # Operations read a record by its name. If its label hid it here, its dogu would be installed without end.
    unlisted = (record.read(client, namespace, name) for name in specs if record.PREFIX + name not in stored)
    records += (each for each in unlisted if each.stored)
    return Scene(
        namespace,
        {name: Spec(found) for name, found in specs.items()},
        {each.name: each for each in records},
        by_name("apps/v1", "Deployment", LABELLED),
        by_name("v1", "PersistentVolumeClaim", LABELLED),
    )
