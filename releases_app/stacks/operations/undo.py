"""The clean-up of a rollout with `onFailure: rollback`. It undoes one release at a time, newest first."""

from dataclasses import replace

from project.common.errors import Problem
from project.common.headlines import headline
from project.operations import limits
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.models import Operation, State
from project.operations.planning import listed
from releases_app.plans.unfinished_hooks import STILL_RUNNING
from releases_app.stacks.models import Placement
from releases_app.stacks.operations import parts
from releases_app.stacks.operations.requests import RolloutRun
from releases_app.stacks.plan import drafts, undoing

ATTEMPTS = 3  # before a cluster that is away is passed over, so that the others are undone


def clean_up(run: RolloutRun) -> Outcome:
    operation, memo = run.operation, run.memo
    if operation.ends_as != State.FAILED or operation.cancelled_by or memo.stopped_at == run.request_id:
        return Skipped("It was stopped and has not failed, so what it has changed stays.")
    memo.is_spent = "It was undone. Request the rollout again."
    run.remember()
    begun = undoing.begun(run.request.rollout).filter(action__in=undoing.UNDOABLE).select_related("undo")
    while placement := (begun.filter(turn__lt=memo.undone_to) if memo.undone_to else begun).first():
        why = "" if placement.undo else _start(run, placement)
        if undo := placement.undo:
            if not undo.is_finished:
                return replace(parts.waiting(run), keep_lanes=True)
            why = headline(undo.error) or undo.reason
            running = (note for note in undo.planned.notes if note.startswith(STILL_RUNNING))
            memo.left_running += [f"In the cluster {placement.cluster}: {note}" for note in running]
        memo.not_undone += [f"{placement.ref} in the cluster {placement.cluster} ({why.rstrip('.')})"] * bool(why)
        memo.undone_to = placement.turn
        run.remember()
    replaced = (f"What the replaced operation {each} has changed stays." for each in _replaced(operation.id))
    staying = "".join(f" {each}" for each in (*memo.left_running, *replaced))
    if memo.not_undone:
        raise Problem(f"Not undone: {listed(memo.not_undone)}.{staying}")
    return Done(f"Every install and upgrade of this rollout is undone.{staying}")


def _replaced(operation: int) -> list[int]:
    """The unfinished rollouts before it that had begun a change, newest first. Those changes may be what failed."""
    found, newer = list[int](), [operation]
    while newer := list(Operation.objects.filter(superseded_by__in=newer).values_list("id", flat=True)):
        found += newer
    begun = Placement.objects.filter(rollout__operation__in=found, turn__isnull=False)
    return sorted(set(begun.values_list("rollout__operation", flat=True)), reverse=True)


def _start(run: RolloutRun, placement: Placement) -> str:
    """Returns why it is left as it is, if it is. Nobody is there to approve a loss."""
    try:
        (drawn,) = drafts.draw(limits.requester(run.operation), [undoing.wish_for(placement)])
    except Problem as problem:
        if problem.transient and run.operation.failures < ATTEMPTS:
            raise
        return str(problem)
    if lost := listed(loss.label for loss in drawn.plan.losses):
        return f"That would destroy data of {lost}."
    refusals = drafts.standing_refusals(drawn.placement, drawn.plan)
    if why := drawn.obstacle or next((each.message for each in refusals), ""):
        return why
    with run.writing():
        if drawn.placement.is_changed:
            placement.undo = parts.start(run, drawn.placement)
        elif placement.operation and placement.operation.needs_cleanup:  # its own policy has rolled it back
            placement.outcome = Placement.UNDONE
        placement.save(update_fields=["undo", "outcome"])
    return ""
