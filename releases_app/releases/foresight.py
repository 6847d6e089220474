"""What a plan learns from the cluster beyond its diff: refusals, lost data and missing kinds."""

from collections.abc import Sequence
from contextlib import suppress

from project.clusters import access, confinement
from project.common.errors import Conflict, Forbidden
from project.common.masking import Masker
from project.common.trees import Tree, at, digest
from project.kube import discovery
from releases_app.helm import live, manifests, rehearsal
from releases_app.helm.manifests import Rendered
from releases_app.helm.plans import INPUTS, MEMO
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
    conflicts = sorted((each.item.identity, each.message) for each in findings if each.reason == rehearsal.CONFLICT)
    if force_conflicts:
        plan.setdefault(INPUTS, {})["the fields that others manage"] = digest(conflicts)
    note_losses(plan, release, before, after, hooks, masker)


def require_no_conflict(plan: Tree) -> None:
    """Helm would apply the other objects and then fail. Other refusals stop no run: a hook may remove their cause."""
    if conflicts := [each for each in plan.get("refusals", ()) if each["reason"] == rehearsal.CONFLICT]:
        details = " ".join(f"{_label(each)}: {each['message']}." for each in conflicts[:NAMED])
        raise FieldConflict(
            f"{details} Nothing was changed. Set the value that the cluster has, or force conflicts to take the field."
        )


def note_losses(
    plan: Tree,
    release: ReleaseRef,
    before: Sequence[Rendered],
    after: Sequence[Rendered],
    hooks: Sequence[Rendered],
    masker: Masker,
) -> None:
    """Adds what Helm would delete that holds data, or that is no longer this release's, as `risks` for the memo."""
    require_inside(release, [*before, *after, *hooks], masker)
    deleted = [item for item in manifests.only_in(before, after) if not item.is_kept]
    replaced = [hook for hook in hooks if holds_data(hook) and _is_deleted_first(hook)]
    present = [each for each in live.read(access.client(release.cluster), [*deleted, *replaced]) if not each.is_absent]
    if passing := next((each.problem for each in present if each.problem and each.problem.transient), None):
        raise passing
    risks = []
    if lost := [each.item.summary() for each in present if holds_data(each.item)]:
        risks.append(masker.text(f"This deletes {listed(lost)}, with all that is stored there."))
    if taken := [each.item.summary() for each in present if release.other_owner_of(each.live)]:
        risks.append(masker.text(f"This deletes {listed(taken)}, which another release has taken over."))
    plan["notes"] += risks
    plan.setdefault(INPUTS, {})["what it deletes"] = digest(risks)
    plan.setdefault(MEMO, {})["risks"] = risks


def require_inside(release: ReleaseRef, objects: Sequence[Rendered], masker: Masker) -> None:
    """The cluster would refuse a limited person these too, but only once Helm is half way through."""
    if not confinement.current():
        return
    client = access.client(release.cluster)

    def is_outside(item: Rendered) -> bool:
        with suppress(discovery.UnknownKind):
            if not discovery.resolve(client, item.kind, item.api_version).namespaced:
                return True
        return item.namespace != release.namespace

    if outside := {item.identity: item.summary() for item in objects if is_outside(item)}:
        raise Forbidden(
            masker.text(
                f"This release reaches outside the namespace {release.namespace}, with "
                f"{listed(list(outside.values()))}. Only someone without a limit can make this change."
            )
        )


def holds_data(item: Rendered) -> bool:
    return (
        item.kind in _HOLDS_DATA
        or at(item.body, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    )


def _is_deleted_first(hook: Rendered) -> bool:
    """Helm never deletes a CRD that is a hook."""
    policy = at(hook.body, "metadata", "annotations", "helm.sh/hook-delete-policy") or "before-hook-creation"
    return "before-hook-creation" in str(policy).lower() and hook.kind != "CustomResourceDefinition"


def listed(objects: Sequence[Tree]) -> str:
    more = f" and {len(objects) - NAMED} more" if len(objects) > NAMED else ""
    return ", ".join(f"{each['kind']} {each['name']}" for each in objects[:NAMED]) + more


def _label(entry: Tree) -> str:
    return f"{entry['kind']} {entry['namespace']}/{entry['name']}"
