"""The steps of an install or upgrade that leave the dogu as it is: resolve, premises, image and notification."""

import base64
import json
from functools import partial

from project.common.errors import Conflict, Problem
from project.common.trees import Tree
from project.kube.errors import ApiError, Unreachable
from project.operations import losses
from project.operations.kinds import Done, Outcome, Skipped, Wait, ask
from project.operations.questions import Choice, Question, Type
from releases_app.dogus import image
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import live_objects, resources
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.operations.attempt import Attempt
from releases_app.dogus.operations.requests import ImageContent
from releases_app.dogus.plan import actions, plans
from releases_app.guards import checklist
from releases_app.guards.declarations import GATE, POST, PRE

# The controller wakes a blocked operation when another dogu changes, so this is only a fallback.
BLOCKED_SECONDS = 60
NOTIFICATION = "notification"

_FORWARD_ONLY = ("image", NOTIFICATION, "accounts", PRE, POST)


def resolve(attempt: Attempt) -> Outcome:
    run, seen = attempt.run, attempt.observe()
    if run.request.edit is not None and not run.memo.edition:
        spec, target = _edit(attempt, seen, run.request.edit)
    elif (current := seen.specs.get(attempt.name)) and attempt.is_about(current) and _is_due(attempt, current, seen):
        attempt.serve(spec := current)
        target = _resolved(attempt, spec, seen)
    else:
        return attempt.obsolete()
    record, found = seen.record(spec.name), target.descriptor
    if actions.is_upgrade(spec, seen) != (run.operation.kind == "dogu.upgrade"):
        raise Conflict(f"{spec.name} was installed or removed after this was requested.")
    live_objects.require_free_names(attempt.client, spec)
    resources.set_finalizer(attempt.client, attempt.current() or spec, present=True)
    memo = run.memo
    memo.descriptor, memo.development_map = json.dumps(found.raw), target.development_map
    memo.installed, memo.commits = record.version if actions.is_upgrade(spec, seen) else "", record.commits
    memo.goes_back, memo.is_resumed = actions.goes_back(spec, record), actions.is_resumed(spec, record)
    memo.image = memo.is_claimed = memo.has_applied = memo.blocked = memo.spent_policies = None
    if actions.is_unrecorded(spec, seen):
        return Done(f"{found.name} {found.version} runs already, and is taken over.", (*_FORWARD_ONLY, "apply", GATE))
    if run.memo.goes_back:
        return Done(f"Back to the installed {found.version}.", _FORWARD_ONLY)
    origin = ", from the development ConfigMap" if target.development_map else ""
    start = f"From {record.version} to " if run.memo.installed else ""
    return Done(f"{start}{found.name} {found.version}{origin}.")


def check_premises(attempt: Attempt) -> Outcome:
    run, seen = attempt.run, attempt.observe()
    if not attempt.is_about(seen.specs.get(attempt.name)):
        return attempt.obsolete()
    run.record_plan(plan := plans.change(attempt.client, attempt.spec, seen, attempt.target, attempt.overrides))
    try:
        checklist.require_met(plan.checklist)
    except checklist.Blocked as blocked:
        if "no-downgrade" in (failed := plans.failed_premises(plan)):
            attempt.event("OperationThresholding", str(blocked), warning=True)
        if failed.intersection(plans.FINAL_PREMISES):
            raise
        if run.memo.blocked != str(blocked):
            run.memo.blocked = str(blocked)
            attempt.event("Requeue", str(blocked))
        return Wait(str(blocked), BLOCKED_SECONDS)
    run.memo.blocked = None
    if question := losses.question(run, plan.losses):
        return question
    overridden = [each.name for each in plan.checklist.premises if each.override_reason]
    return Done(f"{run.operation.requested_by} overrode {', '.join(overridden)}." if overridden else "None blocks it.")


def read_image(attempt: Attempt) -> Outcome:
    """All at once and early, so that an image that cannot be pulled, or lacks a script, changes nothing."""
    run, client, resource, target = attempt.run, attempt.client, attempt.spec.resource, attempt.target
    if not (content := run.memo.image):
        if isinstance(pod := image.opened(run, client, resource, target), Wait):
            return pod
        old = run.memo.installed
        script = image.read_file(client, pod, path) if old and (path := target.command(PRE)) else b""
        facts, manifests = image.facts(target, client, resource), image.manifests(client, pod)
        content = ImageContent(facts=facts, manifests=manifests, pre_upgrade=base64.b64encode(script).decode())
        is_news = old and not run.memo.is_resumed
        run.memo.notification = image.notification(client, pod, target, old, target.version) if is_news else ""
        run.memo.image = content
        run.remember()
    run.check()
    image.close(client, resource)
    return Done(f"Objects under /k8s/: {len(content.manifests)}. {content.facts.note}".strip())


def await_reading(attempt: Attempt) -> Outcome:
    run = attempt.run
    if not (text := run.memo.notification):
        return Skipped("There is no notification.")
    if not (reader := run.memo.read_by.get(text)):
        if not (answer := run.answer_to(NOTIFICATION)):
            run.log(text)
            attempt.event("Upgrading", reason := f"Approve the upgrade once you have read its notification:\n{text}")
            return ask(Question(Type.NOTIFICATION, NOTIFICATION, reason, Choice("I have read it: upgrade")))
        run.memo.read_by = {text: (reader := answer.by)}
    return Done(f"Approved by {reader}.")


def _is_due(attempt: Attempt, spec: Spec, seen: Namespace) -> bool:
    is_forced = spec.forces and attempt.run.request.asked.force
    return is_forced or actions.next_action(spec, seen) in (actions.INSTALL, actions.UPGRADE)


def _edit(attempt: Attempt, seen: Namespace, edit: Tree) -> tuple[Spec, plans.Resolved]:
    current = seen.specs.get(attempt.name)
    spec = resources.edited(attempt.client, attempt.namespace, attempt.name, current, edit)
    target = _resolved(attempt, spec, seen)
    inputs = partial(plans.inputs_of_change, attempt.client, spec, seen, target.descriptor)
    return attempt.save(current, spec, inputs), target


def _resolved(attempt: Attempt, spec: Spec, seen: Namespace) -> plans.Resolved:
    try:
        return plans.resolve(attempt.client, spec, seen)
    except Problem as problem:
        if not isinstance(problem, ApiError | Unreachable):
            problem.transient = False  # a registry that is down is reported at once
        raise
