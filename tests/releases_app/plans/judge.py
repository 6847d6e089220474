"""Holds a plan against two snapshots. It knows what happened, and nothing of how a plan is made."""

import re
from collections import Counter
from typing import NamedTuple

from project.common.trees import at
from tests.releases_app.plans import diffs
from tests.releases_app.plans.snapshots import CLAIM, CRD, Key, fields_of, served_by

REASONS = {"conflict", "invalid", "forbidden", "ownership", "helm"}
_CLAIM_OF_SET = re.compile(r"data-.+-\d+")


class Difference(NamedTuple):
    kind: str
    detail: str


def outcome(plan, before, after):
    """For a change that succeeded."""
    yield from listing(plan["changes"], before, after)
    happened = actions(before, after)
    for change in plan["changes"]:
        if happened.get(key := Key.of(change)) == change["action"] and not _is_unforeseeable(key, plan, before, after):
            yield from _entry(key, change, before, after)
    yield from _losses(plan["losses"], before, after)


def listing(changes, before, after):
    """Whether these entries name the objects and actions that really changed."""
    listed, happened = {Key.of(each): each["action"] for each in changes}, actions(before, after)
    for key, count in Counter(map(Key.of, changes)).items():
        if count > 1:
            yield Difference("listed twice", str(key))
    for key in sorted(listed.keys() | happened.keys()):
        said, real = listed.get(key), happened.get(key)
        if said != real and not _is_open(key, said, real, before, after):
            fields = "".join(f"\n{each}" for each in _changed_fields(key, before, after)) if real == "update" else ""
            kind = "unlisted change" if not said else "change that did not happen" if not real else "wrong action"
            yield Difference(kind, f"{key}: expected {said or 'nothing'}, real {real or 'nothing'}{fields}")


def untouched(before, after, kind):
    """For a change that was refused, or waits. Hooks count here too."""
    for key in sorted(before.objects.keys() | after.objects.keys()):
        if action := _action(key, before, after):
            yield Difference(kind, f"{key}: expected nothing, real {action}")
    was, now = ([(each.number, each.status) for each in side.revisions] for side in (before, after))
    if was != now:
        yield Difference(kind, f"revisions: expected {was}, real {now}")


def approval(plan, *, named, waited):
    if waited and (named or not plan["losses"]):
        yield Difference("needless wait", "the request named its plan" if named else "the plan has no losses")
    if plan["losses"] and not (named or waited):
        yield Difference("loss without approval", ", ".join(str(Key.of(each)) for each in plan["losses"]))


def refusals(plan):
    for refusal in plan["refusals"]:
        if not (refusal.get("id") and refusal.get("message") and refusal.get("reason") in REASONS):
            yield Difference("malformed refusal", str(refusal))


def actions(before, after):
    """What a true plan lists."""
    found = {}
    for key in before.objects.keys() | after.objects.keys():
        action = _action(key, before, after)
        if at(after.objects.get(key) or before.objects[key], "metadata", "annotations", "helm.sh/hook"):
            continue
        if _is_claim_of_set(key):
            action = {"create": None, "replace": "delete"}.get(action, action)
        if not action and key in before.manifest and key not in after.manifest:
            action = "keep"
        if action:
            found[key] = action
    return found


def _is_claim_of_set(key):
    return key.kind == CLAIM and _CLAIM_OF_SET.fullmatch(key.name)


def _action(key, before, after):
    old, new = before.objects.get(key), after.objects.get(key)
    if not (old and new):
        return "delete" if old else "create"
    if old["metadata"]["uid"] != new["metadata"]["uid"]:
        return "replace"
    return "update" if _changed_fields(key, before, after) else None


def _changed_fields(key, before, after):
    old, new = diffs.shown(before.objects[key]), diffs.shown(after.objects[key])
    definitions = before.definition_of(old), after.definition_of(new)
    for obj in (old, new):
        if _is_claim_of_set(key):  # its controller's bookkeeping
            obj["metadata"].pop("ownerReferences", None)
        if all(definitions):  # what a new schema hides or shows is the CRD's change
            common = fields_of(definitions[0]) & fields_of(definitions[1])
            obj |= {"apiVersion": "", "spec": {name: obj["spec"][name] for name in common & set(obj.get("spec", ()))}}
    return [f"{path}: was {was!r}, is {now!r}" for path, was, now in diffs.unequal(old, new)]


