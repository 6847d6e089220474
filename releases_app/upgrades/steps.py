"""The steps around a Helm upgrade. They work from the assessment in the operation's memo, and from its `revision`."""

import base64
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from django.conf import settings
from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict, Problem, Unavailable
from project.common.trees import Tree
from project.controls import holding
from project.kube.client import resource_path
from project.operations.kinds import Done, Outcome, Skipped, Wait, ask
from project.operations.models import Operation, State
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.helm import records
from releases_app.helm.commands import Flags, HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import secrecy
from releases_app.plans import applier
from releases_app.releases import locks, replaying
from releases_app.upgrades import assessment, declarations, gate, neighbours, script_pods, scripts, stranded
from releases_app.upgrades.assessment import MEMO

PRE, POST, GATE = "pre-upgrade", "post-upgrade", "gate"
LONGEST_CAUSE = 2000
# In the memo: the revision to go back to, and the one that going back has made.
UNDO_TO, UNDONE_AS = "undo_to", "undone_as"


def needless(memo: Tree) -> tuple[str, ...]:
    scripts_left_out = (phase for phase in (PRE, POST) if phase not in memo["scripts"])
    return (*scripts_left_out, *([GATE] if memo.get("skips_gate") else []))


def gate_label(run: Run) -> str:
    """For the new revision. Until it is committed, the version before it counts as installed."""
    memo = run.memo.get(MEMO)
    return records.AT_GATE if memo and (memo["scripts"] or memo["workloads"]) else _passed(run)


def pre_upgrade(run: Run, release: ReleaseRef) -> Outcome:
    run.at_hand = None  # the script may change what the plan saw
    try:
        return _giving_way(run, _script(run, release, PRE))
    except Problem as problem:
        if not problem.transient:
            problem.args = (
                f"{problem} Nothing was applied: version {run.memo[MEMO]['running_version']} keeps running.",
            )
        raise


def post_upgrade(run: Run, release: ReleaseRef) -> Outcome:
    _require_newest(run, release)
    with by_policy(run, release):
        outcome = _script(run, release, POST)
    return _giving_way(run, outcome)


def health_gate(run: Run, release: ReleaseRef) -> Outcome:
    _require_newest(run, release)
    memo = run.memo[MEMO]
    workloads = [
        Rendered(
            {"apiVersion": each["api_version"], "kind": each["kind"], "metadata": {"name": each["name"]}},
            each["namespace"],
            "",
        )
        for each in memo["workloads"]
    ]
    if memo.get("frees_pods"):
        _free_stranded_pods(run, release, workloads)
    with by_policy(run, release):
        outcome = gate.watch(
            run, access.client(release.cluster), workloads, gate.Limits(memo["timeout"], memo["stable_for"])
        )
    return _giving_way(run, outcome)


def commit(run: Run, release: ReleaseRef) -> Outcome:
    for header in release.history():
        if header.revision == run.memo["revision"] and header.is_at_gate and locks.is_own(run, header):
            run.check()
            release.set_gate(header.revision, _passed(run))
    return Done(f"Version {run.memo[MEMO]['versions'][1]} is installed.")


@contextmanager
def by_policy(run: Run, release: ReleaseRef) -> Iterator[None]:
    """A lasting failure in here is undone by `clean_up`, or held. An outage of the cluster is neither."""
    if run.memo.get(UNDO_TO):
        run.remember(**{UNDO_TO: None})
    try:
        yield
    except Problem as problem:
        history = [] if problem.transient else release.history()
        if not history or not locks.is_own(run, history[-1]):  # so there is nothing to undo
            raise
        memo = run.memo[MEMO]
        has_run = any(
            scripts.has_started(_journal(release), _key(memo, phase), memo["basis"]) for phase in memo["scripts"]
        )
        action, because = assessment.policy(memo, after_script=has_run)
        if action == declarations.ROLLBACK:
            run.remember(**{UNDO_TO: memo["good_revision"]})
            verdict = f"The release goes back to revision {memo['good_revision']}, because {because}."
        else:
            other = "or roll back" if memo["good_revision"] else "upgrade with a fix, or uninstall"
            verdict = f"The release is held as it is, because {because}. Retry once it is mended, {other}."
        if history[-1].status == "deployed":
            run.check()
            release.set_gate(history[-1].revision, records.FAILED_GATE, run.masker.text(str(problem))[:LONGEST_CAUSE])
        problem.args = (f"{problem} {verdict}",)
        raise


