"""No data goes without a person's word: a plan that showed the loss and that the request names, or an approval."""

from collections.abc import Collection, Sequence

from project.operations.kinds import Wait
from project.operations.models import Operation
from project.operations.planning import Loss, listed
from project.operations.plans import SHOWN_LOSSES
from project.operations.run import Run

_QUESTION = "losses/"


def is_asked(operation: Operation) -> bool:
    return operation.needs_approval and str(operation.question.get("name")).startswith(_QUESTION)


def consented(run: Run) -> set[str]:
    """Ids of losses. An approval still counts once some of what it named has gone, as after a crash."""
    approved = (name.removeprefix(_QUESTION) for name in run.operation.approvals if name.startswith(_QUESTION))
    return {*run.request.get(SHOWN_LOSSES, ()), *(each for ids in approved for each in ids.split(","))}


def question(run: Run, losses: Sequence[Loss], also_shown: Collection[str] = ()) -> Wait | None:
    """None if the step may go on. The caller has recorded the plan that lists these losses."""
    allowed = {*consented(run), *also_shown}
    if not (unasked := [loss for loss in losses if loss.id not in allowed]):
        return None
    why = f" {unasked[0].reason}" if len({loss.reason for loss in unasked}) == 1 else ""
    reason = f"This destroys data of {listed(loss.label for loss in unasked)}.{why} Approve to go on, or cancel."
    return Wait(reason, for_approval=True, question=_QUESTION + ",".join(sorted(loss.id for loss in unasked)))
