"""A change that a person asks for: its preview, the plan that it names, and how it becomes an operation.

A subject checks the request and says how to plan it. What a plan binds and approves is decided here, for all alike.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Generic, Self

from ninja import Status

from project.accounts import audit, confinement
from project.accounts.roles import ALL_NAMESPACES, Actor, Role
from project.common.errors import Forbidden, Problem, StalePlan
from project.common.targets import Target
from project.controls import approvals, coverage
from project.controls.models import Freeze
from project.operations import kinds, previews, service
from project.operations.kinds import R
from project.operations.models import Operation
from project.operations.planning import Plan
from project.operations.schemas import OperationOut
from project.storage.transactions import writing

_ANYWHERE = (ALL_NAMESPACES,)


def require_previewer(actor: Actor, action: str, plan: object = None) -> None:
    """For a subject whose previews are safe for a planner. A kept plan holds someone else's values."""
    if not actor.has(Role.PLANNER):
        raise Forbidden(
            f"It takes the operator role to {action}, or the planner role to preview that, and {actor.name} has the "
            f"{actor.role} role."
        )
    if plan:
        actor.require(Role.OPERATOR, "name a plan")


@dataclass
class Change(ABC, Generic[R]):
    """A checked request. Nothing is written before `submit`, but for what an operator's preview keeps."""

    actor: Actor
    kind: kinds.Kind[R, Any]
    target: Target
    title: str
    request: R
    _: KW_ONLY
    named: previews.Kept[R] | None = None  # the preview that it is to apply exactly
    asks_about_losses: bool = False  # even about those that the named plan showed
    # As `service.submit` takes them.
    lanes: Mapping[str, bool] | None = None
    cause: str = ""
    supersede_key: str = ""
    audited: str = ""
    # For a change that is made on behalf of something else, such as a revert.
    purpose: str = ""  # its operation's cause and its audit entry begin with this
    warnings: Sequence[str] = ()  # its plan's notes begin with these

    @abstractmethod
    def draw_up(self) -> tuple[Plan, R]:
        """The plan with its inputs, and the request with whatever its operation has to know of that plan."""

    @property
    def is_planned_at_once(self) -> bool:
        """Otherwise submitting plans it only if a freeze or an approval rule needs that, since planning is slow."""
        return False

    def prepare(self) -> None:
        """The first thing that submitting does, once the actor is known to be allowed."""

    def require_possible(self, plan: Plan) -> None:
        """Refuses what the plan shows would fail, if submitting has made one."""

    def start(self, request: R, plan: Plan | None, namespaces: Collection[str]) -> Operation:
        """Inside the transaction."""
        return service.submit(
            self.kind,
            target=self.target,
            title=self.title,
            lanes=self.lanes,
            request=request,
            cause=f"{self.purpose} {self.cause}".strip(),
            actor=self.actor,
            supersede_key=self.supersede_key,
            plan=plan,
            namespaces=namespaces,
            audited=f"{self.purpose} {self.audited}".strip(),
        )

    def naming(self, plan: uuid.UUID | None, *, asks_about_losses: bool = False) -> Self:
        """For a request that was not completed from its plan."""
        named = previews.find(plan, self.target, self.kind) if plan else None
        return replace(self, named=named, asks_about_losses=asks_about_losses)

    def preview(self) -> Plan:
        """A planner's is not kept, so it has no id and nobody can apply it."""
        require_previewer(self.actor, "make a change", self.named)
        plan, request = self._drawn_up()
        if not self.actor.is_operator:
            return previews.described(self.kind, self.target, plan)
        return previews.keep(self.kind, self.target, request, plan)

    def submit(self) -> Operation:
        self.actor.require(Role.OPERATOR, "make a change that is not a dry run")
        self.prepare()
        request = self._limited(self.request)
        if self.named and not request.asks_the_same_as(self.named.request):
            raise StalePlan("The plan is stale: it was previewed with other fields. Preview again.")
        plan, as_planned = self._foreseen() or (None, request)
        namespaces = plan.namespaces if plan else set()
        if plan:
            previews.require_fresh(self.named.inputs if self.named else {}, plan.inputs)
            self.require_possible(plan)
        if self.named:
            shown = [] if self.asks_about_losses else self.named.request.shown_losses
            request = request.bound_to(self.named.inputs).but(shown_losses=shown)
        elif plan and approvals.is_needed(self.kind, self.target.key, namespaces):
            request = as_planned.bound_to(plan.inputs)  # its requester has seen no loss
        else:
            plan = None  # should a rule be added just now, nobody may approve a plan that binds nothing
        with writing():
            for name, reason in request.overrides.items():
                audit.record(self.actor, "premise.override", self.target.key, f"{name}: {reason}")
            return self.start(request, plan, namespaces)

    def answer(self, dry_run: bool) -> Status[Any]:
        """For a route with `CHANGE_RESPONSES`."""
        return Status(200, self.preview().shown()) if dry_run else Status(202, OperationOut.from_orm(self.submit()))

    def warning_of(self, plan: Plan) -> Plan:
        return replace(plan, notes=[*self.warnings, *plan.notes]) if self.warnings else plan

    def _drawn_up(self) -> tuple[Plan, R]:
        with confinement.acting(self.actor, self.target.cluster, self.target.namespace):
            plan, request = self.draw_up()
        return self.warning_of(plan), self._limited(request)

    def _limited(self, request: R) -> R:
        if self.actor.is_limited:
            return request.but(scopes=list(self.actor.scopes))
        if self.named and self.named.request.scopes:  # a chart could do more than that plan showed
            raise StalePlan("The plan is stale: it was previewed with a limited person's rights. Preview again.")
        return request

    def _foreseen(self) -> tuple[Plan, R] | None:
        key = self.target.key
        if self.is_planned_at_once or approvals.is_needed(self.kind, key):
            return self._drawn_up()
        frozen = Freeze.objects.in_force().values_list("scope", flat=True)
        is_frozen_elsewhere = any(
            coverage.covers(each, key, _ANYWHERE) and not coverage.covers(each, key) for each in frozen
        )
        if not (is_frozen_elsewhere or approvals.is_needed(self.kind, key, _ANYWHERE)):
            return None
        try:
            return self._drawn_up()
        except Problem as problem:
            if problem.transient:  # or settings could be saved past a rule at a bad moment
                raise
            return None  # its run meets the same trouble, or gets past it and asks `reach.clear`


@dataclass
class PlannedChange(Change[R]):
    """One that cannot even be checked without its plan."""

    plan: Plan

    def draw_up(self) -> tuple[Plan, R]:
        return self.plan, self.request

    @property
    def is_planned_at_once(self) -> bool:
        return True
