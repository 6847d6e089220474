"""An object's `managedFields` name the version in which each owner wrote.

Once a CRD has lost that version, the API server refuses every server-side apply to the object, also in the new one.
"""

from project.common.trees import mappings_at
from project.kube.client import JSON_PATCH, KubeClient, Query
from releases_app.helm import live, patches
from releases_app.helm.api_lifecycle import Served
from releases_app.helm.live import Observed


def of(seen: Observed, served: Served) -> dict[int, str]:
    """The versions that are gone, by their place in the list."""
    if patches.is_built_in(seen.item.api_version):  # the server converts or drops such an entry itself
        return {}
    versions = (str(entry.get("apiVersion")) for entry in mappings_at(seen.live, "metadata", "managedFields"))
    return {place: version for place, version in enumerate(versions) if served.lacks((version, seen.item.kind))}


def move(client: KubeClient, seen: Observed, served: Served, query: Query) -> None:
    """To the version that the object was read in. Every owner keeps its fields."""
    patch = []
    for place, old in of(seen, served).items():
        path = f"/metadata/managedFields/{place}/apiVersion"
        patch += [
            {"op": "test", "path": path, "value": old},
            {"op": "replace", "path": path, "value": seen.item.api_version},
        ]
    if patch:
        client.send("PATCH", live.path_of(client, seen.item), patch, JSON_PATCH, query)
