"""What an operation keeps between its steps, typed. Each kind of operation has a subclass of `Request` and of `Memo`.

A field's name is its key in the database, so renaming one takes a migration. Steps that several kinds share declare
their fields in a subclass of their own, which those kinds mix in.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from project.common.errors import Conflict
from project.common.trees import Tree, digest

Shape = TypeVar("Shape")


class Unreadable(Conflict):
    """Ends even an operation that converges, since no attempt would read anything else."""


adapter_of: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def read_as(shape: type[Shape], stored: object) -> Shape:
    """Pydantic's own error quotes its input, so it must not even be this one's context."""
    try:
        read: Shape = adapter_of(shape).validate_python(stored)
        return read
    except ValidationError as error:
        # Only the outermost names are ours. Those within may be a user's keys.
        fields = sorted({str(each["loc"][0]) for each in error.errors() if each["loc"]})
    where = f" (at {', '.join(fields)})" if fields else ""
    raise Unreadable(f"What was stored for this change cannot be read{where}. Request the change again.")


class Stored(BaseModel):
    """Keys that a class does not declare are kept, so a base class can read and write what a subclass stored."""

    model_config = ConfigDict(extra="allow", hide_input_in_errors=True, ser_json_inf_nan="constants", defer_build=True)

    @classmethod
    def read(cls, stored: object) -> Self:
        return read_as(cls, stored)

    def stored(self) -> Tree:
        return self.model_dump(mode="json", exclude_defaults=True)

    def __repr_args__(self) -> Iterable[tuple[str, Any]]:
        return ()  # values and credentials must not reach a log


class Request(Stored):
    """What was asked for. It never changes once it is submitted."""

    model_config = ConfigDict(frozen=True)

    scopes: list[str] = []  # of whoever asked, if they are limited
    planned_inputs: dict[str, str] = {}  # of the preview that it is bound to, as `Plan.inputs` has them
    shown_losses: list[str] = []  # the ids of the losses that its requester saw in the plan that they named
    accept_refusals: list[str] = []
    overrides: dict[str, str] = {}  # an admin's reason for each premise to pass over

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """None is what a request leaves out."""
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @property
    def uncompared(self) -> set[str]:
        """The fields in which it may differ from the preview that it names."""
        return set(Request.model_fields)

    def asks_the_same_as(self, other: "Request") -> bool:
        ours, theirs = (
            each.model_dump(mode="json", exclude_defaults=True, exclude=self.uncompared) for each in (self, other)
        )
        return digest(ours) == digest(theirs)

    def but(self, **fields: object) -> Self:
        return self.read({**self.__dict__, **(self.model_extra or {}), **fields})

    def bound_to(self, inputs: Mapping[str, str]) -> Self:
        """Its operation is refused as stale if any of these has changed."""
        return self.but(planned_inputs={**self.planned_inputs, **inputs})


class Memo(Stored):
    """What steps note for later steps, and for their own next attempt. These fields are the engine's."""

    failed_in_passing: bool = False  # whether the last failure was transient
    is_spent: str = ""  # why a retry could only fail
    lent_lanes: bool = False  # whether its latest wait did
    first_cause: str = ""  # the error that it had ended with, before a person's retry
    cleanup: str = ""  # the name of its clean-up step, if that is not the kind's usual one
    seconded_for: list[str] = []  # each `cluster/namespace` for which a second person approved it, or its parent
