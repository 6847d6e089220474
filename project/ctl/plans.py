"""Showing a release's plan, and what it means for the exit code."""

from collections import Counter
from collections.abc import Iterable, Iterator

from project.operations.checklist import MET
from project.operations.planning import Plan


def is_refused(plan: Plan, accepted: Iterable[str] = ()) -> bool:
    standing = {name.lower() for name in plan.refusal_ids} - {name.lower() for name in accepted}
    return bool(standing or plan.checklist.failed)


def has_changes(plan: Plan) -> bool:
    return bool(plan.values_diff or plan.writes)


def lines(plan: Plan) -> Iterator[str]:
    yield f"Plan {plan.id} for {plan.target}" + (f", with chart {plan.chart}" if plan.chart else "")
    if plan.values_diff:
        yield f"\nValues\n{plan.values_diff.rstrip()}"
    for change in plan.writes:
        restarts = ", which restarts its pods" if change.restarts else ""
        yield f"\n{change.action.capitalize()} {change.label}{restarts}"
        yield change.diff.rstrip() or change.because
    yield ""
    for note in plan.notes:
        yield f"Note: {note}"
    for unknown in plan.unknowns:
        yield f"Not known: {unknown}"
    if plan.dropped_values:
        yield f"Dropped values: {', '.join(plan.dropped_values)}"
    for loss in plan.losses:
        yield loss_line(loss.kind, loss.name, loss.reason)
    for premise in plan.checklist.premises:
        if premise.state != MET:
            yield f"Premise {premise.name} ({premise.state}): {premise.title}. {premise.detail}"
    for refusal in plan.refusals:
        yield f"Refused: {refusal.id}: {refusal.message}"
    actions = Counter(change.action for change in plan.writes)
    counts = ", ".join(f"{count} to {action}" for action, count in sorted(actions.items()))
    yield f"Objects: {counts}." if counts else "Only the values change." if has_changes(plan) else "No changes."


def loss_line(kind: str, name: str, reason: str) -> str:
    return f"LOSS OF DATA: {kind} {name}. {reason}"
