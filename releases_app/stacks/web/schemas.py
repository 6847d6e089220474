import uuid
from datetime import datetime
from typing import Any

from ninja import Field, Schema

from project.operations.schemas import OperationOut, PlanOut
from project.web.api import Strict


class UndoIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The undo is refused if that is stale.")


class StageOut(Schema):
    name: str
    clusters: list[str]
    soak: float = Field(description="In seconds.")
    tests: bool
    at_once: int
    approval: bool


class RolloutStageOut(StageOut):
    is_checked: bool = Field(description="False if it has passed its tests and its soak as it is.")


class PlannedReleaseOut(Schema):
    stage: str
    cluster: str
    namespace: str
    name: str
    action: str = Field(description="install, upgrade, repair, rollback, uninstall, unchanged, adopt or orphan.")
    chart: str
    from_chart: str
    plan: dict[str, Any] = Field(
        description="As for a single change. If nothing changes, it is empty unless it has `unknowns`."
    )


class RolloutPlanOut(PlanOut):
    id: str = Field(default="", description="Send it as `plan` to apply exactly this. Empty if it was not kept.")
    stack: str
    stages: list[RolloutStageOut]
    releases: list[PlannedReleaseOut]


class RolledReleaseOut(PlannedReleaseOut):
    state: str = Field(description="Its operation's status, or pending, unchanged, orphan, undoing or (not) undone.")
    operation_id: int | None
    test_id: int | None
    undo_id: int | None


class RolloutOut(Schema):
    id: int = Field(validation_alias="operation.id", description="Of its operation.")
    stack: str = Field(validation_alias="rollout.stack")
    state: str = Field(validation_alias="operation.state")
    stages: list[RolloutStageOut]
    healthy_since: datetime | None = Field(description="While a stage soaks.")
    releases: list[RolledReleaseOut]

    @staticmethod
    def resolve_releases(progress: Any) -> list[dict[str, Any]]:
        return [
            {
                **vars(each.summary if "plan" in each.get_deferred_fields() else each.planned),
                **{field: getattr(each, field) for field in ("state", "operation_id", "test_id", "undo_id")},
            }
            for each in progress.placements
        ]


class DeclaredOut(Schema):
    stage: str = Field(validation_alias="member.stage")
    cluster: str = Field(validation_alias="member.cluster_id")
    namespace: str = Field(validation_alias="member.namespace")
    name: str = Field(validation_alias="member.name")
    chart: str = Field(validation_alias="member.chart", description="Its name and version, as declared.")
    installed_chart: str = Field(description="The same of its newest revision. Empty if it is not installed.")
    in_sync: bool
    state: str = Field(description="in sync, pending, unknown or out of sync.")
    why: str
    changed_by: str


class OrphanOut(Schema):
    cluster: str = Field(validation_alias="cluster_id")
    namespace: str
    name: str


class StackOut(Schema):
    name: str = Field(validation_alias="stack.name")
    in_sync: bool
    state: str = Field(description="That of its worst release.")
    counts: dict[str, int] = Field(description="Of its releases, by their state.")
    stages: list[StageOut] = Field(validation_alias="stack.stages")
    applied_by: str = Field(validation_alias="stack.applied_by")
    applied_at: datetime = Field(validation_alias="stack.applied_at")
    operation_id: int | None = Field(description="Of its latest rollout.")

    @staticmethod
    def resolve_operation_id(standing: Any) -> int | None:
        return standing.operation.id if standing.operation else None


class StackDetailOut(StackOut):
    releases: list[DeclaredOut]
    orphans: list[OrphanOut] = Field(description="They have left the file. `prune` uninstalls them.")


ROLLOUT_RESPONSES = {200: RolloutPlanOut, 202: OperationOut}
