"""The steps of an install or upgrade that leave the dogu as it is: resolve, premises, image and notification."""

import base64
import json
from dataclasses import asdict

from project.common.errors import Conflict, Problem
from project.kube.errors import ApiError, Unreachable
from project.operations import losses, plans
from project.operations.kinds import Done, Outcome, Skipped, Wait, ask
from project.operations.questions import Choice, Question, Type
from releases_app.dogus import applying, deciding, descriptor, image, planning, resources
from releases_app.dogus.attempt import Attempt
from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec
from releases_app.upgrades import checklist

# The controller wakes a blocked operation when another dogu changes, so this is only a fallback.
BLOCKED_SECONDS = 60
NOTIFICATION = "notification"

_FORWARD_ONLY = ("image", NOTIFICATION, "accounts", "pre-upgrade", "post-upgrade")


def target_of(attempt: Attempt) -> Descriptor:
    return descriptor.parse(attempt.run.memo["descriptor"], "The descriptor")


def resolve(attempt: Attempt) -> Outcome:
    run, seen = attempt.run, attempt.scene()
    if "edit" in run.request and "edition" not in run.memo:
        spec, target = _edit(attempt, seen)
    elif (current := seen.specs.get(attempt.name)) and attempt.is_about(current) and _is_due(attempt, current, seen):
        attempt.serve(spec := current)
        target = _resolved(attempt, spec, seen)
    else:
        return attempt.obsolete()
    record, found = seen.record(spec.name), target.descriptor
    if deciding.is_upgrade(spec, seen) != (run.operation.kind == "dogu.upgrade"):
        raise Conflict(f"{spec.name} was installed or removed after this was requested.")
    applying.require_free_names(attempt.client, spec)
    resources.set_finalizer(attempt.client, attempt.current() or spec, present=True)
    run.remember(
        descriptor=json.dumps(found.raw),
        development_map=target.development_map,
        installed=record.version if deciding.is_upgrade(spec, seen) else "",
        commits=record.commits,
        goes_back=deciding.goes_back(spec, record),
        is_resumed=deciding.is_resumed(spec, record),
        **dict.fromkeys(("image", "is_claimed", "has_applied", "blocked", "spent_policies")),
    )
    if deciding.is_unrecorded(spec, seen):
        return Done(f"{found.name} {found.version} runs already, and is taken over.", (*_FORWARD_ONLY, "apply", "gate"))
    if run.memo["goes_back"]:
        return Done(f"Back to the installed {found.version}.", _FORWARD_ONLY)
    origin = ", from the development ConfigMap" if target.development_map else ""
    start = f"From {record.version} to " if run.memo["installed"] else ""
    return Done(f"{start}{found.name} {found.version}{origin}.")


def check_premises(attempt: Attempt) -> Outcome:
    run, seen = attempt.run, attempt.scene()
    if not attempt.is_about(seen.specs.get(attempt.name)):
        return attempt.obsolete()
    run.record_plan(plan := planning.change(attempt.client, attempt.spec, seen, target_of(attempt), attempt.overrides))
    try:
        checklist.require_met(plan)
    except checklist.Blocked as blocked:
        if "no-downgrade" in (failed := planning.failed_premises(plan)):
            attempt.event("OperationThresholding", str(blocked), warning=True)
        if failed.intersection(planning.FINAL_PREMISES):
            raise
        if run.memo["blocked"] != str(blocked):
            run.remember(blocked=str(blocked))
            attempt.event("Requeue", str(blocked))
        return Wait(str(blocked), BLOCKED_SECONDS)
    run.remember(blocked=None)
    if question := losses.question(run, planning.losses_of_change(attempt.spec, seen)):
        return question
    overridden = [each["name"] for each in plan["premises"] if each["override_reason"]]
    return Done(f"{run.operation.requested_by} overrode {', '.join(overridden)}." if overridden else "None blocks it.")


def read_image(attempt: Attempt) -> Outcome:
    """All at once and early, so that an image that cannot be pulled, or lacks a script, changes nothing."""
    run, client, resource, target = attempt.run, attempt.client, attempt.spec.resource, target_of(attempt)
    if not run.memo["image"]:
        if isinstance(pod := image.opened(run, client, resource, target), Wait):
            return pod
        old = run.memo["installed"]
        script = image.read_file(client, pod, path) if old and (path := target.command("pre-upgrade")) else b""
        is_news = old and not run.memo["is_resumed"]
        run.remember(
            image={
                "facts": asdict(image.facts(target, client, resource)),
                "manifests": image.manifests(client, pod),
                "pre-upgrade": base64.b64encode(script).decode(),
            },
            notification=image.notification(client, pod, target, old, target.version) if is_news else "",
        )
    image.close(client, resource)
    return Done(
        f"Objects under /k8s/: {len(run.memo['image']['manifests'])}. {run.memo['image']['facts']['note']}".strip()
    )


def await_reading(attempt: Attempt) -> Outcome:
    run = attempt.run
    if not (text := run.memo[NOTIFICATION]):
        return Skipped("There is no notification.")
    if not (reader := run.memo.get("read_by", {}).get(text)):
        if not (answer := run.answer_to(NOTIFICATION)):
            run.log(text)
            attempt.event("Upgrading", reason := f"Approve the upgrade once you have read its notification:\n{text}")
            return ask(Question(Type.NOTIFICATION, NOTIFICATION, reason, Choice("I have read it: upgrade")))
        run.remember(read_by={text: (reader := answer.by)})
    return Done(f"Approved by {reader}.")


def _is_due(attempt: Attempt, spec: Spec, seen: Scene) -> bool:
    is_forced = spec.forces and attempt.run.request.get("asked", {}).get("force")
    return bool(is_forced) or deciding.next_action(spec, seen) in (deciding.INSTALL, deciding.UPGRADE)


def _edit(attempt: Attempt, seen: Scene) -> tuple[Spec, planning.Target]:
    run, current = attempt.run, seen.specs.get(attempt.name)
    spec = resources.edited(attempt.client, attempt.namespace, attempt.name, current, run.request["edit"])
    target = _resolved(attempt, spec, seen)
    is_written = bool(current) and spec == current
    if not (is_written and run.memo.get("is_editing")):  # or this step's own write would make the plan stale
        current_inputs = planning.inputs_of_change(attempt.client, spec, seen, target.descriptor)
        plans.require_fresh(run.request["planned_inputs"], current_inputs)
    run.remember(is_editing=True)
    if not is_written:
        run.check()
        spec = resources.write(attempt.client, spec)
    attempt.serve(spec)
    return spec, target


def _resolved(attempt: Attempt, spec: Spec, seen: Scene) -> planning.Target:
    try:
        return planning.resolve(attempt.client, spec, seen)
    except Problem as problem:
        if not isinstance(problem, ApiError | Unreachable):
            problem.transient = False  # a registry that is down is reported at once
        raise
