"""Writes each step of an upgrade as a Kubernetes Event."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from project.clusters import access
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube import events
from project.operations import kinds
from project.operations.kinds import M, R
from project.operations.run import Run

# The cluster, and a reference to the object that the Events are about.
Subject = Callable[[Run[R, M]], tuple[str, Tree]]


def announced(
    step: kinds.StepKind[R, M], subject: Subject[R, M], reason: str = "Upgrading", failure: str = "ErrUpgrade"
) -> kinds.StepKind[R, M]:
    def emit(run: Run[R, M], reason: str, text: str, warning: bool = False) -> None:
        with suppress(Problem):
            cluster, about = subject(run)
            message = run.masker.text(f"{step.title}: {text}" if text else step.title)
            events.emit(access.client(cluster), about, reason, message, warning=warning)

    def announcing(run: Run[R, M]) -> kinds.Outcome:
        try:
            outcome = step.run(run)
        except Problem as problem:
            emit(run, failure, str(problem), warning=True)
            raise
        if isinstance(outcome, kinds.Done):
            emit(run, reason, outcome.note)
        return outcome

    return replace(step, run=announcing)
