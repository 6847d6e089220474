"""The plans of a rollout, release by release. What is the same in several clusters is said once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from project.common.trees import Tree
from project.operations.checklist import FAILED, MET
from project.operations.models import Operation
from project.operations.planning import UPDATE, ObjectChange, Plan, listed
from project.operations.rollouts import diff_essence
from project.operations.stored import Unreadable
from releases_app.stacks.models import Placement
from releases_app.stacks.web import drawing
from releases_app.stacks.web.drawing import Cell

OPEN_UP_TO_LINES = 60
OPEN_UP_TO_PIECES = 20


@dataclass
class Piece:
    change: ObjectChange  # without a kind, it is that of the values
    is_open: bool
    clusters: list[str] = field(default_factory=list)

    @property
    def lines(self) -> int:
        return self.change.diff.count("\n") + 1


@dataclass(frozen=True)
class ReleasePlan:
    label: str
    namespace: str
    cells: list[Cell]
    moves: list[tuple[str, str, list[str]]]  # each action with its charts, and the clusters
    notes: list[tuple[str, str, list[str]]]  # each status with its text, and the clusters
    pieces: list[Piece]

    @property
    def worst_note(self) -> str:
        return next((each for each in ("failed", "warning") if any(note[0] == each for note in self.notes)), "")


def readable(stored: Tree) -> Plan | None:
    try:
        return Plan.read(stored)
    except Unreadable:
        return None


def by_release(placements: Iterable[Placement]) -> list[list[Placement]]:
    """Those that change come first."""
    found = defaultdict[tuple[str, str], list[Placement]](list)
    for each in placements:
        found[each.namespace, each.name].append(each)
    return sorted(found.values(), key=lambda same: not any(each.is_changed for each in same))


def described(
    releases: Iterable[Sequence[Placement]], plans: Mapping[str, Plan | None], operation: Operation | None = None
) -> list[ReleasePlan]:
    """`plans` has one for each placement, by its release's key."""
    return [_described(same, plans, operation) for same in releases]


def _described(same: Sequence[Placement], plans: Mapping[str, Plan | None], operation: Operation | None) -> ReleasePlan:
    moves, notes = defaultdict[tuple[str, str], list[str]](list), defaultdict[tuple[str, str], list[str]](list)
    pieces: dict[object, Piece] = {}
    for each in same:
        charts = " → ".join(dict.fromkeys(filter(None, (each.from_chart, each.chart))))
        moves[each.action, charts].append(each.cluster)
        if not (plan := plans[each.ref.key]):
            notes["warning", "Its plan cannot be read by this version of Quarterdeck."].append(each.cluster)
            continue
        for note in dict.fromkeys(_notes(plan)):
            notes[note].append(each.cluster)
        values = [ObjectChange("", "", "", "Values", UPDATE, diff=plan.values_diff)] * bool(plan.values_diff)
        for change in (*values, *plan.changes):
            key = (change.identity, change.action, change.restarts, change.because, diff_essence(change.diff))
            is_open = _is_worth_opening(change) and len(pieces) < OPEN_UP_TO_PIECES
            pieces.setdefault(key, Piece(change, is_open)).clusters.append(each.cluster)
    return ReleasePlan(
        f"{same[0].namespace}/{same[0].name}",
        same[0].namespace,
        [drawing.cell(each, operation) for each in same],
        [(*move, clusters) for move, clusters in moves.items()],
        [(*note, clusters) for note, clusters in notes.items()],
        sorted(pieces.values(), key=lambda piece: (bool(piece.change.kind), piece.change.identity)),
    )


def _is_worth_opening(change: ObjectChange) -> bool:
    is_short = change.diff.count("\n") < OPEN_UP_TO_LINES and change.kind != "CustomResourceDefinition"
    return bool(change.because) or (change.action == UPDATE and is_short)


def _notes(plan: Plan) -> Iterator[tuple[str, str]]:
    """All that a single change's plan shows beside its diffs, but for the premises that hold."""
    yield from (("failed", f"Loss of data in {each.label}: {each.reason}") for each in plan.losses)
    yield from (("failed", f"A dry run refuses {each.label}: {each.message}") for each in plan.refusals)
    for each in plan.checklist.premises:
        if each.state != MET:
            why = f" Overridden: {each.override_reason}" * bool(each.override_reason)
            yield "failed" if each.state == FAILED else "warning", f"Premise `{each.name}`: {each.detail}{why}"
    yield from (("warning", each) for each in plan.notes)
    if plan.dropped_values:
        yield "warning", f"These supplied values go back to their defaults: {', '.join(plan.dropped_values)}."
    yield from (("warning", f"The plan cannot know this. {each}") for each in plan.unknowns)
    if hooks := ", ".join(f"{each.kind} {each.name} ({each.event})" for each in plan.hooks):
        yield "", f"Chart hooks that run: {hooks}."
    if plan.pull_secrets:
        yield "", f"Pull secrets, kept outside the release: {', '.join(plan.pull_secrets)}."
    if guard := plan.checklist.guard:
        yield from (("", f"The {it.phase} script `{it.path}` runs in a pod of {it.workload}.") for it in guard.scripts)
        if guard.workloads:
            then = ", or the release is rolled back" * (guard.on_failure == "rollback")  # otherwise the rollout decides
            within = drawing.length(guard.timeout)
            yield "", f"Health gate: {listed(guard.workloads)} must be ready within {within}{then}."
