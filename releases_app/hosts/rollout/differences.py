"""How a live object differs from the wanted one. The API server fills in its defaults in a dry run, so it is exact."""

import json
from dataclasses import dataclass, replace
from fractions import Fraction

from project.common import quantities
from project.common.errors import Invalid
from project.common.trees import Tree, at, digest, mapping_at, mappings_at, merge
from project.kube.client import JSON, MERGE_PATCH, KubeClient
from project.kube.errors import ApiError
from releases_app.hosts.objects import building, labels
from releases_app.hosts.rollout import scene
from releases_app.hosts.rollout.scene import CLAIM, CONFIG_MAP, POD, SECRET, SERVICE, STATEFUL_SET, Scene

CREATE, UPDATE, RECREATE = "create", "update", "recreate"
VERSION_LABEL = labels.key("object-version")
# Which labels and annotations came from the manifest, so that they go with it while those of others stay.
_OWN_KEYS = "quarterdeck.io/own-keys"
_FIXED_SPEC = "updates to statefulset spec for fields other than"
# Refusals that say nothing about the real pod, which comes later, from Kubernetes, and in place of the old one.
_BESIDE_THE_POINT = ("exceeded quota", 'serviceaccount "default" not found', "cannot create resource")


@dataclass(frozen=True)
class Difference:
    action: str  # empty for none
    body: Tree  # to be sent
    live: Tree | None
    result: Tree  # as it would be stored
    refusal: ApiError | None = None

    @property
    def changes_pod(self) -> bool:
        return bool(self.live) and at(self.live, "spec", "template") != at(self.result, "spec", "template")


def find(seen: Scene, wanted: Tree) -> Difference:
    live, kind = seen.find(wanted), wanted["kind"]
    body = _marked(wanted)
    if not live:
        return _tried(seen, Difference(CREATE, body, None, body))
    if kind == SECRET:  # made once
        return Difference("", body, live, live)
    if kind == SERVICE and _needs_another_address(wanted, live):
        return _tried(seen, Difference(RECREATE, body, live, body))
    update = Difference(UPDATE, overlaid := _overlaid(body, live), live, overlaid)
    if content(overlaid) != content(live):
        update = _tried(seen, update)
    if update.refusal and kind == STATEFUL_SET and _FIXED_SPEC in str(update.refusal):
        return _tried(seen, Difference(RECREATE, body, live, body))
    if kind == STATEFUL_SET and update.changes_pod:
        strategy = {"spec": {"updateStrategy": building.update_strategy()}}
        update = replace(update, body=merge(update.body, strategy), result=merge(update.result, strategy))
    if update.refusal and kind == CLAIM:  # if it was bound since it was read, the update seems to unbind it
        fresh = seen.client.find(scene.path(kind, seen.namespace, scene.name_of(live)))
        if fresh and fresh["spec"] != live["spec"]:
            seen.objects[kind][scene.name_of(live)] = fresh
            return find(seen, wanted)
    return replace(update, action="") if content(update.result) == content(live) else update


def pod_refusal(seen: Scene, stateful_set: Tree) -> ApiError | None:
    """A StatefulSet is accepted even if no pod can be made from it, and the old pod would be gone by then."""
    template = stateful_set["spec"]["template"]
    claims = [scene.name_of(each) for each in mappings_at(stateful_set, "spec", "volumeClaimTemplates")]
    volumes = [each for each in mappings_at(template, "spec", "volumes") if each.get("name") not in claims]
    volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    pod = merge(template, {"metadata": {"generateName": "dry-run-"}, "spec": {"volumes": volumes}})
    pod["metadata"].pop("name", None)
    try:
        dry_run(seen.client, "POST", scene.path(POD, seen.namespace), pod)
    except ApiError as error:
        if error.transient:
            raise
        return None if any(text in str(error) for text in _BESIDE_THE_POINT) else error
    return None


def dry_run(client: KubeClient, method: str, path: str, body: Tree) -> Tree:
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    response = client.open(
        method, path, body=body, query=query, content_type=MERGE_PATCH if method == "PATCH" else JSON
    )
    with client.translating_errors():
        result: Tree = json.loads(response.data)
    return result


