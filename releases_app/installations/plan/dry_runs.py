"""Finds differences by dry runs. The API server fills in its defaults there, so they are exact."""

from dataclasses import replace

from project.common.trees import Tree, digest, mappings_at, merge
from project.kube.errors import ApiError
from releases_app.installations import resources
from releases_app.installations.desired.manifest.model import Host
from releases_app.installations.desired.objects import building
from releases_app.installations.observed.live import Live, path_of
from releases_app.installations.observed.objects import CLAIM, CONFIG_MAP, POD, SECRET, SERVICE, STATEFUL_SET, name_of
from releases_app.installations.plan import differences, verdicts
from releases_app.installations.plan.differences import CREATE, RECREATE, UPDATE, Difference, content
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.verdicts import Verdict

_FIXED_SPEC = "updates to statefulset spec for fields other than"
# Refusals that say nothing about the real pod, which comes later, from Kubernetes, and in place of the old one.
_BESIDE_THE_POINT = ("exceeded quota", 'serviceaccount "default" not found', "cannot create resource")


def judge(goal: Goal, seen: Live, host: Host) -> Verdict:
    objects, name = goal.of(host, seen), host.stateful_set
    if verdicts.is_settled(goal, seen, host, objects):
        return Verdict(host, objects)
    if not seen.get(STATEFUL_SET, name) and seen.find(objects.stateful_set):  # it had lost its labels
        objects = goal.of(host, seen)
    found = [find(seen, each) for each in (objects.config_map, *objects.claims)]
    of_pod = find(seen, objects.stateful_set)
    reasons = verdicts.restart_reasons(seen, name, objects, of_pod) if seen.pod(name) else []
    if of_pod.changes_pod and (renewed := goal.of(host, seen, renews_pod=True)) != objects:
        objects, of_pod = renewed, find(seen, renewed.stateful_set)
    of_service = [] if verdicts.has_service(seen, name, objects) else [find(seen, objects.service)]
    return verdicts.decide(goal, seen, host, objects, [*found, of_pod, *of_service], reasons)


def find(seen: Live, desired: Tree) -> Difference:
    live, kind, body = seen.find(desired), desired["kind"], differences.marked(desired)
    if not live:
        return _tried(seen, Difference(CREATE, body, None, body))
    if kind == SECRET:  # made once
        return Difference("", body, live, live)
    if kind == SERVICE and differences.needs_another_address(desired, live):
        return _tried(seen, Difference(RECREATE, body, live, body))
    update = Difference(UPDATE, overlaid := differences.overlaid(body, live), live, overlaid)
    if content(overlaid) != content(live):
        update = _tried(seen, update)
    if update.refusal and kind == STATEFUL_SET and _FIXED_SPEC in str(update.refusal):
        return _tried(seen, Difference(RECREATE, body, live, body))
    if kind == STATEFUL_SET and update.changes_pod:
        update = replace(update, body=_with_partition(update.body), result=_with_partition(update.result))
    # If a claim was bound since it was read, the update seems to unbind it.
    if update.refusal and kind == CLAIM and (seen.reread(kind, name_of(live)) or live)["spec"] != live["spec"]:
        return find(seen, desired)
    return replace(update, action="") if content(update.result) == content(live) else update


def pod_refusal(seen: Live, stateful_set: Tree) -> ApiError | None:
    """A StatefulSet is accepted even if no pod can be made from it, and the old pod would be gone by then."""
    template = stateful_set["spec"]["template"]
    claims = [name_of(each) for each in mappings_at(stateful_set, "spec", "volumeClaimTemplates")]
    volumes = [each for each in mappings_at(template, "spec", "volumes") if each.get("name") not in claims]
    volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    metadata = {key: value for key, value in template["metadata"].items() if key != "name"}
    metadata["generateName"] = "dry-run-"
    pod = {"kind": POD, "metadata": metadata, "spec": template["spec"] | {"volumes": volumes}}
    refusal = _tried(seen, Difference(CREATE, pod, None, pod)).refusal
    return None if any(text in str(refusal) for text in _BESIDE_THE_POINT) else refusal


def _tried(seen: Live, difference: Difference) -> Difference:
    """The body of an update names the live object's version, so an earlier answer is about that very object."""
    body, kind = difference.body, difference.body["kind"]
    if result := seen.rehearsed.get(key := digest(difference.action, body)):
        return replace(difference, result=result)
    method, name = ("PUT", name_of(body)) if difference.action == UPDATE else ("POST", "")
    if name and kind in (STATEFUL_SET, SERVICE, CLAIM, CONFIG_MAP):  # a change of its status is of no interest
        body = {**body, "metadata": {**body["metadata"], "resourceVersion": ""}}
    elif difference.action == RECREATE:  # its name is taken
        body = {**body, "metadata": {**body["metadata"], "name": "", "generateName": "dry-run-"}}
    try:
        seen.rehearsed[key] = resources.dry_run(seen.client, method, path_of(kind, seen.namespace, name), body)
    except ApiError as error:
        if error.http_status == 409 and name:
            seen.reread(kind, name)
        if error.transient:
            raise
        return replace(difference, refusal=error)
    return replace(difference, result=seen.rehearsed[key])


def _with_partition(stateful_set: Tree) -> Tree:
    spec = stateful_set["spec"]
    return {
        **stateful_set,
        "spec": {**spec, "updateStrategy": merge(spec["updateStrategy"], building.update_strategy())},
    }
