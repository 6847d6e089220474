"""Showing a release's plan, and what it means for the exit code."""

from collections import Counter
from collections.abc import Iterable, Iterator

from project.ctl import diffs
from project.ctl.report import loss_line
from project.operations.checklist import MET, Premise
from project.operations.planning import Plan


def is_refused(plan: Plan, accepted: Iterable[str] = ()) -> bool:
    standing = {name.lower() for name in plan.refusal_ids} - {name.lower() for name in accepted}
    return bool(standing or plan.checklist.failed)


def has_changes(plan: Plan) -> bool:
    return bool(plan.values_diff or plan.writes)


def lines(plan: Plan, *, full: bool = False) -> Iterator[str]:
    name = f"Plan {plan.id}" if plan.id else "Plan"
    yield name + (f" for {plan.target}" if plan.target else "") + (f", with chart {plan.chart}" if plan.chart else "")
    for title, kind, diff in parts(plan):
        yield f"\n{title}\n{diffs.shown(diff, kind, full=full)}"
    yield ""
    for note in plan.notes:
        yield f"Note: {note}"
    for unknown in plan.unknowns:
        yield f"Not known: {unknown}"
    if plan.dropped_values:
        yield f"Dropped values: {', '.join(plan.dropped_values)}"
    for loss in plan.losses:
        yield loss_line(loss.kind, loss.name, loss.reason)
    yield from (premise_line(premise) for premise in plan.checklist.premises if premise.state != MET)
    for refusal in plan.refusals:
        yield f"Refused: {refusal.id}: {refusal.message}"
    actions = Counter(change.action for change in plan.writes)
    counts = ", ".join(f"{count} to {action}" for action, count in sorted(actions.items()))
    yield f"Objects: {counts}." if counts else "Only the values change." if has_changes(plan) else "No changes."


def parts(plan: Plan, namespace: str = "") -> Iterator[tuple[str, str, str]]:
    """The title, kind and diff of each. With `namespace`, a title names any other one."""
    if plan.values_diff:
        yield "Values", "", plan.values_diff
    for change in plan.writes:
        name = change.place if namespace not in ("", change.namespace) else change.label
        restarts = ", which restarts its pods" if change.restarts else ""
        yield f"{change.action.capitalize()} {name}{restarts}", change.kind, change.diff.rstrip() or change.because


def premise_line(premise: Premise) -> str:
    """Its title says what should hold, and so would contradict the detail of one that does not."""
    said = premise.detail if premise.state != MET and premise.detail else f"{premise.title}. {premise.detail}"
    return f"Premise {premise.name} ({premise.state}): {said}"