def applying(run: Run, release: ReleaseRef) -> AbstractContextManager[None]:
    """Where nothing is declared, a failure of Helm itself leaves its failed revision, as the Helm CLI does."""
    memo = run.memo.get(MEMO)
    return by_policy(run, release) if memo and (memo["is_strict"] or memo["on_failure"]) else nullcontext()


def subject(release: ReleaseRef) -> tuple[str, Tree]:
    """What the Events of an upgrade are about: the release's newest record."""
    return release.cluster, release.reference(release.existing_history()[-1])


def inherit_undo(run: Run, release: ReleaseRef, writer: str, target: int) -> None:
    """Prepares `clean_up` to end the rollback of a lost operation."""
    history = release.history()
    failed = [header.revision for header in history if header.writer == writer]
    if not failed or all(header.revision != target for header in history):
        return
    good = release.read(target)
    workloads = [item.summary() for item in neighbours.rolling(good.objects)]
    later = (release.read(header.revision) for header in history if header.revision > failed[-1])
    # A rollback has no stamp, and one that failed has lost its description. Anything else is someone else's.
    replays = [each for each in later if (each.chart_metadata, each.values) == (good.chart_metadata, good.values)]
    run.remember(
        **{UNDO_TO: target, locks.HEIR_OF: writer, MEMO: {"workloads": workloads, "timeout": 0}},
        rollback_revisions=[each.header.revision for each in replays],
    )


def clean_up(run: Run, release: ReleaseRef, force_conflicts: bool) -> Outcome:
    unlocked = locks.release_own(run, release)
    if not (target := run.memo.get(UNDO_TO)):
        return Done(unlocked)
    if run.memo.get(UNDONE_AS):
        return _back_in_service(run, release, target)
    if not (made := replaying.made_by(run, release, target, history := release.history())):
        if not history or not locks.is_own(run, history[-1]):
            return Done("Nothing is rolled back, since the newest revision is not this operation's.")
        try:
            applier.undo(run, replaying.intend(release, history, target, Flags(force_conflicts=force_conflicts)))
        except HelmFailed:
            locks.release_own(run, release)
            raise
        if not (made := replaying.made_by(run, release, target, release.history())):
            raise Unavailable("Helm reported success, but the rollback is not recorded as deployed.")
    run.remember(**{UNDONE_AS: made.revision})
    return _back_in_service(run, release, target)


def _back_in_service(run: Run, release: ReleaseRef, target: int) -> Outcome:
    note = f"Rolled back to revision {target}, as revision {run.memo[UNDONE_AS]}."
    if not (history := release.history()) or history[-1].revision != run.memo[UNDONE_AS] or _urgent(run):
        return Done(note)
    client, gated = access.client(release.cluster), run.memo[MEMO]["workloads"]
    workloads = [
        item for item in neighbours.rolling(release.read(history[-1].revision).objects) if item.summary() in gated
    ]
    secrecy.teach(run.masker, release, history)
    _free_stranded_pods(run, release, workloads)
    try:
        outcome = gate.watch(
            run, client, workloads, gate.Limits(max(run.memo[MEMO]["timeout"], settings.GATE_TIMEOUT), 0)
        )
    except gate.GateFailed as failure:
        raise gate.GateFailed(f"{note} {failure}") from None
    return replace(outcome, reason=f"{note} {outcome.reason}") if isinstance(outcome, Wait) else Done(note)


