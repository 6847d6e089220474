"""ClickHouseInstallation and template resources, as people write them."""

from collections.abc import Sequence

from project.clusters import access
from project.clusters.contact import ALL
from project.clusters.models import DEFAULT
from project.common.errors import Conflict, Invalid
from project.common.trees import Tree, at, mapping_at, replacing
from project.kube.client import JSON, MERGE_PATCH, KubeClient
from project.kube.errors import ApiError
from project.kube.status_fields import is_going
from releases_app.installations import crd
from releases_app.installations.desired.manifest.model import API_VERSION, LAST_APPLIED, TEMPLATE_KIND


def manifest_of(resource: Tree) -> Tree:
    """Without its status and the API server's own metadata."""
    annotations = {k: v for k, v in mapping_at(resource, "metadata", "annotations").items() if k != LAST_APPLIED}
    metadata = {field: at(resource, "metadata", field) for field in ("name", "namespace", "labels")}
    return {
        "apiVersion": API_VERSION,
        "kind": resource["kind"],
        "metadata": {field: value for field, value in {**metadata, "annotations": annotations}.items() if value},
        "spec": resource.get("spec") or {},
    }


def place_of(document: Tree) -> tuple[str, str]:
    return document["metadata"]["namespace"], document["metadata"]["name"]


def templates(client: KubeClient, namespaces: Sequence[str] | None = None) -> list[Tree]:
    namespaces = access.get(DEFAULT).watched_namespaces if namespaces is None else namespaces
    listed = (
        each for namespace in namespaces or [ALL] for each in client.items(crd.path(namespace, "", TEMPLATE_KIND))
    )
    return [manifest_of({**each, "kind": TEMPLATE_KIND}) for each in listed]


def find(client: KubeClient, manifest: Tree) -> Tree | None:
    return client.find(crd.path(*place_of(manifest), manifest["kind"]))


def rehearse(client: KubeClient, manifest: Tree, live: Tree | None) -> Tree:
    """The manifest as the cluster would keep it, since another operator's CRD may drop fields."""
    if live and manifest_of(live) == manifest_of(manifest):
        return manifest_of(live)
    if is_going(live):
        raise Conflict(f"{manifest['metadata']['name']} is being deleted.")
    namespace, name = place_of(manifest)
    path = crd.path(namespace, name if live else "", manifest["kind"])
    try:
        if live:
            return manifest_of(dry_run(client, "PATCH", path, _patch(manifest, live)))
        return manifest_of(dry_run(client, "POST", path, manifest))
    except ApiError as error:
        if error.transient:
            raise
        raise Invalid(f"The {manifest['kind']} {namespace}/{name} is refused. {error}") from error


def write(client: KubeClient, manifest: Tree) -> Tree:
    namespace, name = place_of(manifest)
    if not (live := find(client, manifest)):
        return client.create(crd.path(namespace, "", manifest["kind"]), manifest)
    if manifest_of(live) == manifest_of(manifest):
        return live
    return client.patch(crd.path(namespace, name, manifest["kind"]), _patch(manifest, live))


def _patch(manifest: Tree, live: Tree) -> Tree:
    """A merge patch has no version to conflict with the controller's writes of the status."""
    return replacing(manifest_of(live), manifest_of(manifest))


def dry_run(client: KubeClient, method: str, path: str, body: Tree) -> Tree:
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    return client.send(method, path, body, MERGE_PATCH if method == "PATCH" else JSON, query)
