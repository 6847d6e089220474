"""A rollout as stages of clusters. Without an operation, it is the picture of a preview."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from project.operations.models import STEPS_DONE, Operation, State, Step, StepState
from project.operations.rollouts import UNDO_STAGE, Action, PlannedStage
from releases_app.stacks.desired import order
from releases_app.stacks.models import Placement

LISTED = 6  # releases in each cluster; the others are counted
ROLLING_OUT, PENDING, NOT_RUN = "rolling out", "pending", "not run"

# The states that are listed last, the quietest first. Any other is trouble, or work under way.
_QUIET = (Action.UNCHANGED, Action.ORPHAN, NOT_RUN, PENDING, State.SUCCEEDED, Placement.UNDONE, State.CANCELLED)


@dataclass(frozen=True)
class Cell:
    """A release in one cluster."""

    placement: Placement
    state: str

    @property
    def operation(self) -> Operation | None:
        return self.placement.undo or self.placement.operation

    @property
    def has_failed(self) -> bool:
        """Its state no longer says so once it is undone."""
        return bool(self.placement.operation and self.placement.operation.state == State.FAILED)

    @property
    def urgency(self) -> int:
        test = self.placement.test
        if self.has_failed or (test and test.state == State.FAILED):
            return len(_QUIET) + 1
        is_quiet = self.state in _QUIET and (not test or test.is_finished)
        return _QUIET.index(self.state) if is_quiet else len(_QUIET)


@dataclass(frozen=True)
class Box:
    cluster: str
    cells: list[Cell]
    counts: list[tuple[str, int]]  # by state; empty if `cells` has them all


@dataclass(frozen=True)
class Phase:
    title: str
    state: str
    detail: str
    share: float | None = None  # how much of it is done, while it runs


@dataclass(frozen=True)
class Stage:
    name: str
    state: str  # empty in a preview
    phases: list[Phase]
    boxes: list[Box]


def status(operation: Operation) -> str:
    """A rollout passes between running and waiting all the time, which tells nobody anything."""
    is_under_way = operation.status in (State.QUEUED, State.RUNNING, State.WAITING) and operation.started_at
    if is_under_way and not (operation.state == State.QUEUED and operation.reason):
        return "stopping" if operation.ends_as else ROLLING_OUT
    return operation.status


def cell(placement: Placement, operation: Operation | None) -> Cell:
    state = placement.state
    return Cell(placement, NOT_RUN if state == PENDING and _has_stopped(operation) else state)


def stages(
    planned: Sequence[PlannedStage],
    placements: Sequence[Placement],
    operation: Operation | None = None,
    steps: Sequence[Step] = (),
    healthy_since: datetime | None = None,
) -> list[Stage]:
    cells, own_steps = defaultdict[str, list[Cell]](list), defaultdict[str, dict[str, Step]](dict)
    for each in placements:
        cells[each.stage].append(cell(each, operation))
    for (_, stage), step in zip(order.agenda(planned), steps, strict=False):
        own_steps[stage.name if stage else ""][step.name] = step
    return [
        Stage(
            stage.name,
            _state(operation, own_steps[stage.name], cells[stage.name]) if operation else "",
            _phases(stage, cells[stage.name], operation, own_steps[stage.name], healthy_since),
            _boxes(stage, cells[stage.name]),
        )
        for stage in planned
    ]


def length(seconds: float) -> str:
    """In its two largest units."""
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), ("h", "min", "s"), strict=True)
    return " ".join([f"{count} {unit}" for count, unit in parts if count][:2]) or "0 s"


def _has_stopped(operation: Operation | None) -> bool:
    return bool(operation and (operation.is_finished or operation.ends_as))


def _state(operation: Operation, steps: Mapping[str, Step], cells: Sequence[Cell]) -> str:
    states, changed = {step.state for step in steps.values()}, {each.state for each in cells if each.operation}
    if StepState.FAILED in states:
        return State.FAILED if _has_stopped(operation) else status(operation)
    if undoing := next((each for each in ("undoing", "not undone", Placement.UNDONE) if each in changed), ""):
        return undoing
    if states <= {*STEPS_DONE}:
        return "passed"
    if states == {StepState.PENDING}:
        return NOT_RUN if _has_stopped(operation) else PENDING
    return "stopped" if _has_stopped(operation) else status(operation)


def _boxes(stage: PlannedStage, cells: Sequence[Cell]) -> list[Box]:
    by_cluster: dict[str, list[Cell]] = {cluster: [] for cluster in stage.clusters}
    for each in cells:
        by_cluster.setdefault(each.placement.cluster, []).append(each)
    return [
        Box(cluster, own, [])
        if len(own) <= LISTED
        else Box(
            cluster,
            sorted(own, key=lambda each: -each.urgency)[:LISTED],
            Counter(each.state for each in own).most_common(),
        )
        for cluster, own in by_cluster.items()
    ]


def _phases(
    stage: PlannedStage,
    cells: Sequence[Cell],
    operation: Operation | None,
    steps: Mapping[str, Step],
    healthy_since: datetime | None,
) -> list[Phase]:
    def state(name: str, has_work: object) -> str:
        found = steps[name].state if name in steps else PENDING
        if found == PENDING:
            return StepState.SKIPPED if not has_work else NOT_RUN if _has_stopped(operation) else PENDING
        if found in (StepState.RUNNING, StepState.WAITING) and operation:
            return now if (now := status(operation)) != ROLLING_OUT else StepState.RUNNING
        return found

    def counting(title: str, name: str, children: Sequence[bool], verb: str, none: str) -> Phase:
        """`children` tells of each whether it has succeeded."""
        its, done, count = state(name, children), sum(children), len(children)
        if not count or its == StepState.SKIPPED:
            return Phase(title, StepState.SKIPPED, none)
        detail = f"{done} of {count} {verb}" if operation else f"{count} release{'s' * (count != 1)}"
        return Phase(title, its, detail, done / count if its == StepState.RUNNING and count > 1 else None)

    changed = [each.placement for each in cells if each.placement.is_changed]
    made = {how: [_is_made(each) for each in changed if each.is_removal == how] for how in (False, True)}
    passed_before, phases = "Passed before, as it is", []
    if stage.approval:
        its = state(order.APPROVE, changed)
        by = steps[order.APPROVE].note.removesuffix(".") if its == StepState.SUCCEEDED else "Asks a person first"
        phases.append(Phase("Approval", its, "Not needed" if its == StepState.SKIPPED else by))
    has_a_pace = len(stage.clusters) > 1 and stage.name != UNDO_STAGE
    pace = f", {stage.at_once} cluster{'s' * (stage.at_once > 1)} at once" * has_a_pace
    phases.append(counting(f"Changes{pace}", order.DEPLOY, made[False], "made", "None"))
    if stage.tests:
        has_passed = state(order.TEST, True) == StepState.SUCCEEDED
        tested = [each.placement for each in cells if each.placement.has_tests and stage.is_checked]
        tests = [has_passed or bool(each.test and each.test.state == State.SUCCEEDED) for each in tested]
        phases.append(
            counting("Tests", order.TEST, tests, "passed", "No chart has any" if stage.is_checked else passed_before)
        )
    if stage.soak:
        its = state(order.SOAK, stage.is_checked)
        phases.append(
            Phase("Soak", its, passed_before) if its == StepState.SKIPPED else _soak(stage, its, healthy_since)
        )
    if made[True]:
        phases.append(counting("Removals", order.FINISH, made[True], "made", ""))
    return phases


def _is_made(placement: Placement) -> bool:
    return (placement.operation.state if placement.operation else placement.outcome) == State.SUCCEEDED


def _soak(stage: PlannedStage, state: str, healthy_since: datetime | None) -> Phase:
    if state != StepState.RUNNING:
        return Phase("Soak", state, f"{'Stayed healthy for ' * (state == StepState.SUCCEEDED)}{length(stage.soak)}")
    if not healthy_since:
        return Phase("Soak", state, f"{length(stage.soak)}, once all is healthy", 0)
    elapsed = int(min((timezone.now() - healthy_since).total_seconds(), stage.soak))
    return Phase("Soak", state, f"{length(elapsed)} done, {length(stage.soak - elapsed)} left", elapsed / stage.soak)
