"""Rolling a release back. Helm replays the stored manifest, so no chart is needed."""

from contextlib import suppress
from functools import partial

from project.common.errors import Conflict, NotFound
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import records
from releases_app.helm.records import Damaged, Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, planner
from releases_app.plans.intents import Rollback
from releases_app.releases import archives, changes, options, owners, replaying
from releases_app.upgrades import assessment, steps


def target_revision(release: ReleaseRef, history: list[Header], asked: int | None) -> int:
    """Unasked, the newest earlier revision that worked. Helm would take the one before, whatever became of it."""
    if asked is None and history[-1].status == "uninstalled":
        return history[-1].revision
    if asked is None:
        for header in reversed(history[:-1]):
            with suppress(Damaged):
                if header.is_good and not release.read(header.revision).flaw:
                    return header.revision
        raise Conflict(f"The release {release} has no earlier revision that was deployed and passed its health gate.")
    if asked not in (known := [header.revision for header in history]):
        raise NotFound(f"The release {release} has no revision {asked}. Helm keeps {', '.join(map(str, known))}.")
    return asked


def _intend(request: Tree, history: list[Header]) -> Rollback:
    return replaying.intend(changes.release_of(request), history, request["revision"], options.flags(request))


def plan(request: Tree, history: list[Header], masker: Masker) -> changes.Planned:
    draft = planner.draft(intent := _intend(request, history), None, masker)
    notes = changes.notes_on(history) + owners.of(intent.release, history).notes + _notes_on_crds(intent)
    if flaw := intent.target.flaw:
        notes.append(f"Revision {intent.target.header.revision} {flaw}.")
    guard = assessment.of_rollback(draft, assessment.gate_of(request))
    draft.plan.guard, draft.plan.notes = guard.shown, [*notes, *draft.plan.notes, *guard.notes]
    return changes.Planned(draft.plan, draft, {assessment.MEMO: guard.memo})


def _notes_on_crds(intent: Rollback) -> list[str]:
    """Only Quarterdeck updates them, and then it has kept the chart."""
    if not intent.base or intent.base.chart_label == intent.target.chart_label:
        return []
    chart = archives.find(intent.base.kept_chart)
    return [f"CRDs are not rolled back: those in crds/ of {chart.label} stay."] if chart and chart.crd_files else []


def _plan_step(run: Run) -> kinds.Outcome:
    outcome = changes.planned(run, lambda history: plan(run.request, history, run.masker))
    if not isinstance(outcome, kinds.Done):
        return outcome
    return kinds.Done(outcome.note, skip=steps.needless(run.memo[assessment.MEMO]))


def _apply_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)

    def change(history: list[Header]) -> kinds.Wait | None:
        return applier.apply(run, changes.draft_for(run, history, lambda: _intend(run.request, history)))

    outcome = changes.applied(run, partial(replaying.made_by, run, release, run.request["revision"]), change)
    if isinstance(outcome, kinds.Done) and steps.gate_label(run) == records.AT_GATE:
        run.check()
        release.set_gate(run.memo["revision"], records.AT_GATE)  # `helm rollback` takes no labels
    return outcome


def _gate_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)
    if isinstance(outcome := steps.health_gate(run, release), kinds.Done):
        steps.commit(run, release)
    return outcome


KIND = kinds.register(
    kinds.Kind(
        "release.rollback",
        steps=(
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Roll back with Helm", _apply_step, kinds.HELM_POOL, changes.APPLY_TIMEOUT),
            kinds.StepKind(steps.GATE, "Pass the health gate", _gate_step, kinds.HELM_POOL),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
