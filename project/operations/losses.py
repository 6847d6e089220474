"""No data goes without a person's word: a plan that showed the loss and that the request names, or an approval."""

from collections.abc import Collection, Sequence

from project.operations import questions
from project.operations.kinds import Wait, ask
from project.operations.planning import Loss, listed
from project.operations.questions import LOSSES
from project.operations.run import Run


def consented(run: Run) -> set[str]:
    """Ids of losses. An approval still counts once some of what it named has gone, as after a crash."""
    approved = (name.removeprefix(LOSSES) for name in run.operation.approvals if name.startswith(LOSSES))
    return {*run.request.shown_losses, *(each for ids in approved for each in ids.split(","))}


def unapproved(
    run: Run, losses: Sequence[Loss], also_shown: Collection[str] = (), **labels: str
) -> questions.Question | None:
    """It lists all that an approval destroys, and its text names what is new. `labels` are those of `about_losses`."""
    allowed = {*consented(run), *also_shown}
    if not (unasked := [loss for loss in losses if loss.id not in allowed]):
        return None
    each = "Of each: " * (len(unasked) > 1)
    why = f" {each}{unasked[0].reason}" if len({loss.reason for loss in unasked}) == 1 else ""
    text = f"{questions.SUMMARY} data of {listed(loss.label for loss in unasked)}.{why}"
    return questions.about_losses(LOSSES + ",".join(sorted(loss.id for loss in unasked)), text, losses, **labels)


def question(run: Run, losses: Sequence[Loss], also_shown: Collection[str] = ()) -> Wait | None:
    """None if the step may go on. The caller has recorded the plan that lists these losses."""
    return ask(asked) if (asked := unapproved(run, losses, also_shown)) else None
