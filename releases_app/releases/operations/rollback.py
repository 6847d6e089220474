"""Rolling a release back. Helm replays the stored manifest, so no chart is needed."""

from functools import partial

from project.operations.kinds import HELM_POOL, Done, Outcome, StepKind, Wait
from releases_app.guards.declarations import GATE
from releases_app.helm import records
from releases_app.helm.records import Header
from releases_app.releases.operations import guarded, steps
from releases_app.releases.operations.steps import ReleaseRun
from releases_app.releases.plan import remedies
from releases_app.releases.requests import RollbackRequest


def _plan_step(run: ReleaseRun[RollbackRequest]) -> Outcome:
    return steps.planned(run, remedies.of_rollback)


def _apply_step(run: ReleaseRun[RollbackRequest]) -> Outcome:
    release, revision = run.request.release, run.request.revision

    def change(history: list[Header]) -> Wait | None:
        intend = partial(remedies.intend_rollback, release, history, revision, run.request.flags)
        return steps.apply(run, history, intend)

    outcome = steps.applied(run, partial(guarded.rollback_made, run, release, revision), change)
    if isinstance(outcome, Done) and guarded.gate_label(run) == records.AT_GATE:
        run.check()
        release.set_gate(run.memo.revision, records.AT_GATE)  # `helm rollback` takes no labels
    return outcome


def _gate_step(run: ReleaseRun[RollbackRequest]) -> Outcome:
    release = run.request.release
    if isinstance(outcome := guarded.health_gate(run, release), Done):
        guarded.commit(run, release)
    return outcome


KIND = steps.register(
    "rollback",
    RollbackRequest,
    StepKind("plan", "Check the release and plan", _plan_step, HELM_POOL, steps.PLAN_TIMEOUT),
    StepKind("apply", "Roll back with Helm", _apply_step, HELM_POOL, steps.APPLY_TIMEOUT),
    StepKind(GATE, "Pass the health gate", _gate_step, HELM_POOL),
    steps.CONFIRM,
    cleanup=steps.UNLOCK,
    is_remedy=True,
)
