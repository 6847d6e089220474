"""What the engine consults and tells, but does not import. Each is set when its app is loaded."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Protocol

from project.accounts.roles import Actor
from project.operations.kinds import Kind
from project.operations.models import Operation, OperationQuerySet


class Freezes(Protocol):
    def held(self, operations: Sequence[Operation]) -> list[str]:
        """For each, why it may not take its lanes, or empty."""

    def freed_by(self, emergency: Operation) -> OperationQuerySet:
        """Those that it may need, and that a freeze may therefore no longer hold."""

    def let_through(self, actor: Actor, operation: Operation) -> None:
        """Refuses a person's change under a freeze, or marks it as an emergency. The caller stores it."""

    def emergencies_needed(
        self, actor: Actor, targets: Collection[str], others: Collection[str] = (), passed_at: datetime | None = None
    ) -> object:
        """Raises what `let_through` would."""

    def passed_down(self, parent: Operation, child: Operation) -> datetime | None:
        """The `emergency_at` that the child gets."""


class Approvals(Protocol):
    def is_needed(self, kind: Kind, target: str, others: Collection[str] = (), given: Collection[str] = ()) -> bool:
        """Whether a person's change takes a second person, apart from the places for which that was `given`."""

    def ask(self, requester: str, operation: Operation) -> None: ...

    def may_approve(self, actor: Actor, operation: Operation) -> bool: ...

    def require_second_person(self, actor: Actor, operation: Operation) -> None: ...

    def guarded_places(self, operation: Operation) -> list[str]:
        """Those that a second person's approval of it is for."""


freezes: Freezes
approvals: Approvals
# Tells a pool, by its name, that so many operations wait for it.
broker: Callable[[str, int], None]
# Called like `Kind.on_settled`, for every operation but a routine one that went well.
listeners: list[Callable[[Operation], None]] = []