def _is_open(key, said, real, before, after):
    """Where the contract allows two answers."""
    old, new = before.objects.get(key), after.objects.get(key)
    if real == "delete" and before.definition_of(old) and not after.definition_of(old):
        return said is None  # it went with its CRD; if the release rendered it, Helm deleted it too
    if said == "update" and not real and old and new and before.definition_of(old):
        return key in after.manifest and diffs.shown(old) != diffs.shown(new)  # by Helm, the schema or both
    if before.status == "failed" and {said, real} == {"keep", None}:
        # After a failure, it is a matter of view which revision's objects the release holds.
        return bool(new) and key not in after.manifest and any(key in each.manifest for each in before.revisions)
    return False


def _is_unforeseeable(key, plan, before, after):
    """Helm's patch mangles ports that share a number, and no dry run can start from a restored Service."""
    sides = (at(side.manifest.get(key), "spec", "ports") or () for side in (before, after))
    has_twins = any(len(ports) > len({each["port"] for each in ports}) for ports in sides)
    return has_twins and any(f"Service {key.name}" in unknown for unknown in plan.get("unknowns", ()))


def _entry(key, change, before, after):
    old, new = before.objects.get(key), after.objects.get(key)
    templates = [at(each, "spec", "template") for each in (old, new)]
    if change["restarts"] != (restarts := change["action"] == "update" and templates[0] != templates[1]):
        yield Difference("wrong restart", f"{key}: expected {change['restarts']}, real {restarts}")
    try:
        errors = []
        if change["action"] == "update":
            errors = diffs.update_errors(change["diff"], old, new)
        elif change["action"] == "create":
            errors = _create_errors(key, diffs.created(change["diff"]), after)
        if errors:
            yield Difference(f"wrong {change['action']} diff", "\n".join([str(key), *errors, change["diff"]]))
    except diffs.BadDiff as error:
        yield Difference("diff does not apply", f"{key}: {error}\n{change['diff']}")


def _create_errors(key, promised, after):
    real, promised = after.objects[key], diffs.as_stored(promised)
    rendered = after.manifest.get(key) or {"kind": key.kind, "metadata": {"name": key.name}}
    errors = [f"left out of the diff: {each}" for each in diffs.lacking(diffs.as_stored(rendered), promised)]
    if definition := after.definition_of(real):  # a client-side create drops unknown fields
        promised["spec"] = {name: value for name, value in promised["spec"].items() if name in fields_of(definition)}
    return [*errors, *diffs.lacking(promised, diffs.as_stored(real))]


def _losses(losses, before, after):
    listed, lost = set(map(Key.of, losses)), dict(_lost(before, after))
    for key in sorted(lost.keys() - listed):
        yield Difference("unlisted loss", f"{key}: {lost[key]}")
    for key in sorted(listed - lost.keys()):
        if key.kind == CLAIM and not at(before.objects.get(key), "metadata", "annotations", "helm.sh/hook"):
            yield Difference("loss that did not happen", str(key))


def _lost(before, after):
    for key, obj in before.objects.items():
        if key.kind in (CLAIM, CRD, "Namespace") and (action := _action(key, before, after)) in ("delete", "replace"):
            yield key, action
        old, new = before.definition_of(obj), after.definition_of(obj)
        if not (old and new and key in after.objects):
            continue
        wanted = at(after.manifest[key], "spec") if key in after.manifest else obj.get("spec", {})
        if fields := set(obj.get("spec", {})) & set(wanted) - fields_of(new):
            yield Key.of_object(new), f"{key} loses {sorted(fields)}"
        written = {each["apiVersion"].partition("/")[2] for each in obj["metadata"].get("managedFields", [])}
        if versions := written & set(served_by(old)) - set(served_by(new)):
            yield Key.of_object(new), f"{key} loses its version {sorted(versions)}"
