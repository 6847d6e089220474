"""Repairing drift. Helm does not run and no revision is added: the stored manifest is written back as it is."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from project.accounts.roles import Actor, Role
from project.clusters import confinement
from project.common.errors import Conflict, Invalid, StalePlan
from project.common.trees import Tree
from project.controls import reach
from project.operations import kinds, plans
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.operations.planning import other_notes
from project.operations.run import Run
from project.storage import keys
from releases_app.helm import drift
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import drifting, objects
from releases_app.inspection.drifting import Survey
from releases_app.inspection.objects import ObjectName
from releases_app.plans import applier, clearance
from releases_app.releases import changes, options

RESTORE_TIMEOUT = 900


@dataclass(frozen=True)
class Repair:
    """A checked request. Previewing it and submitting it lead to the same plan function."""

    actor: Actor
    release: ReleaseRef
    request: Tree

    def preview(self) -> Tree:
        masker = keys.new_masker()
        with confinement.acting(self.actor, self.release.cluster, self.release.namespace):
            survey = Survey.take(self.release, self.request["objects"], masker)
            return plans.keep(KIND, self.release.key, self.request, survey.inputs, survey.draft(masker).plan.shown())

    def submit(self) -> Operation:
        target, title = self.release.key, f"Repair {self.release}"
        lanes, request, foreseen = {target: EXCLUSIVE}, self.request, reach.foresee(KIND, target, self.preview)
        if foreseen.plan:
            request = {**plans.bound_request(foreseen.plan), **request}
        return operations.submit(
            KIND,
            target=target,
            title=title,
            lanes=lanes,
            request=request,
            actor=self.actor,
            plan=foreseen.plan,
            namespaces=foreseen.namespaces,
        )


def repairing(
    actor: Actor,
    release: ReleaseRef,
    *,
    only: Sequence[ObjectName] | None = None,
    accept_refusals: Sequence[str] | None = None,
    plan: uuid.UUID | None = None,
) -> Repair:
    actor.require(Role.OPERATOR, "repair a release")
    objects.reach(release.cluster)
    history = release.existing_history()
    if refusal := drifting.repair_refusal(release, history):
        raise Conflict(refusal)
    chosen = None if only is None else _keys(release, history[-1], only)
    where = {**changes.address(release), clearance.ACCEPTED: options.accepted(accept_refusals)}
    if plan is None:
        return Repair(actor, release, {**where, "objects": chosen, "known_record": history[-1].uid})
    kept = plans.find(plan, KIND, release.key)
    if chosen not in (None, kept.request["objects"]):
        raise StalePlan("The plan is stale: it was not previewed with these `objects`. Preview again.")
    with confinement.acting(actor, release.cluster, release.namespace):
        plans.require_fresh(kept.inputs, Survey.take(release, kept.request["objects"], keys.new_masker()).inputs)
    return Repair(actor, release, {**kept.request, **(where if accept_refusals else {}), "planned_inputs": kept.inputs})


def _keys(release: ReleaseRef, newest: Header, names: Sequence[ObjectName]) -> list[str]:
    if not names:
        raise Invalid("Name at least one object to repair.")
    rendered = release.read(newest.revision).objects
    chosen = [name.among(rendered, release) for name in names]
    if exempt := next(filter(drift.is_exempt, chosen), None):
        raise Invalid(f"{exempt.kind} {exempt.name} is exempt from drift detection, so it is not repaired.")
    return sorted({"/".join(item.identity) for item in chosen})


def _plan_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)
    survey = Survey.take(release, run.request["objects"], run.masker)
    plans.require_fresh(run.request.get("planned_inputs", {}), survey.inputs)
    # A queued request must not reach a release that took this one's name.
    if all(header.uid != run.request["known_record"] for header in survey.history):
        raise Conflict(f"The release {release} was replaced after this repair was requested.")
    if loss := clearance.clear(run, survey.draft(run.masker).plan):
        return loss
    run.remember(inputs=changes.inputs(survey.history), due=survey.fingerprints)
    if not survey.due:
        return kinds.Done("There is nothing to repair.", skip=("restore",))
    return kinds.Done(f"Objects to restore: {len(survey.due)}.")


def _restore_step(run: Run) -> kinds.Outcome:
    """An object stays due until all its writes are done, also if the first of them has removed the drift."""
    survey = Survey.take(changes.release_of(run.request), list(run.memo["due"]), run.masker)
    plans.require_fresh(run.memo["inputs"], changes.inputs(survey.history))
    for finding in survey.findings:
        is_other = finding.has_drifted and drifting.fingerprint(finding) != run.memo["due"][finding.key]
        if is_other or survey.release.other_owner_of(finding.live):
            raise applier.changed_again(finding)
        if finding.problem:
            raise finding.problem
    draft = survey.draft(run.masker, [each for each in survey.findings if each.live or each.has_drifted])
    planned = run.operation.plan
    draft.plan.notes, draft.plan.unchanged = other_notes(planned), planned["summary"]["unchanged"]
    return applier.apply(run, draft) or kinds.Done("Every planned object is as the release has it.")


KIND = kinds.register(
    kinds.Kind(
        "release.repair",
        steps=(
            kinds.StepKind("plan", "Compare with the cluster and plan", _plan_step, kinds.HELM_POOL, RESTORE_TIMEOUT),
            kinds.StepKind("restore", "Restore the objects", _restore_step, kinds.HELM_POOL, RESTORE_TIMEOUT),
        ),
        page=changes.page,
    )
)
