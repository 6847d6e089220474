"""What a rollout does in which order."""

from collections.abc import Sequence
from typing import NamedTuple

from project.common import waves
from project.operations.planning import PlannedStep
from project.operations.rollouts import PlannedStage

BEGIN, APPROVE, CHECK, DEPLOY, TEST, SOAK, FINISH = "begin", "approve", "check", "deploy", "test", "soak", "finish"
TITLES = {
    BEGIN: "Begin",
    APPROVE: "Get approval",
    CHECK: "Check that the plan holds",
    DEPLOY: "Change the releases",
    TEST: "Run the charts' tests",
    SOAK: "See that they stay healthy",
    FINISH: "Remove what is to go, and finish",
}


class Part(NamedTuple):
    key: str
    after: Sequence[str]
    is_started: bool
    is_done: bool


def agenda(stages: Sequence[PlannedStage]) -> list[tuple[PlannedStep, PlannedStage | None]]:
    """Each step of the operation, with its stage."""
    found: list[tuple[PlannedStep, PlannedStage | None]] = [(PlannedStep(BEGIN, TITLES[BEGIN]), None)]
    for stage in stages:
        wanted = {APPROVE: stage.approval, CHECK: True, DEPLOY: True, TEST: stage.tests, SOAK: stage.soak, FINISH: True}
        lead = f"{stage.name}: " * (len(stages) > 1)
        found += [(PlannedStep(name, lead + TITLES[name]), stage) for name, is_wanted in wanted.items() if is_wanted]
    return found


def due(parts: Sequence[Part]) -> list[str]:
    """Those to start now. Each of `parts` comes after those that it names."""
    known, passed = {part.key for part in parts}, set[str]()
    needs = {part.key: known.intersection(part.after) for part in parts}
    for part in parts:  # one with nothing to do still stands between those before it and those after it
        if part.is_done and needs[part.key] <= passed:
            passed.add(part.key)
    idle = (part.key for part in parts if not (part.is_started or part.is_done))
    return waves.turn(waves.all_at_once(idle), passed, needs=needs)
