"""Puts one object back as its manifest has it, and gives its fields back to Helm.

It is written by a server-side apply under Helm's own field manager. Any other writer would own what it changed, and
Helm 4 refuses to change a field that someone else owns.
"""

from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube.client import APPLY_PATCH, JSON, MERGE_PATCH, KubeClient
from project.kube.errors import ApiError
from releases_app.helm import comparison, live
from releases_app.helm.drift import Finding
from releases_app.helm.field_sets import HELM
from releases_app.helm.store import ReleaseRef


def rehearse(client: KubeClient, finding: Finding, release: ReleaseRef) -> Tree:
    """What `restore` would make of the object."""
    return _write(client, finding, release, {"dryRun": "All"})[0]


def restore(client: KubeClient, finding: Finding, release: ReleaseRef) -> None:
    """Answers 409 if the object has changed since the finding. Repeating it finishes an interrupted call."""
    written, was_applied = _write(client, finding, release, {})
    path = live.path_of(client, finding.item)
    if not was_applied:
        try:  # what stood in the way of an apply may be gone now
            written = _apply(client, path, _body(finding, written, release), {})
        except ApiError as error:
            if not _is_unfit(error):
                raise
            return  # Helm cannot apply this manifest either, so it patches, and a patch knows no conflicts
    managers = mappings_at(written, "metadata", "managedFields")
    if (settled := _owned_by_helm(managers)) != managers:
        metadata = {"resourceVersion": written["metadata"]["resourceVersion"], "managedFields": settled}
        _send(client, "PATCH", path, {"metadata": metadata}, MERGE_PATCH, {})


def _write(client: KubeClient, finding: Finding, release: ReleaseRef, query: dict[str, str]) -> tuple[Tree, bool]:
    path, body = live.path_of(client, finding.item), _body(finding, finding.live, release)
    if "dryRun" in query:  # it can overwrite nothing, and should not fail over a status that was updated meanwhile
        body["metadata"].pop("resourceVersion", None)
    try:
        return _apply(client, path, body, query), True
    except ApiError as error:
        if not _is_unfit(error):
            raise
    # An apply keeps what others added, which can clash with the manifest: a renumbered port, a `valueFrom` in place of
    # a `value`. It also refuses unknown fields and repeated items. A merge patch replaces whole lists.
    if not finding.live:
        return _send(client, "POST", path.rpartition("/")[0], body, JSON, query), False
    if at(body, "spec", "strategy", "type") == "Recreate":
        body["spec"]["strategy"]["rollingUpdate"] = None
    return _send(client, "PATCH", path, body, MERGE_PATCH, query), False


def _is_unfit(error: ApiError) -> bool:
    """The server answers 500 to an apply that does not fit the kind's schema, as it does when a webhook is down."""
    return error.http_status in (400, 422) or "failed to create typed" in str(error)


def _body(finding: Finding, present: Tree | None, release: ReleaseRef) -> Tree:
    body, written = comparison.claimed(finding.item.body), mapping_at(finding.item.body, "metadata")
    marks = release.annotations
    body["metadata"] = {
        **{field: written[field] for field in ("finalizers", "ownerReferences") if written.get(field)},
        **({"resourceVersion": present["metadata"]["resourceVersion"]} if present else {}),
        "name": finding.item.name,
        "labels": {**mapping_at(body, "metadata", "labels"), "app.kubernetes.io/managed-by": "Helm"},
        "annotations": {**mapping_at(body, "metadata", "annotations"), **marks},
    }
    if finding.is_autoscaled:
        del body["spec"]["replicas"]
        # An apply resets a field that its manager owned and now leaves out.
        if "f:replicas" in mapping_at(_applied_by_helm(mappings_at(present, "metadata", "managedFields")), "f:spec"):
            body["spec"]["replicas"] = at(present, "spec", "replicas")
    return body


def _apply(client: KubeClient, path: str, body: Tree, query: dict[str, str]) -> Tree:
    return _send(client, "PATCH", path, body, APPLY_PATCH, {**query, "force": "true"})


def _send(client: KubeClient, method: str, path: str, body: Tree, content_type: str, query: dict[str, str]) -> Tree:
    return client.send(method, path, body, content_type, {**query, "fieldManager": HELM})


def _applied_by_helm(managers: list[Tree]) -> Tree:
    applied = (each for each in managers if (each.get("manager"), each.get("operation")) == (HELM, "Apply"))
    return mapping_at(next(applied, None), "fieldsV1")


def _owned_by_helm(managers: list[Tree]) -> list[Tree]:
    """An apply takes over only the fields that it changes. One that was edited and edited back stays shared."""
    helms, settled = _applied_by_helm(managers), []
    for each in managers:
        if each.get("operation") == "Apply" or each.get("subresource") == "status":
            settled.append(each)
        elif each.get("manager") != HELM and (fields := _without(mapping_at(each, "fieldsV1"), helms)):
            settled.append({**each, "fieldsV1": fields})
    return settled if helms else managers


def _without(fields: Tree, taken: Tree) -> Tree:
    left = {key: _without(below, taken[key]) if key in taken else below for key, below in fields.items()}
    return {key: below for key, below in left.items() if below or key not in taken}
