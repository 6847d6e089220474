"""What a step is given: its operation, and the only ways to write while it holds the lease."""

import copy
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Generic

from django.conf import settings
from django.utils import timezone
from typing_extensions import TypeVar

from project.common.trees import Tree
from project.live import feed
from project.operations import leases, logs
from project.operations.interruptions import Interruption, LeaseLost, ShuttingDown
from project.operations.models import Operation, Step
from project.operations.planning import Plan
from project.operations.progress import Progress
from project.operations.stored import Memo, Request
from project.processes import children, deadman
from project.storage import keys
from project.storage.prepared import prepared
from project.storage.transactions import is_writing, writing

# From when the watchdog signals a child until the lease runs out: the grace period, and a second for slow machines.
STOPPING_SECONDS = children.GRACE_SECONDS + 1

# Covariant, so that shared steps can ask for only the fields that they use.
Request_co = TypeVar("Request_co", bound=Request, covariant=True, default=Request)
Memo_co = TypeVar("Memo_co", bound=Memo, covariant=True, default=Memo)

Closing = Callable[[datetime], None]

_with_id = prepared(lambda id: Operation.objects.filter(id=id))


@dataclass(frozen=True)
class Answer:
    by: str
    skips: bool


class Run(Generic[Request_co, Memo_co]):
    def __init__(
        self,
        operation: Operation,
        progress: Progress,
        step: Step,
        types: tuple[type[Request_co], type[Memo_co]],
        claimed_at: float,
        must_stop: Callable[[], bool],
    ) -> None:
        self.operation = operation
        self.step = step
        self.masker = keys.new_masker()  # whatever it has learnt is hidden in the log and in errors
        self.at_hand: object = None  # what a step leaves for the next one, should this worker run that too
        self.closings: list[Closing] = []  # run in the transaction that records how the step ended, however it did
        self.progress = progress
        self.opened: list[Any] = []  # what the step's `opening` returned, once it has
        self.has_had_effect = self.has_logged = False  # in this step
        self.is_ahead = False  # the end of an earlier step may not be stored yet
        self.renewed_at = self._claimed_at = claimed_at
        self.step_ends_by = claimed_at
        self.interruption: type[Interruption] | None = None
        self.changing = threading.RLock()  # keeps the heartbeat from storing what is half changed or rolled back
        self._request_type, self._memo_type = types
        self._memo: Memo_co | None = None
        self._lease = operation.lease
        self._must_stop = must_stop
        self._is_fenced = self._has_chunks = False
        self._lines: list[str] = []
        self._lines_lock = threading.Lock()

    @cached_property
    def request(self) -> Request_co:
        return self._request_type.read(self.operation.request)

    @property
    def memo(self) -> Memo_co:
        """What a step assigns is stored when it returns. If it raises, only what `remember` stored remains."""
        if self._memo is None:
            self._memo = self._memo_type.read(copy.deepcopy(self.operation.memo))
        return self._memo

    @property
    def request_id(self) -> str:
        """A person's retry makes a new request. A back-off or a takeover does not."""
        return f"{self.operation.uid}/{self.operation.retries}"

    def log(self, text: str) -> None:
        with self._lines_lock:
            self._lines.append(text)
            self.has_logged = True

    def remember(self) -> None:
        """Stores the memo now. Call it before an effect that a later attempt has to know of."""
        self._update(memo=self.memo.stored())

    def note_namespaces(self, namespaces: Iterable[str]) -> None:
        self._update(other_namespaces=sorted({*self.operation.other_namespaces, *namespaces}))

    def record_plan(self, plan: Plan) -> None:
        if (shown := plan.shown()) != self.operation.plan:
            self._update(plan=shown)

    def answer_to(self, question: str) -> Answer | None:
        """What a person said to the wait of this name. It is used up once the step asks under another name."""
        answer = self.operation.answer
        return Answer(answer["by"], answer["skips"]) if answer.get("question") == question else None

    def approver_of(self, question: str) -> str:
        """Who approved the wait of this name, or empty. It holds for that wait only, until a person's retry."""
        return str(self.operation.approvals.get(question, ""))

    def require_cleanup(self, name: str = "") -> None:
        if name:
            self.memo.cleanup = name
        self._update(needs_cleanup=True, memo=self.memo.stored())

    @contextmanager
    def writing(self) -> Iterator[datetime]:
        """A transaction that only the lease's holder can commit. If it is rolled back, so is the memo."""
        before, was_ahead = self.memo.stored(), self.is_ahead
        try:
            with self.fenced() as now:
                yield now
                self.is_ahead = False
        except BaseException:
            self._memo, self.is_ahead = self._memo_type.read(before), was_ahead
            raise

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
        if self.is_ahead:  # or a crash would repeat earlier steps after this one's effect
            with self.fenced():
                pass
            self.is_ahead = False
        self.has_had_effect = True

    # The rest is for the worker.

    @contextmanager
    def fenced(self, *, is_claim: bool = False, shows_steps: bool = True) -> Iterator[datetime]:
        """It ends with one update of the operation, which takes the lease, and stores the steps that have changed.

        Nobody can take over while the transaction lasts, so it makes no difference that the check comes last.
        """
        with ExitStack() as afterwards, writing() as now:
            if self._is_fenced:  # by this thread, since it has the write lock
                yield now
                return
            afterwards.enter_context(self._undone_on_failure())
            try:
                self._is_fenced = True
                self.operation.fence = None if is_claim else self._is_ours(now)
                yield now
                self.operation.store()
                if shows_steps and self.progress.store():
                    self.operation.announce()
            finally:
                self._is_fenced = False

    def reload(self, now: datetime) -> Operation:
        """Learns what others have asked of the operation meanwhile."""
        is_renewed, fresh = self._is_renewed(), next(iter(_with_id(self.operation.id)), None)
        if not fresh or fresh.lease != self._lease or not (is_renewed or (fresh.lease_until or now) > now):
            raise LeaseLost
        self.operation.catch_up(fresh)
        if self._is_fenced and is_writing():
            self.operation.fence = None
        return self.operation

    def unstored_memo(self) -> Tree | None:
        """The memo, if the step has changed it since it was last stored."""
        assigned = None if self._memo is None else self._memo.stored()
        return None if assigned == self.operation.memo else assigned

    def advance(self, step: Step) -> None:
        """The next step reads the memo as another worker would."""
        self.step, self._memo, self.opened = step, None, []
        self.has_had_effect = self.has_logged = False
        self._has_chunks = bool(step.attempts or step.waiting_since)

    def die_before_takeover(self) -> None:
        """Unless the lease is renewed. By then the watchdogs have killed the children too."""
        deadman.arm(self.valid_until() + children.GRACE_SECONDS)

    def renew(self) -> None:
        """Waits for no other write."""
        asked_at = time.monotonic()
        leases.renew(self._lease)
        if not Operation.objects.filter(id=self.operation.id, **self._is_ours(timezone.now())).exists():
            raise LeaseLost
        self.renewed_at = asked_at
        self.die_before_takeover()

    @property
    def has_news(self) -> bool:
        return bool(self._lines) or not self.progress.is_stored

    def flush_log(self) -> None:
        with self.fenced():
            with self._lines_lock:
                lines, self._lines = self._lines, []
            if lines:
                (logs.extend if self._has_chunks else logs.begin)(self.step, self.masker.text("\n".join(lines)))
                self._has_chunks = True
                feed.publish(self.operation.topic)

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        with self.changing:
            before, marked = dict(vars(self.operation)), self.progress.marked
            try:
                yield
            except BaseException:
                vars(self.operation).update(before, fence=None)
                self.progress.go_back_to(marked)
                raise

    def _is_ours(self, now: datetime) -> dict[str, Any]:
        return {"lease": self._lease} if self._is_renewed() else {"lease": self._lease, "lease_until__gt": now}

    def _is_renewed(self) -> bool:
        """Which the row does not show. Raises if the latest renewal has run out."""
        if time.monotonic() > self.renewed_at + settings.LEASE_SECONDS:
            raise LeaseLost
        return self.renewed_at > self._claimed_at

    def _update(self, **fields: Any) -> None:
        with self.fenced():
            for name, value in fields.items():
                setattr(self.operation, name, value)
