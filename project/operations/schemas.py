"""Operations and plans as the API shows them."""

from datetime import datetime
from typing import Any

from ninja import Field, Schema

from project.common.trees import digest
from project.operations import questions
from project.operations.models import Operation, State, StepState


class StepOut(Schema):
    name: str
    title: str
    state: StepState
    note: str = Field(description="What it did, or why it waits.")
    attempts: int
    started_at: datetime | None
    deadline: datetime | None
    finished_at: datetime | None


class ChoiceOut(Schema):
    label: str = Field(description="What this answer does, as its button says it.")


class LostOut(Schema):
    kind: str
    name: str
    reason: str


class QuestionOut(Schema):
    type: questions.Type
    text: str
    destroys: bool = Field(description="Whether approving destroys data. Then the approval has to name the `wait_id`.")
    losses: list[LostOut]
    approve: ChoiceOut
    skip: ChoiceOut | None
    cancel: ChoiceOut


class OperationOut(Schema):
    id: int
    kind: str
    target: str
    title: str
    state: State
    reason: str = Field(validation_alias="waits_because", description="Why it waits, or was cancelled.")
    error: str = Field(description="Empty unless it failed or is about to be retried.")
    cause: str
    requested_by: str = Field(description="Empty for the controller.")
    failures: int
    needs_approval: bool
    wait_id: str = Field(description="Send it as `wait` to approve or skip exactly this question.")
    question: QuestionOut | None = Field(validation_alias="asked", description="What it asks, if it needs approval.")
    wake_at: datetime | None
    parent_id: int | None
    superseded_by_id: int | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    steps: list[StepOut]


class OperationDetailOut(OperationOut):
    plan: dict[str, Any] = Field(description="What it set out to change. With `applied`, what it did change.")


class WaitedOut(OperationOut):
    settled: bool = Field(description="Whether it has finished, needs approval or is paused.")
    progress: str = Field(description="Changes whenever its state or a step does.")

    @staticmethod
    def resolve_settled(operation: Operation) -> bool:
        return operation.is_finished or operation.needs_approval or operation.state == State.PAUSED

    @staticmethod
    def resolve_progress(operation: Operation) -> str:
        steps = [(step.state, step.note) for step in operation.steps.all()]
        return digest(operation.state, operation.waits_because, operation.wait_id, operation.failures, steps)[:16]


class StepLogOut(Schema):
    name: str
    log: str


class ChangeOut(Schema):
    api_version: str
    kind: str
    namespace: str
    name: str
    action: str = Field(description="create, update, delete or keep.")
    restarts: bool
    diff: str = Field(description="A unified diff, with secrets masked.")
    because: str = Field(default="", description="Where the action follows from something else.")


class LossOut(Schema):
    id: str
    api_version: str
    kind: str
    namespace: str
    name: str
    reason: str


class RefusalOut(Schema):
    id: str = Field(default="", description="What `accept_refusals` names. Empty if it cannot be accepted.")
    api_version: str
    kind: str
    namespace: str
    name: str
    reason: str = Field(description="conflict, invalid, forbidden, ownership, helm or unmet.")
    message: str


class PremiseOut(Schema):
    name: str = Field(description="What an override names.")
    title: str
    state: str = Field(description="met, failed, warning or overridden. Only failed blocks the change.")
    detail: str = Field(description="One line for each offender.")
    override_reason: str = ""


class UnblockingOut(Schema):
    name: str
    version: str


class PlanOut(Schema):
    id: str = Field(description="Send it as `plan` to apply exactly this. A planner's preview has an empty one.")
    kind: str
    target: str
    steps: list[dict[str, str]]
    chart: str | None = None
    from_revision: int | None = None
    to_revision: int | None = None
    summary: dict[str, int]
    changes: list[ChangeOut]
    values_diff: str
    hooks: list[dict[str, str]] = Field(description="The chart's hooks that will run.")
    notes: list[str] = Field(description="Warnings, with the losses and the unknowns in words.")
    unknowns: list[str] = Field(default=[], description="What the plan cannot know, and so does not promise.")
    losses: list[LossOut] = Field(default=[], description="The data that it destroys. Naming the plan approves these.")
    dropped_values: list[str] = Field(default=[], description="JSON pointers to supplied values that it drops.")
    refusals: list[RefusalOut] = Field(default=[], description="What the cluster or Helm would refuse.")
    record_repairs: list[str] = Field(default=[], description="The releases that need `repair-record` first.")
    pull_secrets: list[str] = Field(default=[], description="As namespace/name. They are kept outside the release.")
    guard: dict[str, Any] | None = Field(default=None, description="An upgrade's scripts, health gate and policy.")
    premises: list[PremiseOut] = []
    unblocked_by: list[UnblockingOut] = Field(default=[], description="What to install or upgrade first, in order.")


CHANGE_RESPONSES = {200: PlanOut, 202: OperationOut}
