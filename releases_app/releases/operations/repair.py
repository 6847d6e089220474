"""Repairing drift. Helm does not run and no revision is added: the stored manifest is written back as it is."""

from project.common.errors import Conflict
from project.operations import kinds, previews
from project.operations.kinds import HELM_POOL, Done, Outcome, StepKind
from project.operations.run import Run
from releases_app.plans import applier, clearance
from releases_app.plans.memo import HelmMemo
from releases_app.releases.observed import known_drift
from releases_app.releases.operations import steps, surprises
from releases_app.releases.plan import common
from releases_app.releases.plan.survey import Survey, fingerprint
from releases_app.releases.requests import RepairRequest

RESTORE_TIMEOUT = 900


class RepairMemo(HelmMemo):
    inputs: dict[str, str] = {}  # the release, as the plan found it
    due: dict[str, str] = {}  # the fingerprint of each object's drift, by its key


def _plan_step(run: Run[RepairRequest, RepairMemo]) -> Outcome:
    release = run.request.release
    survey = Survey.take(release, run.request.objects, run.masker)
    previews.require_fresh(run.request.planned_inputs, survey.inputs)
    # A queued request must not reach a release that took this one's name.
    if all(header.uid != run.request.known_record for header in survey.history):
        raise Conflict(f"The release {release} was replaced after this repair was requested.")
    known_drift.note(release, survey.history, survey.findings, None, run.writing)
    held = clearance.clear(run, plan := survey.draft(run.masker).plan)
    if question := surprises.question(run, plan, common.inputs(survey.history)) or held:
        return question
    run.memo.inputs, run.memo.due = common.inputs(survey.history), survey.fingerprints
    if not survey.due:
        return Done("There is nothing to repair.", skip=("restore",))
    return Done(f"Objects to restore: {len(survey.due)}.")


def _restore_step(run: Run[RepairRequest, RepairMemo]) -> Outcome:
    """An object stays due until all its writes are done, also if the first of them has removed the drift."""
    survey = Survey.take(run.request.release, list(run.memo.due), run.masker)
    previews.require_fresh(run.memo.inputs, common.inputs(survey.history))
    for finding in survey.findings:
        is_other = finding.has_drifted and fingerprint(finding) != run.memo.due[finding.key]
        if is_other or survey.release.other_owner_of(finding.live):
            raise applier.changed_again(finding)
        if finding.problem:
            raise finding.problem
    draft = survey.draft(run.masker, [each for each in survey.findings if each.live or each.has_drifted])
    planned = run.operation.planned
    draft.plan.notes, draft.plan.unchanged = planned.notes, planned.unchanged
    if held := applier.apply(run, draft):
        return held
    with run.writing():
        known_drift.forget(survey.release, survey.findings)
    return Done("Every planned object is as the release has it.")


KIND = kinds.register(
    kinds.Kind(
        "release.repair",
        steps=(
            StepKind("plan", "Compare with the cluster and plan", _plan_step, HELM_POOL, RESTORE_TIMEOUT),
            StepKind("restore", "Restore the objects", _restore_step, HELM_POOL, RESTORE_TIMEOUT),
        ),
        request=RepairRequest,
        memo=RepairMemo,
        page=steps.page,
    )
)
