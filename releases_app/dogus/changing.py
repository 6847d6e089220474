"""Installing and upgrading a dogu. The installed version changes last."""

import base64
from collections.abc import Callable

from django.conf import settings
from django.utils import timezone

from project.common.errors import Conflict, Problem
from project.common.trees import Tree, at, digest, mappings_at, merge
from project.kube.client import resource_path
from project.operations import losses
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait, ask
from project.operations.questions import Choice, Question, Type
from releases_app.dogus import (
    accounts,
    accounts_config,
    applying,
    image,
    network,
    network_policies,
    objects,
    planning,
    preparing,
)
from releases_app.dogus.applying import CHANGE
from releases_app.dogus.attempt import FIRST_STEP, Attempt, register, step
from releases_app.dogus.ecosystem import Ecosystem
from releases_app.dogus.preparing import target_of
from releases_app.dogus.record import pin
from releases_app.dogus.spec import GATE_STABLE_FOR, GATE_TIMEOUT, HOLD, ROLLBACK
from releases_app.helm.manifests import Rendered
from releases_app.upgrades import gate, scripts

# On the pod template. It tells the new pod from the old one even if both have the same version.
LOOK_SECONDS = 1
NO_OLD_POD = "no-old-pod"


def _unless_deleted(work: Callable[[Attempt], Outcome]) -> Callable[[Attempt], Outcome]:
    """A dogu may take hours to start, and its deletion should not wait for that."""

    def checked(attempt: Attempt) -> Outcome:
        if _is_deleted(attempt):
            raise Conflict("The Dogu resource was deleted meanwhile.")
        return work(attempt)

    return checked


def _is_deleted(attempt: Attempt) -> bool:
    return not (current := attempt.current()) or current.is_deleted or current.uid != attempt.spec.uid


def _create_accounts(attempt: Attempt) -> Outcome:
    run, client, target = attempt.run, attempt.client, target_of(attempt)
    if not run.memo["is_claimed"]:
        run.check()
        attempt.record().claim(client, target)
    # Read after the claim is written: of two dogus that change at once, at least one then sees the other.
    seen = attempt.scene()
    if not run.memo["is_claimed"]:
        plan = planning.change(client, attempt.spec, seen, target, attempt.overrides)
        is_unasked = losses.question(run, planning.losses_of_change(attempt.spec, seen))
        if planning.failed_premises(plan) or is_unasked or not attempt.is_about(seen.specs.get(attempt.name)):
            seen.record(attempt.name).note(client, target=None)
            return Repeat("premises", "Something has changed since the premises were checked.")
        run.remember(is_claimed=True)
    return accounts.ensure(run, client, attempt.spec.resource, target, seen.descriptors())


def _run_pre_upgrade(attempt: Attempt) -> Outcome:
    run = attempt.run
    if answer := run.answer_to(NO_OLD_POD):
        return Done(f"Not run: {answer.by} approved going on without it.")

    def old_pod() -> Tree | Wait:
        if pod := _running_pod(attempt, lambda pod: at(pod, "metadata", "annotations", CHANGE) != _change(attempt)):
            return pod
        reason = "The old version has no running pod for the pre-upgrade script."
        if "healthy" not in attempt.overrides:
            return Wait(reason, LOOK_SECONDS, keep_lanes=True, give_up_after=_limits(attempt).timeout)
        question = Question(Type.SCRIPT_START, NO_OLD_POD, reason, Choice("Go on without the script"))
        return ask(question, 30, keep_lanes=True)

    if run.memo["is_resumed"] and not _has_started(attempt, "pre-upgrade"):
        return Skipped("The old pod is gone already.")
    return _run_script(attempt, "pre-upgrade", base64.b64decode(run.memo["image"]["pre-upgrade"]), old_pod)


