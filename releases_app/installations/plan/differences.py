"""How a live object differs from the one that is desired."""

from dataclasses import dataclass
from fractions import Fraction

from project.common import quantities
from project.common.errors import Invalid
from project.common.trees import Tree, at, digest, mapping_at, mappings_at, merge
from project.kube.errors import ApiError
from releases_app.installations.desired.objects import labels
from releases_app.installations.observed.objects import CLAIM, SECRET, SERVICE, STATEFUL_SET, Observed, name_of

CREATE, UPDATE, RECREATE = "create", "update", "recreate"
VERSION_LABEL = labels.key("object-version")
# Which labels and annotations came from the manifest, so that they go with it while those of others stay.
_OWN_KEYS = "quarterdeck.io/own-keys"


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


def content(obj: Tree) -> Tree:
    """What counts as a change."""
    metadata = {field: dict(mapping_at(obj, "metadata", field)) for field in ("labels", "annotations")}
    metadata["labels"].pop(VERSION_LABEL, None)
    metadata["annotations"].pop(_OWN_KEYS, None)
    owners = [{"kind": each["kind"], "uid": each["uid"]} for each in mappings_at(obj, "metadata", "ownerReferences")]
    shown = {field: value for field, value in {**metadata, "ownerReferences": owners}.items() if value}
    return {"kind": obj["kind"], "metadata": shown, **{part: obj[part] for part in ("spec", "data") if obj.get(part)}}


def fingerprint(seen: Observed, objects: list[Tree]) -> str:
    """Changes if what is wanted does, or if someone edits a part of a live object that is wanted."""
    pairs = []
    for desired in objects:
        if live := seen.get(desired["kind"], name_of(desired)):
            own = {
                field: {key: at(live, "metadata", field, key) for key in mapping_at(desired, "metadata", field)}
                for field in ("labels", "annotations")
            }
            spec = str(size_of(live)) if desired["kind"] == CLAIM else live.get("spec")
            live = {**own, "owners": at(live, "metadata", "ownerReferences"), "spec": spec, "data": live.get("data")}
        pairs.append([None if desired["kind"] == SECRET else desired, live])
    return digest(pairs)


def size_of(claim: Tree) -> Fraction:
    if (size := quantities.parse(at(claim, "spec", "resources", "requests", "storage") or 0)) is None:
        raise Invalid(f"The size of the claim {name_of(claim)} is no quantity, such as 10Gi.")
    return size


def marked(desired: Tree) -> Tree:
    marks: Tree = {"labels": {}, "annotations": {}}
    if desired["kind"] in (STATEFUL_SET, SERVICE, CLAIM):
        marks["labels"][VERSION_LABEL] = digest(desired)
    own = {field: sorted(_foreign_keys(mapping_at(desired, "metadata", field))) for field in marks}
    if any(own.values()):
        marks["annotations"][_OWN_KEYS] = " ".join(f"{field}:{key}" for field, keys in own.items() for key in keys)
    return {**desired, "metadata": merge(desired["metadata"], marks)}


def _foreign_keys(mapping: Tree) -> list[str]:
    return [key for key in mapping if not key.startswith(labels.key(""))]


def overlaid(body: Tree, live: Tree) -> Tree:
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


def needs_another_address(desired: Tree, live: Tree) -> bool:
    asked, given = (at(each, "spec", "clusterIP") for each in (desired, live))
    return bool(given and (asked != given if asked else given == "None"))
