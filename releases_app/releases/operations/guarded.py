"""The work of each guarded step for a Helm release. It goes by the memo's `guard` and `revision`."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Annotated

from django.conf import settings
from pydantic import BeforeValidator

from project.clusters import access
from project.common.errors import Conflict, Problem, Unavailable
from project.common.trees import Tree
from project.kube.client import resource_path
from project.live import feed
from project.operations.kinds import Done, Outcome, Skipped, Wait, ask
from project.operations.models import Operation, State
from project.operations.planning import Entry
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from project.operations.stored import Request
from project.storage.transactions import writing
from releases_app.guards import declarations, gate, sequence, stranded
from releases_app.guards.declarations import POST, PRE
from releases_app.guards.models import GuardSettings
from releases_app.guards.scripts import script_pods, upgrade_scripts
from releases_app.guards.scripts.journal import Journal
from releases_app.helm import records
from releases_app.helm.commands import Flags
from releases_app.helm.failures import HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, locks
from releases_app.plans.memo import HelmMemo, HelmRun
from releases_app.releases.observed import neighbours, secrecy
from releases_app.releases.plan.guard import GuardPlan
from releases_app.releases.plan.remedies import intend_rollback

LONGEST_CAUSE = 2000


class GuardMemo(HelmMemo, gate.GateMemo):
    guard: Annotated[GuardPlan | None, BeforeValidator(lambda stored: stored or None)] = None  # `{}` is none too
    undo_to: int | None = None  # the revision to go back to
    undone_as: int | None = None  # the one that going back has made


GuardRun = Run[Request, GuardMemo]


def guard_of(run: GuardRun) -> GuardPlan:
    """For the steps after the one that made it."""
    assert run.memo.guard
    return run.memo.guard


def gate_label(run: GuardRun) -> str:
    """For the new revision. Until it is committed, the version before it counts as installed."""
    guard = run.memo.guard
    return records.AT_GATE if guard and (guard.scripts or guard.workloads) else _passed(guard)


def pre_upgrade(run: GuardRun, release: ReleaseRef) -> Outcome:
    run.at_hand = None  # the script may change what the plan saw
    try:
        return _giving_way(run, _script(run, release, PRE))
    except Problem as problem:
        if not problem.transient:
            problem.args = (f"{problem} Nothing was applied: version {guard_of(run).running_version} keeps running.",)
        raise


def post_upgrade(run: GuardRun, release: ReleaseRef) -> Outcome:
    _require_newest(run, release)
    with by_policy(run, release):
        outcome = _script(run, release, POST)
    return _giving_way(run, outcome)


def health_gate(run: GuardRun, release: ReleaseRef) -> Outcome:
    _require_newest(run, release)
    guard = guard_of(run)
    workloads = [gate.workload(each) for each in guard.workloads]
    if guard.frees_pods:
        _free_stranded_pods(run, release, workloads)
    with by_policy(run, release):
        limits = gate.Limits(guard.timeout, guard.stable_for)
        outcome = gate.watch(run, access.client(release.cluster), workloads, limits)
    return _giving_way(run, outcome)


def commit(run: GuardRun, release: ReleaseRef) -> Outcome:
    # A rollback gets its gate's label only after Helm, so what Helm left will not do for a gated revision.
    ungated = gate_label(run) != records.AT_GATE and applier.as_helm_left(run, run.memo.revision)
    for header in ungated or release.only(run.memo.revision):
        if header.is_at_gate and locks.is_own(run, header):
            run.check()
            release.set_gate(header.revision, _passed(run.memo.guard))
    return Done(f"Version {guard_of(run).versions[1]} is installed.")


@contextmanager
def by_policy(run: GuardRun, release: ReleaseRef) -> Iterator[None]:
    """A lasting failure in here is undone by `clean_up`, or held. An outage of the cluster is neither."""
    if run.memo.undo_to:
        run.memo.undo_to = None
        run.remember()
    try:
        yield
    except Problem as problem:
        history = [] if problem.transient else release.history()
        if not history or not locks.is_own(run, history[-1]):  # so there is nothing to undo
            raise
        guard = guard_of(run)
        action, because = guard.policy(after_script=_scripts(release, guard).has_started(*guard.scripts))
        if action == declarations.ROLLBACK:
            run.memo.undo_to = guard.good_revision
            run.remember()
            verdict = f"The release goes back to revision {guard.good_revision}, because {because}."
        else:
            other = "or roll back" if guard.good_revision else "upgrade with a fix, or uninstall"
            verdict = f"The release is held as it is, because {because}. Retry once it is mended, {other}."
        if history[-1].status == "deployed":
            run.check()
            release.set_gate(history[-1].revision, records.FAILED_GATE, run.masker.text(str(problem))[:LONGEST_CAUSE])
        problem.args = (f"{problem} {verdict}",)
        raise


def subject(release: ReleaseRef) -> tuple[str, Tree]:
    """What the Events of an upgrade are about: the release's newest record."""
    return release.cluster, release.reference(release.existing_history()[-1])


