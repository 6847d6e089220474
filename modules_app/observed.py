"""What the cluster holds of modules: their releases, and what a chart can learn about the cluster itself."""

from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from django.db.models import QuerySet

from modules_app.config import places
from project.clusters import access
from project.common.errors import NotFound
from project.common.trees import Tree, at
from releases_app.helm import records, store
from releases_app.helm.records import Header, Record
from releases_app.releases.models import Release

_OLD_ADDON_OPERATOR_VALUE = "_addonOperatorModuleChecksum"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


def is_a_modules(latest: Header) -> bool:
    """Whether Quarterdeck or addon-operator made this release for a module."""
    if latest.labels.get(records.MODULE_LABEL) == latest.name or records.ADDON_OPERATOR_LABEL in latest.labels:
        return True
    with suppress(records.Damaged, NotFound):
        return _OLD_ADDON_OPERATOR_VALUE in places.release_of(latest.name).read(latest.revision).values
    return False


def is_installed(history: list[Header]) -> bool:
    return bool(history) and history[-1].status != "uninstalled"


def mirrored(name: str) -> QuerySet[Release]:
    """The module's release as the mirror has it. Only for showing."""
    return Release.objects.filter(cluster=places.CLUSTER, namespace=places.namespace(), name=name)


def installed_modules() -> set[str]:
    latest = {header.name: header for header in store.headers_in(places.CLUSTER, places.namespace())}
    return {name for name, header in latest.items() if header.status != "uninstalled" and is_a_modules(header)}


@dataclass(frozen=True)
class Installed:
    latest: Record
    base: Record  # the one that Helm upgrades from

    @classmethod
    def read(cls, name: str, history: list[Header]) -> "Installed | None":
        if not is_installed(history):
            return None
        release, base = places.release_of(name), store.last_deployed(history)
        latest = release.read(history[-1].revision)
        return cls(latest, latest if base == history[-1] else release.read(base.revision))

    @property
    def values(self) -> Tree:
        return {key: value for key, value in self.base.values.items() if key != _OLD_ADDON_OPERATOR_VALUE}

    @property
    def lacking_labels(self) -> list[str]:
        """Of those that every object gets with the next revision."""
        return [
            f"{name}: {value}"
            for name, value in settings.MODULE_LABELS.items()
            if any(at(item.body, "metadata", "labels", name) != value for item in self.latest.objects)
        ]


def capabilities() -> Tree:
    client = access.client(places.CLUSTER)
    groups = client.get("/apis", accept=_DISCOVERY)
    kinds = [
        f"{group['metadata']['name']}/{version['version']}/{resource['resource']}"
        for group in groups.get("items", [])
        for version in group.get("versions", [])
        for resource in version.get("resources", [])
    ]
    return {"version": client.get("/version").get("gitVersion"), "kinds": sorted(kinds), "groups": groups.get("groups")}
