"""One entry of a history of values, as releases and modules both show it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ninja import Field, Schema

from project.common.value_changes import ValueChange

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