def inherit_undo(run: GuardRun, release: ReleaseRef, writer: str, target: int) -> None:
    """Prepares `clean_up` to end the rollback of a lost operation."""
    history = release.history()
    failed = [header.revision for header in history if header.writer == writer]
    if not failed or all(header.revision != target for header in history):
        return
    good = release.read(target)
    workloads = [Entry(**item.summary()) for item in neighbours.rolling(good.objects)]
    later = (release.read(header.revision) for header in history if header.revision > failed[-1])
    # A rollback has no stamp, and one that failed has lost its description. Anything else is someone else's.
    replays = [each for each in later if (each.chart_metadata, each.values) == (good.chart_metadata, good.values)]
    run.memo.undo_to, run.memo.heir_of, run.memo.guard = target, writer, GuardPlan(workloads=workloads, timeout=0)
    run.memo.rollback_revisions = [each.header.revision for each in replays]
    run.remember()


def clean_up(run: GuardRun, release: ReleaseRef, force_conflicts: bool) -> Outcome:
    unlocked = locks.release_own(run, release)
    if not (target := run.memo.undo_to):
        return Done(unlocked)
    if run.memo.undone_as:
        return _back_in_service(run, release, target)
    if not (made := rollback_made(run, release, target, history := release.history())):
        if not history or not locks.is_own(run, history[-1]):
            return Done("Nothing is rolled back, since the newest revision is not this operation's.")
        try:
            applier.undo(run, intend_rollback(release, history, target, Flags(force_conflicts=force_conflicts)))
        except HelmFailed:
            locks.release_own(run, release)
            raise
        if not (made := rollback_made(run, release, target, release.history())):
            raise Unavailable("Helm reported success, but the rollback is not recorded as deployed.")
    run.memo.undone_as = made.revision
    run.remember()
    return _back_in_service(run, release, target)


def rollback_made(run: HelmRun, release: ReleaseRef, target: int, history: list[Header]) -> Header | None:
    """The revision that an earlier attempt of this operation completed."""
    noted = (header for header in history if header.revision in run.memo.rollback_revisions)
    deployed = (header for header in noted if header.status in records.GOOD)
    return next((header for header in deployed if release.read(header.revision).replayed_revision == target), None)


def forget(release: ReleaseRef) -> None:
    """The guard's settings go with their release."""
    if neighbours.settings_of(release):
        with writing():
            GuardSettings.objects.filter(**asdict(release)).delete()
            feed.publish("releases", release.key)


def _back_in_service(run: GuardRun, release: ReleaseRef, target: int) -> Outcome:
    note = f"Rolled back to revision {target}, as revision {run.memo.undone_as}."
    if not (history := release.history()) or history[-1].revision != run.memo.undone_as or _urgent(run):
        return Done(note)
    guard, rolling = guard_of(run), neighbours.rolling(release.read(history[-1].revision).objects)
    workloads = [item for item in rolling if Entry(**item.summary()) in guard.workloads]
    secrecy.teach(run.masker, release, history)
    _free_stranded_pods(run, release, workloads)
    try:
        limits = gate.Limits(max(guard.timeout, settings.GATE_TIMEOUT), 0)
        outcome = gate.watch(run, access.client(release.cluster), workloads, limits)
    except gate.GateFailed as failure:
        raise gate.GateFailed(f"{note} {failure}") from None
    return replace(outcome, reason=f"{note} {outcome.reason}") if isinstance(outcome, Wait) else Done(note)