def _apply(attempt: Attempt) -> Outcome:
    run, client, spec, record = attempt.run, attempt.client, attempt.spec, attempt.record()
    if run.memo["goes_back"]:
        _put_back(attempt, record.progress.get("before", ()))
        return Done("The Service and the Deployment are as they were before the upgrade.")
    found, target = run.memo["image"], target_of(attempt)
    facts = objects.ImageFacts(**{**found["facts"], "ports": tuple(map(tuple, found["facts"]["ports"]))})
    platform = accounts_config.platform(client, spec.namespace, applying.find(client, spec, applying.DEPLOYMENT))
    claim = applying.find(client, spec, applying.CLAIM)
    *others, deployment = objects.desired(spec.resource, target, facts, claim, platform)
    deployment = merge(deployment, {"spec": {"template": {"metadata": {"annotations": {CHANGE: _change(attempt)}}}}})
    pin(deployment, target.version)
    run.masker.learn_objects(found["manifests"])
    for manifest in found["manifests"]:
        run.check()
        applying.apply_manifest(client, spec, manifest)
    policies = _open_network(attempt, platform, has_routes=bool(facts.web_routes or target.exposed_ports))
    before = record.progress.get("before") or (applying.snapshot(client, spec) if run.memo["installed"] else None)
    run.remember(has_applied=True)
    record = record.claim(client, target)
    record.note(client, applied=record.progress["target"], before=before)
    for wanted in [*others, deployment]:
        run.check()
        applying.put(client, spec, wanted)
    written = (*found["manifests"], *policies.made, *others, deployment)
    listed = ", ".join(f"{each['kind']} {each['metadata']['name']}" for each in written)
    return Done(" ".join([f"{listed}.", *policies.notes]))


def _open_network(attempt: Attempt, platform: Ecosystem, *, has_routes: bool) -> network.Changes:
    """Before the pod starts, since it calls other dogus at once."""
    client, spec, target = attempt.client, attempt.spec, target_of(attempt)
    now = network_policies.read(client, attempt.scene(), platform)
    policies = network.changes(spec.resource, target, now, has_routes=has_routes)
    for policy in policies.made:
        attempt.run.check()
        network_policies.write(client, policy)
    attempt.run.remember(spent_policies=policies.spent)  # a rollback would need them, so they last until the commit
    return policies


def _run_post_upgrade(attempt: Attempt) -> Outcome:
    def new_pod() -> Tree | Wait:
        """It need not be ready: its start may be waiting for this very script."""
        if pod := _running_pod(attempt, lambda pod: at(pod, "metadata", "annotations", CHANGE) == _change(attempt)):
            return pod
        since = attempt.run.step.waiting_since
        if since and (timezone.now() - since).total_seconds() >= _limits(attempt).timeout:
            _watch(attempt)  # fails with the pod's reason and log
        return Wait("Waiting for the new pod to run.", LOOK_SECONDS, keep_lanes=True)

    if attempt.spec.stopped and target_of(attempt).command("post-upgrade"):
        raise Conflict("The dogu is stopped, so its post-upgrade script cannot run. Start it.")
    return _run_script(attempt, "post-upgrade", None, new_pod)


def _watch(attempt: Attempt) -> Done | Wait:
    deployment = {"apiVersion": "apps/v1", "kind": applying.DEPLOYMENT, "metadata": {"name": attempt.name}}
    return gate.watch(attempt.run, attempt.client, [Rendered(deployment, attempt.namespace, "")], _limits(attempt))


def _commit(attempt: Attempt) -> Outcome:
    run, target, record = attempt.run, target_of(attempt), attempt.record()
    run.check()
    for policy in run.memo.get("spent_policies") or ():
        network_policies.delete(attempt.client, policy)
    if record.commits == run.memo["commits"]:
        record.commit(attempt.client, target, forced=attempt.spec.forces)
    note = f"{target.name} {target.version} is installed."
    if uid := run.memo["development_map"]:
        try:
            applying.delete(attempt.client, planning.development_map_path(attempt.spec), uid)
        except Problem as problem:
            warning = f"The development ConfigMap could not be deleted. {problem}"
            attempt.event("DevelopmentMapKept", warning, warning=True)
            return Done(f"{note} {warning}")
    return Done(note)


def _undo(attempt: Attempt) -> str | Wait:
    run, client = attempt.run, attempt.client
    if not run.memo.get("outcome"):
        image.close(client, attempt.spec.resource)
        run.remember(outcome=_follow_policy(attempt))
    if run.memo["outcome"] == HOLD:
        return f"It is held as it is. Retry, or set spec.version to {run.memo['installed']} to go back."
    if run.memo["outcome"] != ROLLBACK or _is_deleted(attempt):
        return ""
    try:
        if isinstance(watched := _watch(attempt), Wait):
            return Wait(f"Rolling back to {run.memo['installed']}. {watched.reason}", watched.seconds, keep_lanes=True)
    except gate.GateFailed as failure:
        return f"Rolled back to {run.memo['installed']}, which is not well either. {failure}"
    return f"Rolled back to {run.memo['installed']}."


