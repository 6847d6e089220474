"""An operation's steps while a worker has it. They change in memory, and are stored with its next write."""

from datetime import datetime, timedelta
from typing import Any

from project.operations.models import STEPS_DONE, Step, StepState
from project.storage import prepared

_CHANGING = ("state", "note", "attempts", "started_at", "deadline", "waiting_since", "finished_at")
_COLUMNS = ("id", "operation_id", "position", "name", "title", *_CHANGING)


class Progress:
    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        # The heartbeat stores too, so it gets a copy that is replaced whole.
        self.marked = self._copy()
        self._written: list[dict[str, Any]] = self.marked

    def current(self, *, is_ending: bool = False) -> Step | None:
        left = [step for step in self._steps if step.state not in STEPS_DONE]
        return left[-1 if is_ending else 0] if left else None

    def begin(self, step: Step, timeout: float, now: datetime) -> None:
        if step.state != StepState.WAITING:
            step.started_at = now
        step.state, step.note, step.finished_at, step.attempts = StepState.RUNNING, "", None, step.attempts + 1
        step.deadline = now + timedelta(seconds=timeout)
        self.mark()

    def complete(self, step: Step, state: StepState, note: str, now: datetime) -> None:
        step.state, step.note, step.finished_at, step.waiting_since = state, note, now, None

    def skip(self, names: tuple[str, ...], after: Step) -> None:
        for step in self._steps:
            if step.position > after.position and step.name in names:
                step.state = StepState.SKIPPED

    def rewind(self, name: str) -> None:
        for step in self._steps[[step.name for step in self._steps].index(name) :]:
            step.state, step.note, step.finished_at, step.waiting_since = StepState.PENDING, "", None, None

    def mark(self) -> None:
        """What has changed so far may be stored."""
        self.marked = self._copy()

    @property
    def is_stored(self) -> bool:
        return self.marked == self._written

    def store(self) -> bool:
        """Inside a transaction. Tells whether there was anything to store."""
        marked, written = self.marked, self._written
        changed = [Step(**columns) for columns in marked if columns not in written]
        prepared.insert(changed, ["id"], _CHANGING)
        self._written = marked
        return bool(changed)

    def go_back_to(self, marked: list[dict[str, Any]]) -> None:
        """After a rollback, which leaves in doubt what is stored."""
        self.marked, self._written = marked, []

    def _copy(self) -> list[dict[str, Any]]:
        return [{name: getattr(step, name) for name in _COLUMNS} for step in self._steps]