def _free_stranded_pods(run: Run, release: ReleaseRef, workloads: list[Rendered]) -> None:
    client = access.client(release.cluster)
    for pod in (each["metadata"] for each in stranded.pods_among(client, workloads)):
        run.check()
        path = resource_path("v1", "pods", pod["namespace"], pod["name"])
        client.delete(path, {"preconditions": {"uid": pod["uid"]}})
        run.log(f"Deleted the pod {pod['name']} of the failed revision, which its StatefulSet would never replace.")


def _passed(run: Run) -> str:
    return records.NO_GATE if (run.memo.get(MEMO) or {}).get("skips_gate") else records.PASSED_GATE


def _require_newest(run: Run, release: ReleaseRef) -> None:
    if not (history := release.history()) or not locks.is_own(run, history[-1]) or history[-1].status != "deployed":
        raise Conflict(f"Someone else changed {release} before revision {run.memo['revision']} had passed its gate.")
    secrecy.teach(run.masker, release, history)


def _giving_way(run: Run, outcome: Outcome) -> Outcome:
    """Someone who wants out must not have to wait for a deadline."""
    if isinstance(outcome, Wait) and (other := _urgent(run)):
        raise Conflict(f"Stopped waiting, to make way for operation {other.id}. {outcome.reason}")
    return outcome


def _urgent(run: Run) -> Operation | None:
    """Also for a release that this one needs, which may be why it does not come up."""
    queued = Operation.objects.brief().filter(state=State.QUEUED, target__in=list(run.operation.lanes))
    leaving = queued.filter(kind__in=("release.rollback", "release.uninstall"))
    return leaving.exclude(id__in=holding.held(list(leaving.values_list("id", flat=True)))).first()


def _script(run: Run, release: ReleaseRef, phase: str) -> Outcome:
    memo = run.memo[MEMO]
    if not (spec := memo["scripts"].get(phase)):
        return Skipped("There is no such script.")
    client = access.client(release.cluster)
    secrecy.teach(run.masker, release, release.existing_history())
    is_ailing = phase == PRE and not memo["was_healthy"]
    may_lack_a_pod = is_ailing or script_pods.is_scaled_to_zero(client, spec["workload"])
    if may_lack_a_pod and scripts.is_due(_journal(release), _key(memo, phase), memo["basis"]):
        if not (answer := run.answer_to(phase)):
            why = "The installed version is not healthy" if is_ailing else "Its workload is scaled to zero"
            text = f"{why}, so the {phase} script may find no pod. It has not been started."
            skip = Choice("Skip the script", f"Go on without the {phase} script?")
            return ask(Question(Type.SCRIPT_START, phase, text, Choice("Try the script"), skip), keep_lanes=True)
        if answer.skips:
            return Skipped(f"{answer.by} chose to go on without it.")

    def find_pod() -> Tree | Wait:
        if isinstance(
            pod := script_pods.find(client, spec["workload"], spec["container"], only_new=phase == POST), str
        ):
            if (since := run.step.waiting_since) and (timezone.now() - since).total_seconds() > memo["timeout"]:
                raise Problem(f"No pod could run the {phase} script within {memo['timeout']:g} s. {pod}")
            return Wait(f"Waiting for a running pod. {pod}", 1, keep_lanes=True)
        return pod

    content = None if spec["content"] is None else base64.b64decode(spec["content"])
    script = scripts.Script(phase, content, spec["path"], memo["versions"], spec["timeout"], spec["container"])
    return scripts.run_once(run, _journal(release), _key(memo, phase), script, find_pod, memo["basis"])


def _journal(release: ReleaseRef) -> scripts.Journal:
    return scripts.Journal(release.cluster, release.namespace, f"release-{release.name}")


def _key(memo: Tree, phase: str) -> str:
    return f"{phase} from {' to '.join(memo['versions'])}"
