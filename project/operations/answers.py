"""Matches a person's answer with the question that was shown, and records it. It runs inside `writing()`."""

from datetime import datetime

from project.common.errors import Conflict
from project.operations import transitions
from project.operations.models import Operation, State
from project.operations.planning import listed
from project.operations.questions import Question


class StaleAnswer(Conflict):
    code = "stale-answer"
    title = "That question is no longer open"


class UnnamedLoss(Conflict):
    code = "unnamed-loss"
    title = "An approval of a loss has to name its question"


def question_for(operation: Operation, wait: str, *, skips: bool) -> Question:
    """The question that this answer counts for. Raises if there is none."""
    name = f"Operation {operation.id}"
    require_open(operation, wait)
    if not (wait or operation.needs_approval):
        raise Conflict(f"{name} cannot be {'skipped' if skips else 'approved'}: its status is “{operation.status}”.")
    question = operation.last_question
    if skips and not question.skip:
        raise Conflict(f"What operation {operation.id} waits for cannot be skipped. Approve or cancel it.")
    if question.destroys and not (skips or wait):
        raise UnnamedLoss(
            f"{name} asks whether to destroy the data of {_lost(question) or 'a volume'}. Nothing was approved. "
            "Read its question, and send its `wait_id` as `wait` (with ctl, as `--wait-id`)."
        )
    return question


def require_open(operation: Operation, wait: str) -> None:
    if wait and not (wait == operation.last_wait_id and (operation.needs_approval or _is_looking_again(operation))):
        raise StaleAnswer(
            f"Operation {operation.id} no longer waits for that, so your answer was not taken. Look at it again."
        )


def _is_looking_again(operation: Operation) -> bool:
    """Some steps check now and then whether their question has gone. An answer must not be lost to that moment."""
    is_busy = operation.state in (State.QUEUED, State.RUNNING) and not (operation.cancelled_by or operation.ends_as)
    return bool(is_busy and operation.question) and operation.steps.exclude(waiting_since=None).exists()


def give(operation: Operation, by: str, now: datetime, *, skips: bool) -> None:
    question, was_waiting = operation.last_question, operation.needs_approval
    if not skips:
        operation.approved_by, operation.approvals = by, {**operation.approvals, question.name: by}
    number = operation.answer.get("number", 0) + 1
    operation.answer = {"question": question.name, "by": by, "skips": skips, "number": number}
    operation.question = {}
    if was_waiting:
        transitions.hand_over(operation, now)
    else:
        operation.woken = True
        operation.store()


def told(operation: Operation, question: Question, *, skips: bool) -> str:
    """For the audit log."""
    choice = question.skip if skips and question.skip else question.approve
    lost = f", {'keeping' if skips else 'destroying'} {_lost(question)}" if question.losses else ""
    return f"operation {operation.id}: answered the {question.type} question with “{choice.label}”{lost}"


def _lost(question: Question) -> str:
    return listed(f"{loss.kind} {loss.name}" for loss in question.losses)
