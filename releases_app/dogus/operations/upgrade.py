"""Installing and upgrading a dogu. The installed version changes last."""

import base64
from collections.abc import Callable

from django.conf import settings

from project.common.errors import Conflict, Problem
from project.common.trees import Tree, at, digest, mappings_at, merge
from project.kube import writes
from project.kube.client import resource_path
from project.kube.status_fields import is_going
from project.operations import losses
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait, ask
from project.operations.planning import Entry
from project.operations.questions import Choice, Question, Type
from releases_app.dogus import accounts, image
from releases_app.dogus.desired import network, objects
from releases_app.dogus.desired.ecosystem import Ecosystem
from releases_app.dogus.desired.spec import GATE_STABLE_FOR, GATE_TIMEOUT
from releases_app.dogus.observed import configuration, live_objects, network_policies, records
from releases_app.dogus.observed.namespace import Record
from releases_app.dogus.operations import prepare
from releases_app.dogus.operations.attempt import FIRST_STEP, Attempt, attempted, register, step
from releases_app.dogus.plan import plans
from releases_app.guards import declarations, gate, sequence
from releases_app.guards.declarations import HOLD, POST, PRE, ROLLBACK
from releases_app.guards.scripts.upgrade_scripts import Script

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
    run, client, target = attempt.run, attempt.client, attempt.target
    if not run.memo.is_claimed:
        run.check()
        records.claim(client, attempt.record(), target)
    # Read after the claim is written: of two dogus that change at once, at least one then sees the other.
    seen = attempt.observe()
    if not run.memo.is_claimed:
        plan = plans.change(client, attempt.spec, seen, target, attempt.overrides)
        is_unasked = losses.question(run, plans.losses_of_change(attempt.spec, seen))
        if plans.failed_premises(plan) or is_unasked or not attempt.is_about(seen.specs.get(attempt.name)):
            records.note(client, seen.record(attempt.name), target=None)
            return Repeat("premises", "Something has changed since the premises were checked.")
        run.memo.is_claimed = True
        run.remember()
    return accounts.ensure(run, client, attempt.spec.resource, target, seen.descriptors())


def _run_pre_upgrade(attempt: Attempt) -> Outcome:
    run = attempt.run
    if answer := run.answer_to(NO_OLD_POD):
        return Done(f"Not run: {answer.by} approved going on without it.")

    def old_pod() -> Tree | Wait:
        if pod := _running_pod(attempt, is_new=False):
            return pod
        reason = "The old version has no running pod for the pre-upgrade script."
        if "healthy" not in attempt.overrides:
            return Wait(reason, LOOK_SECONDS, keep_lanes=True, give_up_after=_limits(attempt).timeout)
        question = Question(Type.SCRIPT_START, NO_OLD_POD, reason, Choice("Go on without the script"))
        return ask(question, 30, keep_lanes=True)

    if run.memo.is_resumed and not _scripts(attempt).has_started(PRE):
        return Skipped("The old pod is gone already.")
    assert run.memo.image
    return _run_script(attempt, PRE, base64.b64decode(run.memo.image.pre_upgrade), old_pod)


def _apply(attempt: Attempt) -> Outcome:
    run, client, spec, record = attempt.run, attempt.client, attempt.spec, attempt.record()
    if run.memo.goes_back:
        _put_back(attempt, record)
        return Done("The Service and the Deployment are as they were before the upgrade.")
    found, target = run.memo.image, attempt.target
    assert found
    platform = configuration.platform(client, spec.namespace, live_objects.find(client, spec, live_objects.DEPLOYMENT))
    claim = live_objects.find(client, spec, live_objects.CLAIM)
    *others, deployment = objects.desired(spec.resource, target, found.facts, claim, platform)
    deployment = objects.marked(deployment, target.version, _change(attempt))
    run.masker.learn_objects(found.manifests)
    for manifest in found.manifests:
        run.check()
        live_objects.apply_manifest(client, spec, manifest)
    policies = _open_network(attempt, platform, has_routes=bool(found.facts.web_routes or target.exposed_ports))
    before = record.progress.get("before") or (live_objects.snapshot(client, spec) if run.memo.installed else None)
    run.memo.has_applied = True
    run.remember()
    run.check()
    record = records.claim(client, record, target)
    records.note(client, record, applied=record.progress["target"], before=before)
    for wanted in [*others, deployment]:
        run.check()
        live_objects.put(client, spec, wanted)
    written = (*found.manifests, *policies.made, *others, deployment)
    listed = ", ".join(f"{each['kind']} {each['metadata']['name']}" for each in written)
    return Done(" ".join([f"{listed}.", *policies.notes]))


