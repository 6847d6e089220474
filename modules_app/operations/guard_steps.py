"""The steps around Helm for a module with `guarded: true`. They are those of a release's guarded upgrade."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from modules_app.config import places
from modules_app.folders.chart import has_chart
from modules_app.models import Module
from modules_app.operations import consent, failed_upgrades, helm_steps
from modules_app.operations.failed_upgrades import HELD, ROLLED_BACK, FailedUpgrade
from modules_app.operations.requests import ModuleRun
from modules_app.plan import one_module
from modules_app.plan.comparison import Comparison
from project.clusters import observing
from project.common.errors import Problem
from project.operations.kinds import Done, Final, Outcome, Repeat, Skipped, Wait
from releases_app.guards import checklist
from releases_app.guards.declarations import COMMIT, GATE, POST, PRE
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, clearance, locks
from releases_app.releases.operations import guarded as steps
from releases_app.releases.plan.guard import GuardPlan

PREMISES, UNDO = "premises", "undo"
STEPS = (PREMISES, PRE, POST, GATE, COMMIT)


def _applies_no_chart(module: Module) -> bool:
    return observing.is_on() or module.in_maintenance or not has_chart(module.folder)


def check_premises(run: ModuleRun, module: Module) -> Outcome:
    if _applies_no_chart(module):
        run.memo.assessed = None
        return Done("No chart is applied.", skip=STEPS)
    if isinstance(compared := helm_steps.observe(run, module), Wait):
        return compared
    history = compared.history
    is_deployed = helm_steps.is_deployed(run, module, compared)
    if is_deployed and not history[-1].is_at_gate:
        failed_upgrades.clear(run, module.name)
        _note_assessed(run, compared, None)
        return Done("The chart and its values are unchanged.", skip=STEPS)
    _require_not_failed(run, module, compared)
    if is_deployed and locks.is_own(run, history[-1]) and run.memo.assessed == compared.fingerprint:
        return Done(f"Goes on with revision {history[-1].revision}.", skip=(PRE, *steps.guard_of(run).needless))
    draft = compared.draft(applier.helm_for(run, compared.release), run.masker, repairs=run.request.force)
    was_cut_short = any(each.status == "failed" and each.writer == run.operation.uid.hex for each in history[-1:])
    earlier = run.memo.guard if was_cut_short else None
    guard = one_module.assessed(draft, compared, run.request.overrides, earlier).add_to(draft.plan)
    clearance.record(run, draft.plan)
    checklist.require_met(draft.plan.checklist)
    if question := clearance.clear(run, draft.plan, consent.given()):
        return question
    _note_assessed(run, compared, guard)
    applier.hand_on(run, draft)
    note = "This is an install." if compared.is_install else f"From {' to '.join(guard.versions)}."
    return Done(note, skip=guard.needless)


def apply(run: ModuleRun, module: Module) -> Outcome:
    if _applies_no_chart(module):
        outcome = helm_steps.deploy(run, module, force=run.request.force)
        return Done(outcome.note, skip=STEPS) if isinstance(outcome, Done | Skipped) else outcome
    if isinstance(compared := helm_steps.observe(run, module), Wait):
        return compared
    if run.memo.assessed != compared.fingerprint:
        return Repeat(PREMISES, "The chart or its values have changed since the premises were checked.")
    if not run.memo.guard:
        return helm_steps.apply(run, module, compared, force=run.request.force, gate=steps.gate_label(run))
    with ExitStack() as policy:
        if not compared.is_install:  # which is tried again like any other module's
            policy.enter_context(_ending_on_failure(run, module))
            policy.enter_context(steps.by_policy(run, compared.release))
        # Forced, because only a revision of its own can be taken through the gate, or undone.
        outcome = helm_steps.apply(run, module, compared, force=True, gate=steps.gate_label(run))
    if not isinstance(outcome, Wait):
        run.memo.revision = compared.release.history()[-1].revision
    return outcome


def guarded(step: Callable[[ModuleRun, ReleaseRef], Outcome]) -> Callable[[ModuleRun, Module], Outcome]:
    def work(run: ModuleRun, module: Module) -> Outcome:
        helm_steps.teach(run, module)
        with _ending_on_failure(run, module):
            return step(run, places.release_of(module.name))

    return work


def commit(run: ModuleRun, module: Module) -> Outcome:
    outcome = steps.commit(run, places.release_of(module.name))
    failed_upgrades.clear(run, module.name)
    return outcome


def clean_up(run: ModuleRun) -> Outcome:
    name = run.request.module
    outcome = steps.clean_up(run, places.release_of(name), force_conflicts=True)
    if run.memo.undone_as and (failed := failed_upgrades.read(name)):
        failed_upgrades.record(run, name, replace(failed, state=ROLLED_BACK))
    return outcome


def _note_assessed(run: ModuleRun, compared: Comparison, guard: GuardPlan | None) -> None:
    run.memo.guard, run.memo.undo_to, run.memo.undone_as = guard, None, None
    run.memo.assessed, run.memo.rollback_revisions, run.memo.heir_of = compared.fingerprint, [], None
    run.remember()


def _require_not_failed(run: ModuleRun, module: Module, compared: Comparison) -> None:
    """The same inputs get another try only when a person asks for it."""
    if (failed := failed_upgrades.read(module.name)) and failed.inputs == compared.fingerprint:
        is_asked = run.operation.requested_by or run.operation.retries
        if not is_asked or failed.request == run.request_id:
            if failed.is_undo_forgotten:
                steps.inherit_undo(run, places.release_of(module.name), failed.writer, int(failed.undo_to))
                run.require_cleanup(UNDO)
                failed_upgrades.record(run, module.name, replace(failed, request=run.request_id))
            failed_upgrades.show(run, module.name, ROLLED_BACK if failed.state == ROLLED_BACK else HELD)
            raise Final(failed.reason)
    failed_upgrades.show(run, module.name, "")


@contextmanager
def _ending_on_failure(run: ModuleRun, module: Module) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        if problem.transient:
            raise
        run.require_cleanup(UNDO)
        undo_to, writer = str(run.memo.undo_to or ""), run.operation.uid.hex
        failed = FailedUpgrade(HELD, str(problem), run.memo.assessed or "", run.request_id, undo_to, writer)
        failed_upgrades.record(run, module.name, failed)
        raise Final(str(problem)) from problem
