"""Who else writes a release: a module, or Flux."""

from contextlib import suppress
from dataclasses import dataclass, field

from django.conf import settings

from project.clusters import access
from project.common.trees import at
from project.kube import discovery
from project.kube.errors import ApiError
from releases_app.helm import records, store
from releases_app.helm.records import Damaged, Header
from releases_app.helm.store import ReleaseRef

_FLUX_VERSIONS = ("v2", "v2beta2", "v2beta1")


@dataclass(frozen=True)
class Owner:
    warning: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # its marks on the objects, which an upgrade of ours keeps

    @property
    def notes(self) -> list[str]:
        return [self.warning] if self.warning else []


def of(release: ReleaseRef, history: list[Header]) -> Owner:
    if not history or history[-1].status == "uninstalled":
        return Owner()
    if module := history[-1].labels.get(records.MODULE_LABEL):
        warning = f"The module {module} manages this release, and its next run will undo this change."
        return Owner(warning, _module_labels(release, history))
    if records.ADDON_OPERATOR_LABEL in history[-1].labels:
        return Owner(labels=_module_labels(release, history))
    with suppress(Damaged):
        if flux := release.read(store.last_deployed(history).revision).flux:
            return _flux(release.cluster, flux)
    return Owner()


def notes_on_stack(history: list[Header]) -> list[str]:
    """For a change that does not come from the stack."""
    stack = history[-1].stack if history and history[-1].status != "uninstalled" else ""
    return [f"This release belongs to the stack {stack}. Change the stack's file too, or it is out of sync."] * bool(
        stack
    )


def _module_labels(release: ReleaseRef, history: list[Header]) -> dict[str, str]:
    """With the values that the objects have, since the release may be that of an addon-operator with other settings."""
    try:
        objects = release.read(store.last_deployed(history).revision).objects
    except Damaged:
        return {}
    found = {
        name: {str(at(item.body, "metadata", "labels", name) or "") for item in objects}
        for name in settings.MODULE_LABELS
    }
    return {name: min(values) for name, values in found.items() if len(values) == 1 and all(values)}


def _flux(cluster: str, flux: str) -> Owner:
    namespace, _, name = flux.partition("/")
    labels = dict(zip(records.FLUX_LABELS, (namespace, name), strict=True))
    intro = f"Flux manages this release through the HelmRelease {flux}"
    # Flux may run in another cluster, so a HelmRelease that cannot be found proves nothing.
    if _is_suspended(cluster, namespace, name):
        return Owner(f"{intro}. That is suspended, so Flux will undo this change only when it is resumed.", labels)
    return Owner(f"{intro}, and will undo this change. Suspend that first, or make the change in Git.", labels)


def _is_suspended(cluster: str, namespace: str, name: str) -> bool:
    client = access.client(cluster)
    for version in _FLUX_VERSIONS:
        with suppress(discovery.UnknownKind, ApiError):
            resource = discovery.resolve(client, "HelmRelease", f"helm.toolkit.fluxcd.io/{version}")
            return at(client.find(resource.path(namespace, name)), "spec", "suspend") is True
    return False
