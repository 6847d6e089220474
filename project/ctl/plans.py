"""Showing a release's plan, and what it means for the exit code."""

from collections.abc import Iterable, Iterator

from project.common.trees import Tree
from project.operations.planning import other_notes


def is_refused(plan: Tree, accepted: Iterable[str] = ()) -> bool:
    standing = {refusal["id"].lower() for refusal in plan["refusals"]} - {name.lower() for name in accepted}
    return bool(standing) or any(premise["state"] == "failed" for premise in plan["premises"])


def has_changes(plan: Tree) -> bool:
    return bool(plan["values_diff"] or _changes(plan))


def lines(plan: Tree) -> Iterator[str]:
    yield f"Plan {plan['id']} for {plan['target']}" + (f", with chart {plan['chart']}" if plan["chart"] else "")
    if plan["values_diff"]:
        yield f"\nValues\n{plan['values_diff'].rstrip()}"
    for change in _changes(plan):
        restarts = ", which restarts its pods" if change["restarts"] else ""
        yield f"\n{change['action'].capitalize()} {change['kind']} {change['name']}{restarts}"
        yield change["diff"].rstrip() or change["because"]
    yield ""
    for note in other_notes(plan):
        yield f"Note: {note}"
    for unknown in plan["unknowns"]:
        yield f"Not known: {unknown}"
    if plan["dropped_values"]:
        yield f"Dropped values: {', '.join(plan['dropped_values'])}"
    yield from map(loss_line, plan["losses"])
    for premise in plan["premises"]:
        if premise["state"] != "met":
            yield f"Premise {premise['name']} ({premise['state']}): {premise['title']}. {premise['detail']}"
    for refusal in plan["refusals"]:
        yield f"Refused: {refusal['id']}: {refusal['message']}"
    counts = ", ".join(f"{count} to {action}" for action, count in _counts(plan).items())
    yield f"Objects: {counts}." if counts else "Only the values change." if has_changes(plan) else "No changes."


def loss_line(loss: Tree) -> str:
    return f"LOSS OF DATA: {loss['kind']} {loss['name']}. {loss['reason']}"


def _changes(plan: Tree) -> list[Tree]:
    return [change for change in plan["changes"] if change["action"] != "keep"]


def _counts(plan: Tree) -> dict[str, int]:
    actions = [change["action"] for change in _changes(plan)]
    return {action: actions.count(action) for action in sorted(set(actions))}
