"""Who changed something: in a history of values, and for a form that was opened before the change."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from ninja import Field, Schema

from project.accounts.models import AuditEntry
from project.common.value_changes import ValueChange
from project.operations.models import Operation, StepState

PERSON, HOOK, CONTROLLER, OUTSIDE, UNKNOWN = "person", "hook", "controller", "outside", "unknown"


@dataclass(frozen=True)
class Edit:
    at: datetime
    source: str
    by: str
    operation_id: int | None
    changes: list[ValueChange]
    note: str = ""
    revision: int | None = None

    @property
    def author(self) -> "Author":
        return Author.of(self.source, self.by, self.at, self.operation_id)


@dataclass(frozen=True)
class Author:
    name: str
    at: datetime
    operation_id: int | None = None

    @classmethod
    def of(cls, source: str, by: str, at: datetime, operation_id: int | None = None) -> "Author":
        names = {
            PERSON: by,
            HOOK: f"The hook {by}",
            CONTROLLER: "The controller",
            OUTSIDE: "Someone outside Quarterdeck" + (f", with {by}" if by else ""),
        }
        return cls(names.get(source, "Someone"), at, operation_id)


def audited(target: str, *actions: str) -> Callable[[datetime], list[Author]]:
    """Who has done one of these to the target since a given moment."""
    entries = AuditEntry.objects.filter(target=target, action__in=actions).order_by("id")
    return lambda since: [Author(entry.actor, entry.at) for entry in entries.filter(at__gte=since)]


def requesters(operations: QuerySet[Operation], step: str, since: datetime) -> list[Author]:
    """Who asked for those that have run the step which writes the resource. They may have asked much earlier."""
    found = operations.exclude(requested_by="").filter(steps__name=step)
    writes = found.values_list("requested_by", "steps__started_at", "steps__finished_at", "steps__state", "id")
    return [
        Author(by, started, number)
        for by, started, finished, state, number in writes.order_by("id")
        if started and state != StepState.FAILED and (finished or since) >= since
    ]


class ValueChangeOut(Schema):
    path: str = Field(description="With dots. A list counts as one value.")
    action: str = Field(description="added, changed or removed.")
    before: Any
    after: Any


class EditOut(Schema):
    at: datetime
    source: str = Field(description="person, hook, controller, outside, or unknown if its operation is no longer kept.")
    by: str = Field(description="The person, token or hook; for `outside` the program, where Kubernetes names it.")
    operation_id: int | None
    revision: int | None = Field(description="Only for a release.")
    note: str
    changes: list[ValueChangeOut] = Field(description="With secrets masked.")