def _open_network(attempt: Attempt, platform: Ecosystem, *, has_routes: bool) -> network.Changes:
    """Before the pod starts, since it calls other dogus at once."""
    client, spec, target = attempt.client, attempt.spec, attempt.target
    now = network_policies.read(client, attempt.observe(), platform)
    policies = network.changes(spec.resource, target, now, has_routes=has_routes)
    for policy in policies.made:
        attempt.run.check()
        network_policies.write(client, policy)
    attempt.run.memo.spent_policies = policies.spent
    return policies


def _run_post_upgrade(attempt: Attempt) -> Outcome:
    def new_pod() -> Tree | Wait:
        """It need not be ready: its start may be waiting for this very script."""
        if pod := _running_pod(attempt, is_new=True):
            return pod
        if attempt.run.step.waited > _limits(attempt).timeout:
            _watch(attempt)  # fails with the pod's reason and log
        return Wait("Waiting for the new pod to run.", LOOK_SECONDS, keep_lanes=True)

    if attempt.spec.stopped and attempt.target.command(POST):
        raise Conflict("The dogu is stopped, so its post-upgrade script cannot run. Start it.")
    return _run_script(attempt, POST, None, new_pod)


def _watch(attempt: Attempt) -> Done | Wait:
    deployment = gate.workload(Entry("apps/v1", live_objects.DEPLOYMENT, attempt.namespace, attempt.name))
    return gate.watch(attempt.run, attempt.client, [deployment], _limits(attempt))


def _commit(attempt: Attempt) -> Outcome:
    run, target, record = attempt.run, attempt.target, attempt.record()
    run.check()
    for policy in run.memo.spent_policies or ():
        network_policies.delete(attempt.client, policy)
    if record.commits == run.memo.commits:
        records.commit(attempt.client, record, target, forced=attempt.spec.forces)
    note = f"{target.name} {target.version} is installed."
    if uid := run.memo.development_map:
        try:
            writes.delete_exactly(attempt.client, plans.development_map_path(attempt.spec), uid)
        except Problem as problem:
            warning = f"The development ConfigMap could not be deleted. {problem}"
            attempt.event("DevelopmentMapKept", warning, warning=True)
            return Done(f"{note} {warning}")
    return Done(note)


def _undo(attempt: Attempt) -> str | Wait:
    run, client = attempt.run, attempt.client
    if not run.memo.outcome:
        run.check()
        image.close(client, attempt.spec.resource)
        run.memo.outcome = _follow_policy(attempt)
        run.remember()
    if run.memo.outcome == HOLD:
        return f"It is held as it is. Retry, or set spec.version to {run.memo.installed} to go back."
    if run.memo.outcome != ROLLBACK or _is_deleted(attempt):
        return ""
    try:
        if isinstance(watched := _watch(attempt), Wait):
            return Wait(f"Rolling back to {run.memo.installed}. {watched.reason}", watched.seconds, keep_lanes=True)
    except gate.GateFailed as failure:
        return f"Rolled back to {run.memo.installed}, which is not well either. {failure}"
    return f"Rolled back to {run.memo.installed}."


