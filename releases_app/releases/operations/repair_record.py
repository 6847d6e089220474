"""Repairing a record that names an API which is gone. Helm does not run."""

from dataclasses import replace

from project.clusters import access
from project.common.masking import Masker
from project.operations.kinds import HELM_POOL, Done, Outcome, Repeat, StepKind
from releases_app.helm import live, records, stale_owners
from releases_app.helm.commands import Signature
from releases_app.helm.records import Header
from releases_app.plans import locks
from releases_app.releases.operations import steps
from releases_app.releases.operations.steps import ReleaseRun
from releases_app.releases.plan import record_repair
from releases_app.releases.plan.common import Planned
from releases_app.releases.plan.record_repair import SERVED, Repaired
from releases_app.releases.requests import ReleaseRequest


def _made(run: ReleaseRun[ReleaseRequest]) -> Header | None:
    """Its status may be `failed`, as that of the revision which it copies."""
    return next((each for each in run.request.release.history() if locks.is_own(run, each)), None)


def _plan_step(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    access.require_reachable(run.request.cluster)
    if _made(run):
        return Done("The revision was added already.")

    def compute(request: ReleaseRequest, history: list[Header], masker: Masker) -> Planned:
        run.memo.served = (planned := record_repair.of_repair(request, history, masker)).plan.inputs[SERVED]
        return planned

    return steps.planned(run, compute)


def _apply_step(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    """One write adds the whole revision, with the stamp by which a repeat knows it. Nothing is ever pending."""
    access.require_reachable((release := run.request.release).cluster)
    if not (made := _made(run)):
        if not isinstance(history := steps.as_planned(run), list):
            return history
        repaired = Repaired.of(release, history)
        if repaired.inputs[SERVED] != run.memo.served:
            return Repeat("plan", "The cluster serves other APIs than when the plan was made.")
        if not repaired.corrections:
            _supersede(run)
            return Done("There is nothing to repair.", skip=("confirm",))
        _move_owners(run, repaired)
        said = f"{records.REPAIR_OF}{repaired.base.header.revision} by {run.operation.requested_by} in Quarterdeck"
        labels = locks.stamped(run, history, Signature(said, repaired.labels(release, history))).labels
        run.require_cleanup()
        run.check()
        made = release.add_copy(repaired.base.header, locks.next_revision(history), repaired.payload, said, labels)
    _supersede(run)
    run.memo.revision = made.revision
    run.record_plan(replace(run.operation.planned, applied=True))
    return Done(f"Revision {made.revision} is added.")


def _move_owners(run: ReleaseRun[ReleaseRequest], repaired: Repaired) -> None:
    """Before the revision, after which nothing would be left to repair."""
    client, planned = access.client(run.request.cluster), {each.identity for each in run.operation.planned.changes}
    due = (item for item in repaired.moved if (item.kind, run.masker.text(item.name), *item.identity[2:]) in planned)
    for each in live.read(client, due):
        if each.problem:
            raise each.problem
        run.check()
        stale_owners.move(client, each, repaired.served, {})


def _supersede(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    release = run.request.release
    for header in record_repair.left_deployed(release, release.history()):
        run.check()
        release.supersede(header)
    return Done(f"Revision {made.revision} was added, and stays." if (made := _made(run)) else "No revision was added.")


def _confirm(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    return steps.once_listed(run, steps.mirrored(run).filter(revision=run.memo.revision).exists())


KIND = steps.register(
    "repair-record",
    ReleaseRequest,
    StepKind("plan", "Check the record and plan", _plan_step, HELM_POOL, steps.PLAN_TIMEOUT),
    StepKind("apply", "Add the corrected revision", _apply_step, HELM_POOL),
    steps.confirming(_confirm),
    cleanup=StepKind("supersede", "Leave one revision deployed", _supersede),
    is_remedy=True,
)
