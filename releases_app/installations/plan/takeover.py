"""What a person has to know before stopping the Altinity operator."""

from collections.abc import Iterator, Sequence

from project.clusters import access
from project.clusters.contact import ALL
from project.clusters.models import DEFAULT
from project.kube.client import resource_path
from project.kube.errors import ApiError
from project.operations.planning import listed
from releases_app.installations.desired.manifest.model import API_VERSION
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import name_of

ADOPTION = "These hosts were made by another operator. Stop it first, or the two will undo each other's work."

_LEFT_BEHIND = {
    ("clickhouse-keeper.altinity.com/v1", "ClickHouseKeeperInstallation"): (
        "Once the other operator is stopped, their pods keep running, but nothing applies a change to them, "
        "repairs their objects or finishes their deletion."
    ),
    (API_VERSION, "ClickHouseOperatorConfiguration"): (
        "What they set, such as the defaults for users, no longer applies. Put what you need into a template."
    ),
}


def notes(seen: Live) -> Iterator[str]:
    yield ADOPTION
    namespaces = access.get(DEFAULT).watched_namespaces or [ALL]
    for (api_version, kind), consequence in _LEFT_BEHIND.items():
        intro = f"Quarterdeck does not manage {kind} resources"
        try:
            if found := _found(seen, api_version, kind, namespaces):
                yield f"{intro}: {found}. {consequence}"
        except ApiError as error:
            if error.transient:
                raise
            if error.http_status != 404:
                yield f"{intro}, and could not look for any. {consequence} {error}"


def _found(seen: Live, api_version: str, kind: str, namespaces: Sequence[str]) -> str:
    """Those of other namespaces are only counted, since whoever reads the plan may be limited to this one."""
    paths = (resource_path(api_version, f"{kind.lower()}s", namespace) for namespace in namespaces)
    found = [each for path in paths for each in seen.client.items(path)]
    here = sorted(name_of(each) for each in found if each["metadata"]["namespace"] == seen.namespace)
    parts = [f"{listed(here)} in {seen.namespace}"] * bool(here)
    parts += [f"{len(found) - len(here)} in other namespaces"] * (len(found) > len(here))
    return ", and ".join(parts)
