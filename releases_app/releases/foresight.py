"""What a plan learns from the cluster beyond its diff: refusals, lost data and missing kinds."""

from collections.abc import Sequence

from project.clusters import access
from project.common.errors import Conflict
from project.common.masking import Masker
from project.common.trees import Tree, at
from releases_app.helm import rehearsal
from releases_app.helm.manifests import Rendered
from releases_app.helm.store import ReleaseRef

NAMED = 5
_HOLDS_DATA = ("PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition")


class FieldConflict(Conflict):
    code = "field-conflict"
    title = "Someone else manages a field"


def rehearse(
    plan: Tree,
    release: ReleaseRef,
    before: Sequence[Rendered],
    after: Sequence[Rendered],
    hooks: Sequence[Rendered],
    masker: Masker,
    *,
    server_side: bool,
    force_conflicts: bool,
    new_namespace: str = "",
) -> None:
    """Adds to the plan what a strict dry run refuses, and what it could not check."""
    client = access.client(release.cluster)
    findings = rehearsal.Rehearsal(client, before, after, hooks, server_side, new_namespace).findings()
    plan["refusals"], unchecked = [], []
    for finding in (each.shown(masker) for each in findings):
        if finding["reason"] == rehearsal.UNKNOWN:
            unchecked.append(finding)
        elif finding["reason"] == rehearsal.CONFLICT and force_conflicts:
            plan["notes"].append(f"Helm takes over fields of {_label(finding)}. {finding['message']}")
        else:
            plan["refusals"].append(finding)
    if unchecked:
        plan["notes"].append(f"The cluster cannot check {listed(unchecked)} beforehand: {unchecked[0]['message']}")
    if lost := data_at_risk(plan, before):
        plan["notes"].append(f"This deletes {listed(lost)}, with all that is stored there.")


def require_no_conflict(plan: Tree) -> None:
    """Helm would apply the other objects and then fail. Other refusals stop no run: a hook may remove their cause."""
    if conflicts := [each for each in plan.get("refusals", ()) if each["reason"] == rehearsal.CONFLICT]:
        details = " ".join(f"{_label(each)}: {each['message']}." for each in conflicts[:NAMED])
        raise FieldConflict(
            f"{details} Nothing was changed. Set the value that the cluster has, or force conflicts to take the field."
        )


def data_at_risk(plan: Tree, before: Sequence[Rendered]) -> list[Tree]:
    policy = ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    take_volumes = {(item.kind, item.name) for item in before if at(item.body, *policy) == "Delete"}
    deleted = (change for change in plan["changes"] if change["action"] == "delete")
    return [each for each in deleted if each["kind"] in _HOLDS_DATA or (each["kind"], each["name"]) in take_volumes]


def listed(objects: Sequence[Tree]) -> str:
    more = f" and {len(objects) - NAMED} more" if len(objects) > NAMED else ""
    return ", ".join(f"{each['kind']} {each['name']}" for each in objects[:NAMED]) + more


def _label(entry: Tree) -> str:
    return f"{entry['kind']} {entry['namespace']}/{entry['name']}"