def content(obj: Tree) -> Tree:
    """What counts as a change."""
    metadata = {field: dict(mapping_at(obj, "metadata", field)) for field in ("labels", "annotations")}
    metadata["labels"].pop(VERSION_LABEL, None)
    metadata["annotations"].pop(_OWN_KEYS, None)
    owners = [{"kind": each["kind"], "uid": each["uid"]} for each in mappings_at(obj, "metadata", "ownerReferences")]
    shown = {field: value for field, value in {**metadata, "ownerReferences": owners}.items() if value}
    return {"kind": obj["kind"], "metadata": shown, **{part: obj[part] for part in ("spec", "data") if obj.get(part)}}


def fingerprint(seen: Scene, objects: list[Tree]) -> str:
    """Changes if what is wanted does, or if someone edits a part of a live object that is wanted."""
    pairs = []
    for wanted in objects:
        if live := seen.get(wanted["kind"], scene.name_of(wanted)):
            own = {
                field: {key: at(live, "metadata", field, key) for key in mapping_at(wanted, "metadata", field)}
                for field in ("labels", "annotations")
            }
            spec = str(size_of(live)) if wanted["kind"] == CLAIM else live.get("spec")
            live = {**own, "owners": at(live, "metadata", "ownerReferences"), "spec": spec, "data": live.get("data")}
        pairs.append([None if wanted["kind"] == SECRET else wanted, live])
    return digest(pairs)


def size_of(claim: Tree) -> Fraction:
    if (size := quantities.parse(at(claim, "spec", "resources", "requests", "storage") or 0)) is None:
        raise Invalid(f"The size of the claim {scene.name_of(claim)} is no quantity, such as 10Gi.")
    return size


def _tried(seen: Scene, difference: Difference) -> Difference:
    body, kind = difference.body, difference.body["kind"]
    method, name = ("PUT", scene.name_of(body)) if difference.action == UPDATE else ("POST", "")
    if name:  # without a version, since a change of its status in the meantime is of no interest
        body = {**body, "metadata": {**body["metadata"], "resourceVersion": ""}} if _takes_no_version(kind) else body
    elif difference.action == RECREATE:  # its name is taken
        body = {**body, "metadata": {**body["metadata"], "name": "", "generateName": "dry-run-"}}
    try:
        result = dry_run(seen.client, method, scene.path(kind, seen.namespace, name), body)
    except ApiError as error:
        if error.http_status == 409 and name and (fresh := seen.client.find(scene.path(kind, seen.namespace, name))):
            seen.objects[kind][name] = fresh
        if error.transient:
            raise
        return replace(difference, refusal=error)
    return replace(difference, result=result)


def _takes_no_version(kind: str) -> bool:
    return kind in (STATEFUL_SET, SERVICE, CLAIM, CONFIG_MAP)


def _marked(wanted: Tree) -> Tree:
    marks: Tree = {"labels": {}, "annotations": {}}
    if wanted["kind"] in (STATEFUL_SET, SERVICE, CLAIM):
        marks["labels"][VERSION_LABEL] = digest(wanted)
    own = {field: sorted(_foreign_keys(mapping_at(wanted, "metadata", field))) for field in marks}
    if any(own.values()):
        marks["annotations"][_OWN_KEYS] = " ".join(f"{field}:{key}" for field, keys in own.items() for key in keys)
    return merge(wanted, {"metadata": marks})


def _foreign_keys(mapping: Tree) -> list[str]:
    return [key for key in mapping if not key.startswith(labels.key(""))]


def _overlaid(body: Tree, live: Tree) -> Tree:
    metadata = dict(live["metadata"])
    earlier = str(at(live, "metadata", "annotations", _OWN_KEYS) or "").split()
    for field in ("labels", "annotations"):
        theirs = mapping_at(live, "metadata", field)
        kept = {key: value for key, value in theirs.items() if key != _OWN_KEYS and f"{field}:{key}" not in earlier}
        metadata[field] = kept | mapping_at(body, "metadata", field)
    if owners := mappings_at(body, "metadata", "ownerReferences"):
        others = [each for each in mappings_at(live, "metadata", "ownerReferences") if not each.get("controller")]
        metadata["ownerReferences"] = [*owners, *others]
    if body["kind"] != CLAIM:
        return {**body, "metadata": metadata}
    # All else in a claim is fixed, and it never shrinks.
    grown = {"resources": {"requests": body["spec"]["resources"]["requests"]}} if size_of(body) > size_of(live) else {}
    return {**body, "metadata": metadata, "spec": merge(live["spec"], grown)}


def _needs_another_address(wanted: Tree, live: Tree) -> bool:
    asked, given = (at(each, "spec", "clusterIP") for each in (wanted, live))
    return bool(given and (asked != given if asked else given == "None"))
