"""Upgrading a release with new values, a new chart, or both."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from project.operations.kinds import HELM_POOL, Done, Outcome, StepKind, Wait
from releases_app.guards import sequence, step_events
from releases_app.helm import archives
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, locks
from releases_app.releases.operations import guarded, steps
from releases_app.releases.plan import deployments
from releases_app.releases.requests import UpgradeRequest

UpgradeRun = steps.ReleaseRun[UpgradeRequest]
UpgradeStep = StepKind[UpgradeRequest, steps.ReleaseMemo]


def _plan_step(run: UpgradeRun) -> Outcome:
    compute = partial(deployments.of_upgrade, applier.helm_for(run, run.request.release))
    if isinstance(outcome := steps.planned(run, compute, steps.with_chart(run)), Done):
        return replace(outcome, note=f"From {' to '.join(guarded.guard_of(run).versions)}. {outcome.note}")
    return outcome


def _pre_upgrade(run: UpgradeRun, release: ReleaseRef) -> Outcome:
    if not isinstance(history := steps.as_planned(run), list):
        return history
    return guarded.pre_upgrade(run, release)


def _apply_step(run: UpgradeRun) -> Outcome:
    def change(history: list[Header]) -> Wait | None:
        intent, source = deployments.intend_upgrade(steps.with_chart(run), history)
        archives.pin(source.archive)
        signature, guard = steps.signature(run, "Upgraded", source.archive, source.repository), run.memo.guard
        # Where nothing is declared, a failure of Helm itself leaves its failed revision, as the Helm CLI does.
        is_declared = guard and (guard.is_strict or guard.on_failure)
        with guarded.by_policy(run, intent.release) if is_declared else nullcontext():
            return steps.apply(run, history, lambda: intent, signature)

    return steps.applied(run, partial(locks.own_revision, run), change)


def _clean_up(run: UpgradeRun) -> Outcome:
    try:
        return guarded.clean_up(run, run.request.release, run.request.force_conflicts)
    finally:
        if run.memo.undone_as and not run.memo.is_spent:
            run.memo.is_spent = "It was rolled back, so it cannot go on. Request the upgrade again."
            run.remember()


def _announced(step: UpgradeStep) -> UpgradeStep:
    return step_events.announced(step, lambda run: guarded.subject(run.request.release))


_PLAN: UpgradeStep = StepKind("plan", "Check the premises and plan", _plan_step, HELM_POOL, steps.PLAN_TIMEOUT)
_UNDO: UpgradeStep = StepKind("unlock", "Unlock, and roll back by policy", _clean_up, HELM_POOL, steps.APPLY_TIMEOUT)
_GUARDED = sequence.around(
    StepKind("apply", "Upgrade with Helm", _apply_step, HELM_POOL, steps.APPLY_TIMEOUT),
    lambda work: lambda run: work(run, run.request.release),
    pre=_pre_upgrade,
    post=guarded.post_upgrade,
    gate=guarded.health_gate,
    commit=guarded.commit,
)
KIND = steps.register(
    "upgrade", UpgradeRequest, *map(_announced, (_PLAN, *_GUARDED)), steps.CONFIRM, cleanup=_announced(_UNDO)
)
