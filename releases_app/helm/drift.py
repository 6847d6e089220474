"""Objects of a release that were deleted or edited behind Helm's back."""

import json
from collections.abc import Iterator, Sequence

from project.common.masking import Masker
from project.common.trees import Tree, mapping_at
from project.kube import discovery
from project.kube.client import APPLY_PATCH, MERGE_PATCH, KubeClient
from project.kube.errors import ApiError
from releases_app.helm import comparison, manifests
from releases_app.helm.manifests import Rendered

_DRY_RUN = {"dryRun": "All", "fieldManager": "quarterdeck-drift"}


def missing(client: KubeClient, objects: Sequence[Rendered]) -> list[Rendered]:
    expected = [item for item in objects if not _may_vanish(item)]
    return [item for item, _, live in _read(client, expected) if live is None]


def find(client: KubeClient, objects: Sequence[Rendered], masker: Masker, *, confirm: bool = True) -> list[Tree]:
    """One entry for each object that has drifted. `confirm` has the server check each suspect in a dry run."""
    observed = list(_read(client, objects))
    masker.learn_objects(body for item, _, live in observed for body in (item.body, live) if body)
    autoscaled = {_scale_target(item) for item in objects if item.kind == "HorizontalPodAutoscaler"}
    entries = []
    for item, path, live in observed:
        wanted = comparison.claimed(item.body)
        if live is None:
            if not _may_vanish(item):
                entries.append(_entry(item, "missing", [], manifests.diff(None, masker.object(item.body)), masker))
            continue
        if (item.kind, item.namespace, item.name) in autoscaled and isinstance(wanted.get("spec"), dict):
            wanted["spec"].pop("replicas", None)
        seen = comparison.view(wanted, live, lenient=False)
        if not any(comparison.differences(wanted, seen)):
            continue
        if confirm and (repaired := _dry_run(client, path, item, wanted)):
            wanted = comparison.view(wanted, repaired, lenient=False)
        else:
            seen = comparison.view(wanted, live, lenient=True)
        if paths := list(comparison.differences(wanted, seen)):
            diff = manifests.diff(*(masker.object(comparison.shown(side)) for side in (seen, wanted)))
            entries.append(_entry(item, "edited", paths, diff, masker))
    return entries


def _read(client: KubeClient, objects: Sequence[Rendered]) -> Iterator[tuple[Rendered, str, Tree | None]]:
    # Of an object that is rendered twice, the later is in force.
    for item in {item.identity: item for item in objects}.values():
        if not item.name or "helm.sh/hook" in mapping_at(item.body, "metadata", "annotations"):
            continue
        try:
            path = discovery.resolve(client, item.kind, item.api_version).path(item.namespace, item.name)
        except discovery.UnknownKind:
            yield item, "", None
        else:
            yield item, path, client.find(path)


def _dry_run(client: KubeClient, path: str, item: Rendered, wanted: Tree) -> Tree | None:
    """What the object would be with the manifest applied again, or None if the server will not say."""
    body = {**wanted, "metadata": {**wanted["metadata"], "name": item.name}}
    # An apply refuses unknown fields and repeated items, both of which Helm 3 lets through.
    for content_type, query in ((APPLY_PATCH, {**_DRY_RUN, "force": "true"}), (MERGE_PATCH, _DRY_RUN)):
        try:
            response = client.open("PATCH", path, query=query, body=body, content_type=content_type)
        except ApiError as error:
            if error.http_status == 403:
                break
        else:
            with client.translating_errors():
                return dict(json.loads(response.data))
    return None


def _may_vanish(item: Rendered) -> bool:
    """Whether the cluster removes it once it has finished. Nothing is left to tell that from a deletion."""
    spec = mapping_at(item.body, "spec")
    if (item.api_version, item.kind) == ("batch/v1", "Job"):
        return spec.get("ttlSecondsAfterFinished") is not None
    return (item.api_version, item.kind) == ("v1", "Pod") and spec.get("restartPolicy") in ("Never", "OnFailure")


def _scale_target(autoscaler: Rendered) -> tuple[str, str, str]:
    target = mapping_at(autoscaler.body, "spec", "scaleTargetRef")
    return str(target.get("kind")), autoscaler.namespace, str(target.get("name"))


def _entry(item: Rendered, state: str, paths: list[str], diff: str, masker: Masker) -> Tree:
    masked_paths = [masker.text(path) for path in paths]
    return {**item.summary(), "name": masker.text(item.name), "state": state, "paths": masked_paths, "diff": diff}