def _follow_policy(attempt: Attempt) -> str:
    run, record = attempt.run, attempt.record()
    if not record.stored or not run.memo.descriptor or _is_deleted(attempt):
        return ""
    is_scripted = record.progress.get("scripted") or _scripts(attempt).has_started(PRE, POST)
    run.check()
    record = records.note(attempt.client, record, target=None, scripted=is_scripted or None)
    if not (run.memo.has_applied and run.memo.installed and record.is_applied):
        return ""
    if run.operation.cancelled_by or declarations.policy(attempt.spec.on_failure, after_script=is_scripted)[0] == HOLD:
        return HOLD
    _put_back(attempt, record)
    records.note(attempt.client, record, applied=None, before=None)
    return ROLLBACK


def _put_back(attempt: Attempt, record: Record) -> None:
    for each in record.progress.get("before") or ():
        attempt.run.check()
        replicas = {"replicas": int(not attempt.spec.stopped)} if each["kind"] == live_objects.DEPLOYMENT else {}
        live_objects.put(attempt.client, attempt.spec, merge(each, {"spec": replicas}))


def _run_script(attempt: Attempt, phase: str, content: bytes | None, find_pod: Callable[[], Tree | Wait]) -> Outcome:
    if not (path := attempt.target.command(phase)):
        return Skipped(f"There is no {phase} script.")
    scripts = _scripts(attempt)
    return scripts.run(attempt.run, Script(phase, content, path, scripts.versions, settings.SCRIPT_TIMEOUT), find_pod)


def _scripts(attempt: Attempt) -> sequence.Scripts:
    memo = attempt.run.memo
    return sequence.Scripts(attempt.journal, [memo.installed, attempt.target.version], f"commit {memo.commits}")


def _change(attempt: Attempt) -> str:
    return digest(attempt.run.memo.commits, attempt.target.raw)


def _running_pod(attempt: Attempt, *, is_new: bool) -> Tree | None:
    selector = {"labelSelector": f"{objects.NAME_LABEL}={attempt.name},{objects.VERSION_LABEL}"}
    for pod in attempt.client.items(resource_path("v1", "pods", attempt.namespace), selector):
        own = pod["spec"]["containers"][0]["name"]
        states = (each.get("state") for each in mappings_at(pod, "status", "containerStatuses") if each["name"] == own)
        matches = is_new == (at(pod, "metadata", "annotations", objects.CHANGE) == _change(attempt))
        if at(next(states, None), "running") and not is_going(pod) and matches:
            return pod
    return None


def _limits(attempt: Attempt) -> gate.Limits:
    spec = attempt.spec
    timeout = spec.seconds(GATE_TIMEOUT, settings.DOGU_GATE_TIMEOUT)
    return gate.Limits(timeout, spec.seconds(GATE_STABLE_FOR, settings.GATE_STABLE_FOR))


_STEPS = (
    step(FIRST_STEP, "Resolve the versions", prepare.resolve),
    step("premises", "Check the premises", prepare.check_premises, 300, is_before_the_change=True),
    step("image", "Read the image", _unless_deleted(prepare.read_image), 300),
    step(prepare.NOTIFICATION, "Have the notification read", prepare.await_reading, is_before_the_change=True),
    step("accounts", "Create service accounts", _unless_deleted(_create_accounts), accounts.STEP_TIMEOUT),
    *sequence.around(
        step("apply", "Apply the objects", _unless_deleted(_apply)),
        attempted,
        pre=_unless_deleted(_run_pre_upgrade),
        post=_unless_deleted(_run_post_upgrade),
        gate=_unless_deleted(_watch),
        gate_title="Wait until it is healthy",
        commit=_commit,
    ),
)
_OF_INSTALL = tuple(each for each in _STEPS if each.name not in (prepare.NOTIFICATION, PRE, POST))

INSTALL = register("install", _OF_INSTALL, ("Installation", "ErrInstallation"), _undo)
UPGRADE = register("upgrade", _STEPS, ("Upgrading", "ErrUpgrade"), _undo)
