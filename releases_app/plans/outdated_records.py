"""Helm cannot work from a stored manifest that names a kind which the cluster has dropped."""

from collections.abc import Iterable

from project.clusters import access
from project.common.errors import Conflict
from project.kube import discovery
from project.operations.planning import Refusal, listed
from releases_app.helm import rehearsal
from releases_app.helm.manifests import Rendered
from releases_app.helm.store import ReleaseRef


class Outdated(Conflict):
    """For a change that has no plan to say so in, since its chart cannot be rendered either."""

    code = "outdated-record"
    title = "The release uses an API that is gone"

    def __init__(self, release: ReleaseRef, gone: list[Refusal], failure: Exception) -> None:
        apis = listed(f"{each.api_version} {each.kind}" for each in gone)
        super().__init__(
            f"The cluster does not serve {apis}, which the stored manifest uses. {advice(release)} The chart or its "
            f"values have to change as well. {failure}"
        )
        self.record_repairs = [address(release)]


def address(release: ReleaseRef) -> str:
    return f"{release.cluster}/{release}"


def advice(release: ReleaseRef) -> str:
    return f"Repair the record first: `quarterdeck ctl repair-record {address(release)}`."


def unserved(release: ReleaseRef, objects: Iterable[Rendered]) -> list[Refusal]:
    if not (kinds := {(item.api_version, item.kind): item for item in objects}):
        return []
    client, refusals = access.client(release.cluster), []
    for item in kinds.values():
        try:
            discovery.resolve(client, item.kind, item.api_version)
        except discovery.UnknownKind:
            lack = f"The cluster does not serve {item.api_version} {item.kind}, which the stored manifest uses."
            refusals.append(Refusal(**item.summary(), reason=rehearsal.HELM, message=f"{lack} Helm will fail on it."))
    return refusals
