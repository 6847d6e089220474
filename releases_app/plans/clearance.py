"""Whether a plan may be carried out: its refusals accepted, its namespaces open, and its losses approved."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from project.common.errors import Conflict
from project.controls import reach
from project.operations import losses
from project.operations.checklist import Checklist
from project.operations.kinds import Wait
from project.operations.planning import CREATE, NAMED, UPDATE, Plan, Refusal
from releases_app.helm import rehearsal
from releases_app.plans.memo import HelmRun


class Refused(Conflict):
    code = "refused"
    title = "The change would fail"


class FieldConflict(Refused):
    code = "field-conflict"
    title = "Someone else manages a field"


@dataclass(frozen=True)
class Consent:
    """What a person has agreed to elsewhere than in the operation's own request."""

    losses: Collection[str] = ()
    refusals: Collection[str] = ()


def clear(run: HelmRun, plan: Plan, consent: Consent | None = None) -> Wait | None:
    """Records the plan. None if the step may go on."""
    consent = consent or Consent()
    record(run, plan)
    ending = "Nothing more was changed." if run.memo.begun else "Nothing was changed."
    require_accepted(plan.refusals, [*run.request.accept_refusals, *consent.refusals], ending)
    return reach.clear(run, plan) or losses.question(run, plan.losses, consent.losses)


def record(run: HelmRun, plan: Plan) -> None:
    """What an earlier step or attempt has applied stays in it, and so does its checklist."""
    earlier = run.operation.planned
    if begun := set(run.memo.begun):
        coming = {each.identity: each for each in plan.changes}
        done = {each.identity: each for each in earlier.changes if each.identity in begun}
        created = {identity: each for identity, each in done.items() if each.action == CREATE}
        changes = (
            done
            | coming
            | {key: each for key, each in created.items() if key in coming and coming[key].action == UPDATE}
        )
        lost = [each for each in earlier.losses if each.identity in begun and each not in plan.losses]
        unchanged = max(plan.unchanged - len(done.keys() - coming.keys()), 0)
        plan = replace(plan, changes=list(changes.values()), losses=[*lost, *plan.losses], unchanged=unchanged)
    run.record_plan(replace(plan, checklist=earlier.checklist) if plan.checklist == Checklist() else plan)


def begin(run: HelmRun, plan: Plan, *, with_helm: bool = False) -> None:
    """Call it before the first write of these changes. After a crash, they count as made."""
    memo = run.memo
    memo.begun_before, memo.begun = memo.begun, sorted({*memo.begun, *(each.identity for each in plan.changes)})
    if with_helm:  # which may leave a revision pending
        run.require_cleanup()
    else:
        run.remember()


def settle(run: HelmRun, real: Plan) -> None:
    """Replaces what was begun last with what came of it."""
    run.memo.begun = run.memo.begun_before
    with run.writing():
        record(run, real)
        begin(run, real)


def require_accepted(refusals: Iterable[Refusal], accepted: Iterable[str], ending: str) -> None:
    names = {name.strip().lower() for name in accepted}
    if not (standing := [each for each in refusals if each.id.lower() not in names]):
        return
    details = " ".join(f"{each.place}: {each.message.removesuffix('.')}." for each in standing[:NAMED])
    if len(standing) > NAMED:
        details += f" The plan lists {len(standing) - NAMED} more."
    if all(each.reason == rehearsal.CONFLICT for each in standing):
        advice = "Set the value that the cluster has, or force conflicts to take the field."
        raise FieldConflict(f"{details} {ending} {advice}")
    advice = f"If a hook removes the cause, accept the refusal by its name, such as {standing[0].id}."
    raise Refused(f"A dry run refuses this change. {details} {ending} {advice}")