def _follow_policy(attempt: Attempt) -> str:
    run, record = attempt.run, attempt.record()
    if not record.stored or "descriptor" not in run.memo or _is_deleted(attempt):
        return ""
    is_scripted = record.progress.get("scripted") or any(_has_started(attempt, phase) for phase in planning.SCRIPTS)
    run.check()
    record = record.note(attempt.client, target=None, scripted=is_scripted or None)
    if not (run.memo["has_applied"] and run.memo["installed"] and record.is_applied):
        return ""
    if run.operation.cancelled_by or (attempt.spec.on_failure or (HOLD if is_scripted else ROLLBACK)) == HOLD:
        return HOLD
    _put_back(attempt, record.progress.get("before", ()))
    record.note(attempt.client, applied=None, before=None)
    return ROLLBACK


def _put_back(attempt: Attempt, before: list[Tree]) -> None:
    for each in before:
        attempt.run.check()
        replicas = {"replicas": int(not attempt.spec.stopped)} if each["kind"] == applying.DEPLOYMENT else {}
        applying.put(attempt.client, attempt.spec, merge(each, {"spec": replicas}))


def _run_script(attempt: Attempt, phase: str, content: bytes | None, find_pod: Callable[[], Tree | Wait]) -> Outcome:
    target = target_of(attempt)
    if not (path := target.command(phase)):
        return Skipped(f"There is no {phase} script.")
    script = scripts.Script(
        phase, content, path, [attempt.run.memo["installed"], target.version], settings.SCRIPT_TIMEOUT
    )
    return scripts.run_once(
        attempt.run, attempt.journal, _script_key(attempt, phase), script, find_pod, _basis(attempt)
    )


def _script_key(attempt: Attempt, phase: str) -> str:
    return f"{phase} from {attempt.run.memo['installed']} to {target_of(attempt).version}"


def _basis(attempt: Attempt) -> str:
    return f"commit {attempt.run.memo['commits']}"


def _has_started(attempt: Attempt, phase: str) -> bool:
    return scripts.has_started(attempt.journal, _script_key(attempt, phase), _basis(attempt))


def _change(attempt: Attempt) -> str:
    return digest(attempt.run.memo["commits"], target_of(attempt).raw)


def _running_pod(attempt: Attempt, matches: Callable[[Tree], bool]) -> Tree | None:
    selector = {"labelSelector": f"{objects.NAME_LABEL}={attempt.name},{objects.VERSION_LABEL}"}
    for pod in attempt.client.items(resource_path("v1", "pods", attempt.namespace), selector):
        own = pod["spec"]["containers"][0]["name"]
        states = (each.get("state") for each in mappings_at(pod, "status", "containerStatuses") if each["name"] == own)
        if at(next(states, None), "running") and not at(pod, "metadata", "deletionTimestamp") and matches(pod):
            return pod
    return None


def _limits(attempt: Attempt) -> gate.Limits:
    spec = attempt.spec
    timeout = spec.seconds(GATE_TIMEOUT, settings.DOGU_GATE_TIMEOUT)
    return gate.Limits(timeout, spec.seconds(GATE_STABLE_FOR, settings.GATE_STABLE_FOR))


_STEPS = (
    step(FIRST_STEP, "Resolve the versions", preparing.resolve),
    step("premises", "Check the premises", preparing.check_premises, 300, is_before_the_change=True),
    step("image", "Read the image", _unless_deleted(preparing.read_image), 300),
    step(preparing.NOTIFICATION, "Have the notification read", preparing.await_reading, is_before_the_change=True),
    step("accounts", "Create service accounts", _unless_deleted(_create_accounts), accounts.STEP_TIMEOUT),
    step("pre-upgrade", "Run the pre-upgrade script", _unless_deleted(_run_pre_upgrade), scripts.STEP_TIMEOUT),
    step("apply", "Apply the objects", _unless_deleted(_apply)),
    step("post-upgrade", "Run the post-upgrade script", _unless_deleted(_run_post_upgrade), scripts.STEP_TIMEOUT),
    step("gate", "Wait until it is healthy", _unless_deleted(_watch)),
    step("commit", "Record the installed version", _commit),
)
_OF_INSTALL = tuple(each for each in _STEPS if each.name not in (preparing.NOTIFICATION, *planning.SCRIPTS))

INSTALL = register("install", _OF_INSTALL, ("Installation", "ErrInstallation"), _undo)
UPGRADE = register("upgrade", _STEPS, ("Upgrading", "ErrUpgrade"), _undo)
