"""For the steps of a parent. It starts each child with `service.submit(parent=…, child_key=…)`.

A child belongs to its parent. It has the parent's requester and limits, and its approval and emergency where those
reach. Cancel, pause, resume and retry reach it. The parent ends only after its children, and succeeds only if they all
have. An operation that was submitted with a `parent` but no key merely follows from it, and goes its own way.
"""

from collections.abc import Iterable
from dataclasses import replace

from project.common.headlines import headline
from project.operations import kinds, transitions
from project.operations.models import Operation, State
from project.operations.planning import listed
from project.operations.run import Run


class ChildFailed(kinds.Final):
    pass


def wait_for(run: Run, children: Iterable[Operation]) -> kinds.Wait | None:
    """None once all have succeeded. Raises as soon as one has ended otherwise. A child's question is asked here too."""
    found = list(run.operation.owned.brief().filter(id__in=[child.id for child in children]).order_by("id"))
    if failed := next((child for child in found if child.is_finished and child.state != State.SUCCEEDED), None):
        why = headline(failed.error) if failed.error else failed.reason
        raise ChildFailed(f"Operation {failed.id} ({failed.title}) did not succeed. {why}")
    return waiting([child for child in found if not child.is_finished])


def disown(run: Run, children: Iterable[Operation]) -> None:
    """For those that the parent has dealt with, as by undoing them. They no longer count, and their keys are free."""
    with run.writing():
        run.operation.owned.filter(id__in=[child.id for child in children]).update(child_key="")


def waiting(unfinished: list[Operation]) -> kinds.Wait | None:
    """For a parent that judges its children's ends itself."""
    for child in unfinished:
        if question := child.asked:
            text = f"Operation {child.id} ({child.title}) asks: {question.text}"
            return kinds.ask(replace(question, name=child.wait_id, text=text, asks_for=child.id))
    names = listed(f"{child.id}{' (paused)' * (child.state == State.PAUSED)}" for child in unfinished)
    return kinds.Wait(f"Waiting for operation{'s' * (len(unfinished) > 1)} {names}.") if unfinished else None


def _join(run: Run) -> kinds.Outcome:
    if not run.operation.ends_as:
        return wait_for(run, run.operation.owned.only("id")) or kinds.Done()
    with run.writing() as now:
        transitions.call_off_children(run.operation, now)
        return waiting(list(run.operation.owned.unfinished().brief().order_by("id"))) or kinds.Done()


# The `children` of a kind that has any. The engine adds it where the operation would otherwise end before them.
JOIN: kinds.StepKind = kinds.StepKind("children", "Wait for what it started", _join, is_brief=True)
