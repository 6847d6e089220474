from typing import Any

from ninja import Field, Schema
from pydantic import AliasPath, BaseModel, ConfigDict

from project.operations.schemas import ChangeOut
from project.web.api import Paging


class FleetFilters(Paging.Input):
    labels: str = Field("", description="Only the clusters that have all of these, such as `env=prod,region=eu`.")
    namespace: str = ""
    q: str = ""
    odd: bool = Field(False, description="Only the rows with an odd cell.")


class FleetClusterOut(Schema):
    name: str
    labels: dict[str, str]
    status: str = Field(description="connecting, connected or unreachable.")


class FleetCellOut(BaseModel):
    # Not ninja's `Schema`, which is slow to read the 10,000 cells that an answer may have.
    model_config = ConfigDict(from_attributes=True)

    cluster: str
    revision: int = Field(validation_alias=AliasPath("release", "revision"))
    status: str = Field(
        validation_alias=AliasPath("release", "shown_status"), description="Helm's, or damaged, stuck or held."
    )
    chart: str = Field(validation_alias=AliasPath("release", "chart"))
    chart_version: str = Field(validation_alias=AliasPath("release", "chart_version"))
    app_version: str = Field(validation_alias=AliasPath("release", "app_version"))
    health: str = Field(validation_alias=AliasPath("release", "health"), description="Empty without workloads.")
    stale: bool = Field(description="Whether this is only what was last seen, since it cannot be read now.")
    stack: str = Field("", validation_alias=AliasPath("sync", "stack"))
    sync: str = Field(
        "",
        validation_alias=AliasPath("sync", "state"),
        description="in sync, out of sync, pending, unknown or orphan. Empty outside a stack.",
    )
    sync_reason: str = Field("", validation_alias=AliasPath("sync", "why"))
    oddities: list[str] = Field(description="Why it stands out, if it does.")


class FleetMissingOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    cluster: str
    stack: str = Field(validation_alias=AliasPath("sync", "stack"))
    sync: str = Field(
        validation_alias=AliasPath("sync", "state"), description="out of sync, or pending during a rollout."
    )


class FleetRowOut(Schema):
    namespace: str
    name: str
    chart: str
    version: str = Field(description="The version that most cells have. Of several that are as common, the newest.")
    odd: bool = Field(validation_alias="is_odd")
    cells: list[FleetCellOut] = Field(validation_alias="installed", description="For each cluster that has it.")
    missing: list[FleetMissingOut] = Field(description="For each cluster that lacks it, though a stack declares it.")


class FleetOut(Schema):
    clusters: list[FleetClusterOut]
    items: list[FleetRowOut]
    count: int


class ComparisonOut(Schema):
    a: str
    b: str
    a_revision: int
    b_revision: int
    a_chart: str = Field(validation_alias="from_chart")
    b_chart: str = Field(validation_alias="to_chart")
    same: bool = Field(description="Whether there is no diff and no change.")
    chart_diff: str = Field(description="Of Chart.yaml.")
    defaults_diff: str = Field(description="Of the charts' default values.")
    values_diff: str
    changes: list[ChangeOut] = Field(description="`delete` is an object that only a has, and `create` one of b's.")
    hook_changes: list[ChangeOut]
    notes: list[str]


class ExportOut(Schema):
    stack: dict[str, Any] = Field(description="The stack file.")
    notes: list[str] = Field(description="What was left out, and what to check.")
