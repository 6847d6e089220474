"""What a step is given: its operation, and the only ways to write while it holds the lease."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings

from project.common.trees import Tree
from project.live import feed
from project.operations import logs
from project.operations.models import Operation, Step
from project.processes import children, deadman
from project.storage import keys
from project.storage.transactions import writing

# From when the watchdog signals a child until the lease runs out: the grace period, and a second for slow machines.
STOPPING_SECONDS = children.GRACE_SECONDS + 1


class Interruption(BaseException):
    """Ends a step from outside. Not an `Exception`, so that a step's own handlers let it through."""


class LeaseLost(Interruption):
    pass


class Cancelled(Interruption):
    pass


class ShuttingDown(Interruption):
    pass


@dataclass(frozen=True)
class Answer:
    by: str
    skips: bool


class Run:
    def __init__(self, operation: Operation, step: Step, claimed_at: float, must_stop: Callable[[], bool]) -> None:
        self.operation = operation
        self.step = step
        self.masker = keys.new_masker()  # whatever it has learnt is hidden in the log and in errors
        self.at_hand: object = None  # what a step leaves for the next one, should this worker run that too
        self.renewed_at = claimed_at
        self.step_ends_by = claimed_at
        self.interruption: type[Interruption] | None = None
        self._lease = operation.lease
        self._must_stop = must_stop
        self._lines: list[str] = []
        self._lines_lock = threading.Lock()

    @property
    def request(self) -> Tree:
        request: Tree = self.operation.request
        return request

    @property
    def memo(self) -> Tree:
        memo: Tree = self.operation.memo
        return memo

    @property
    def request_id(self) -> str:
        """A person's retry makes a new request. A back-off or a takeover does not."""
        return f"{self.operation.uid}/{self.operation.retries}"

    def log(self, text: str) -> None:
        with self._lines_lock:
            self._lines.append(text)

    def remember(self, **notes: Any) -> None:
        self._update(memo={**self.memo, **notes})

    def note_namespaces(self, namespaces: Iterable[str]) -> None:
        self._update(other_namespaces=sorted({*self.operation.other_namespaces, *namespaces}))

    def record_plan(self, plan: Tree) -> None:
        self._update(plan=plan)

    def answer_to(self, question: str) -> Answer | None:
        """What a person said to the wait of this name. It is used up once the step asks under another name."""
        answer = self.operation.answer
        return Answer(answer["by"], answer["skips"]) if answer.get("question") == question else None

    def approver_of(self, question: str) -> str:
        """Who approved the wait of this name, or empty. It holds for that wait only, until a person's retry."""
        return str(self.operation.approvals.get(question, ""))

    def require_cleanup(self, name: str = "") -> None:
        if name:
            self.remember(cleanup=name)
        self._update(needs_cleanup=True)

    @contextmanager
    def writing(self) -> Iterator[datetime]:
        """A transaction that only the lease's holder can enter."""
        with writing() as now:
            if not self.held(now).exists():
                raise LeaseLost
            yield now

    def valid_until(self) -> float:
        return self.renewed_at + float(settings.LEASE_SECONDS) - STOPPING_SECONDS

    def check(self) -> None:
        """Call it before writing to a cluster. Running a child process does so all the time."""
        if self.interruption:
            raise self.interruption
        if time.monotonic() > self.valid_until():
            raise LeaseLost
        if self._must_stop():
            raise ShuttingDown

    # The rest is for the worker.

    def held(self, now: datetime) -> Any:
        return Operation.objects.filter(id=self.operation.id, lease=self._lease, lease_until__gt=now)

    def die_before_takeover(self) -> None:
        """Unless the lease is renewed. By then the watchdogs have killed the children too."""
        deadman.arm(self.valid_until() + children.GRACE_SECONDS)

    def renew(self) -> None:
        asked_at = time.monotonic()
        with writing() as now:
            if not self.held(now).update(lease_until=now + timedelta(seconds=settings.LEASE_SECONDS)):
                raise LeaseLost
        self.renewed_at = asked_at
        self.die_before_takeover()

    def flush_log(self) -> None:
        if not self._lines:
            return
        with self.writing():
            with self._lines_lock:
                lines, self._lines = self._lines, []
            if lines:
                logs.extend(self.step, self.masker.text("\n".join(lines)))
                feed.publish(f"operation:{self.operation.id}")

    def _update(self, **fields: Any) -> None:
        with writing() as now:
            if not self.held(now).update(**fields):
                raise LeaseLost
        for name, value in fields.items():
            setattr(self.operation, name, value)
