"""The steps around Helm for a module with `guarded: true`. They are those of a release's guarded upgrade."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from django.conf import settings

from modules_app.folders.chart import has_chart
from modules_app.lifecycle import consent, deployment, places, previews, setbacks
from modules_app.lifecycle.desired import Desired
from modules_app.lifecycle.setbacks import HELD, ROLLED_BACK, Setback
from modules_app.models import Module
from project.common.errors import Problem
from project.common.trees import Tree
from project.operations.kinds import Done, Final, Outcome, Repeat, Skipped, Wait
from project.operations.run import Run
from releases_app.helm import records
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, clearance
from releases_app.releases import locks
from releases_app.upgrades import checklist, steps
from releases_app.upgrades.assessment import MEMO

PREMISES, GATE, COMMIT, UNDO = "premises", "gate", "commit", "undo"
STEPS = (PREMISES, steps.PRE, steps.POST, GATE, COMMIT)

_ASSESSED = "assessed"  # in the memo: the fingerprint of the inputs that the premises were checked for


def check_premises(run: Run, module: Module) -> Outcome:
    if settings.OBSERVE or module.in_maintenance or not has_chart(module.folder):
        run.remember(**{_ASSESSED: None})
        return Done("No chart is applied.", skip=STEPS)
    if isinstance(desired := deployment.observe(run, module), Wait):
        return desired
    history = desired.history
    is_deployed = deployment.is_deployed(run, module, desired)
    if is_deployed and not history[-1].is_at_gate:
        setbacks.clear(run, module.name)
        _note_assessed(run, desired, {})
        return Done("The chart and its values are unchanged.", skip=STEPS)
    _require_no_setback(run, module, desired)
    if is_deployed and locks.is_own(run, history[-1]) and run.memo.get(_ASSESSED) == desired.fingerprint:
        return Done(f"Goes on with revision {history[-1].revision}.", skip=(steps.PRE, *steps.needless(run.memo[MEMO])))
    draft = desired.draft(applier.helm_for(run, desired.release), run.masker, repairs=run.request["force"])
    guard = previews.assessed(draft, desired, run.request.get("overrides") or {})
    draft.plan.guard = guard.shown
    draft.plan.notes += guard.notes
    clearance.record(run, draft.plan)
    checklist.require_met(guard.shown)
    if question := clearance.clear(run, draft.plan, consent.given()):
        return question
    _note_assessed(run, desired, guard.memo)
    applier.hand_on(run, draft)
    note = f"From {' to '.join(guard.memo['versions'])}." if desired.installed else "This is an install."
    return Done(note, skip=steps.needless(guard.memo))


def apply(run: Run, module: Module) -> Outcome:
    if settings.OBSERVE or module.in_maintenance or not has_chart(module.folder):
        outcome = deployment.deploy(run, module, force=run.request["force"])
        return Done(outcome.note, skip=STEPS) if isinstance(outcome, Done | Skipped) else outcome
    if isinstance(desired := deployment.observe(run, module), Wait):
        return desired
    if run.memo.get(_ASSESSED) != desired.fingerprint:
        return Repeat(PREMISES, "The chart or its values have changed since the premises were checked.")
    if not run.memo.get(MEMO):
        return deployment.apply(run, module, desired, force=run.request["force"], gate=steps.gate_label(run))
    is_install = all(header.status not in records.GOOD for header in desired.history)
    with ExitStack() as policy:
        if not is_install:  # which is tried again like any other module's
            policy.enter_context(_ending_on_failure(run, module))
            policy.enter_context(steps.by_policy(run, desired.release))
        # Forced, because only a revision of its own can be taken through the gate, or undone.
        outcome = deployment.apply(run, module, desired, force=True, gate=steps.gate_label(run))
    if not isinstance(outcome, Wait):
        run.remember(revision=desired.release.history()[-1].revision)
    return outcome


def guarded(step: Callable[[Run, ReleaseRef], Outcome]) -> Callable[[Run, Module], Outcome]:
    def work(run: Run, module: Module) -> Outcome:
        deployment.teach(run, module)
        with _ending_on_failure(run, module):
            return step(run, places.release_of(module.name))

    return work


def commit(run: Run, module: Module) -> Outcome:
    outcome = steps.commit(run, places.release_of(module.name))
    setbacks.clear(run, module.name)
    return outcome


def clean_up(run: Run) -> Outcome:
    name = run.request["module"]
    outcome = steps.clean_up(run, places.release_of(name), force_conflicts=True)
    if run.memo.get(steps.UNDONE_AS) and (setback := setbacks.read(name)):
        setbacks.record(run, name, replace(setback, state=ROLLED_BACK))
    return outcome


def _note_assessed(run: Run, desired: Desired, memo: Tree) -> None:
    not_undone: Tree = {steps.UNDO_TO: None, steps.UNDONE_AS: None, "rollback_revisions": [], locks.HEIR_OF: None}
    run.remember(**{_ASSESSED: desired.fingerprint, MEMO: memo}, **not_undone)


def _require_no_setback(run: Run, module: Module, desired: Desired) -> None:
    """The same inputs get another try only when a person asks for it."""
    if (setback := setbacks.read(module.name)) and setback.inputs == desired.fingerprint:
        is_asked = run.operation.requested_by or run.operation.retries
        if not is_asked or setback.request == run.request_id:
            if setback.is_undo_forgotten:
                steps.inherit_undo(run, places.release_of(module.name), setback.writer, int(setback.undo_to))
                run.require_cleanup(UNDO)
                setbacks.record(run, module.name, replace(setback, request=run.request_id))
            setbacks.show(run, module.name, ROLLED_BACK if setback.state == ROLLED_BACK else HELD)
            raise Final(setback.reason)
    setbacks.show(run, module.name, "")


@contextmanager
def _ending_on_failure(run: Run, module: Module) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        if problem.transient:
            raise
        run.require_cleanup(UNDO)
        undo_to, writer = str(run.memo.get(steps.UNDO_TO) or ""), run.operation.uid.hex
        setback = Setback(HELD, str(problem), run.memo[_ASSESSED], run.request_id, undo_to, writer)
        setbacks.record(run, module.name, setback)
        raise Final(str(problem)) from problem