def _free_stranded_pods(run: GuardRun, release: ReleaseRef, workloads: list[Rendered]) -> None:
    client = access.client(release.cluster)
    for pod in (each["metadata"] for each in stranded.pods_among(client, workloads)):
        run.check()
        path = resource_path("v1", "pods", pod["namespace"], pod["name"])
        client.delete(path, {"preconditions": {"uid": pod["uid"]}})
        run.log(f"Deleted the pod {pod['name']} of the failed revision, which its StatefulSet would never replace.")


def _passed(guard: GuardPlan | None) -> str:
    return records.NO_GATE if guard and guard.skips_gate else records.PASSED_GATE


def _require_newest(run: GuardRun, release: ReleaseRef) -> None:
    if not (history := release.history()) or not locks.is_own(run, history[-1]) or history[-1].status != "deployed":
        raise Conflict(f"Someone else changed {release} before revision {run.memo.revision} had passed its gate.")
    secrecy.teach(run.masker, release, history)


def _giving_way(run: GuardRun, outcome: Outcome) -> Outcome:
    """Someone who wants out must not have to wait for a deadline."""
    if isinstance(outcome, Wait) and (other := _urgent(run)):
        raise Conflict(f"Stopped waiting, to make way for operation {other.id}. {outcome.reason}")
    return outcome


def _urgent(run: GuardRun) -> Operation | None:
    """Also for a release that this one needs, which may be why it does not come up."""
    queued = Operation.objects.brief().filter(state=State.QUEUED, target__in=list(run.operation.lanes))
    return queued.filter(kind__in=("release.rollback", "release.uninstall"), reason="").first()  # not a frozen one


def _script(run: GuardRun, release: ReleaseRef, phase: str) -> Outcome:
    guard = guard_of(run)
    if not (spec := guard.scripts.get(phase)):
        return Skipped("There is no such script.")
    client = access.client(release.cluster)
    secrecy.teach(run.masker, release, release.existing_history())
    is_ailing = phase == PRE and not guard.was_healthy
    may_lack_a_pod = is_ailing or script_pods.is_scaled_to_zero(client, spec.workload)
    if may_lack_a_pod and _scripts(release, guard).is_due(phase):
        if not (answer := run.answer_to(phase)):
            why = "The installed version is not healthy" if is_ailing else "Its workload is scaled to zero"
            text = f"{why}, so the {phase} script may find no pod. It has not been started."
            skip = Choice("Skip the script", f"Go on without the {phase} script?")
            return ask(Question(Type.SCRIPT_START, phase, text, Choice("Try the script"), skip), keep_lanes=True)
        if answer.skips:
            return Skipped(f"{answer.by} chose to go on without it.")

    def find_pod() -> Tree | Wait:
        if isinstance(pod := script_pods.find(client, spec.workload, spec.container, only_new=phase == POST), str):
            if run.step.waited > guard.timeout:
                raise Problem(f"No pod could run the {phase} script within {guard.timeout:g} s. {pod}")
            return Wait(f"Waiting for a running pod. {pod}", 1, keep_lanes=True)
        return pod

    content = None if spec.content is None else base64.b64decode(spec.content)
    script = upgrade_scripts.Script(phase, content, spec.path, guard.versions, spec.timeout, spec.container)
    return _scripts(release, guard).run(run, script, find_pod)


def _scripts(release: ReleaseRef, guard: GuardPlan) -> sequence.Scripts:
    journal = Journal(release.cluster, release.namespace, f"release-{release.name}")
    return sequence.Scripts(journal, guard.versions, guard.basis)
