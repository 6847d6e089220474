import uuid
from datetime import datetime
from typing import Any

from ninja import Field, Schema

from project.operations.schemas import ChangeOut
from project.web.api import MAX_PAGE, Strict


class NamedOut(Schema):
    api_version: str
    kind: str
    namespace: str
    name: str


class ResourceOut(NamedOut):
    source: str
    health: str = Field(description="healthy, progressing, degraded, unhealthy, unknown, missing or absent.")
    reason: str


class PodOut(Schema):
    name: str
    health: str
    reason: str
    containers: list[str]
    restarts: int
    node: str
    created_at: datetime


class ObjectEventOut(Schema):
    kind: str
    name: str
    type: str
    reason: str
    message: str
    count: int
    last_seen: datetime


class ResourceDetailOut(ResourceOut):
    is_hook: bool
    live: str | None = Field(description="The object in the cluster as YAML, with secrets masked.")
    pod_count: int
    pods: list[PodOut] = Field(description="The most troubled first.")
    events: list[ObjectEventOut] = Field(description="Its own and its pods', newest first.")
    unread: list[str] = Field(description="Why its pods or events are not known, if they are not.")


class PodLogOut(Schema):
    pod: str
    container: str
    previous: bool
    log: str
    truncated: bool = Field(description="Whether lines were left out to keep within the size limit.")


class ComputedValuesOut(Schema):
    revision: int
    values: dict[str, Any]


class ChartHookRunOut(Schema):
    phase: str
    started_at: datetime
    finished_at: datetime | None


class ChartHookOut(NamedOut):
    source: str
    events: list[str]
    weight: int
    delete_policies: list[str]
    last_run: ChartHookRunOut | None
    manifest: str


class RevisionPair(Schema):
    start: int | None = Field(default=None, alias="from", description="By default the revision before `to`.")
    end: int | None = Field(default=None, alias="to", description="By default the newest.")


class RevisionDiffOut(Schema):
    from_revision: int
    to_revision: int
    from_chart: str
    to_chart: str
    summary: dict[str, int]
    values_diff: str
    chart_diff: str = Field(description="Of Chart.yaml.")
    defaults_diff: str = Field(description="Of the chart's default values.")
    changes: list[ChangeOut]
    hook_changes: list[ChangeOut]


class DriftedObjectOut(NamedOut):
    state: str = Field(description="edited, missing or unknown.")
    paths: list[str] = Field(description="JSON pointers to the edited fields.")
    diff: str = Field(description="From the live object back to the manifest, with secrets masked.")
    reason: str = Field(description="Why it is unknown.")


class ReleaseDriftOut(Schema):
    revision: int
    drifted: bool
    compared: int
    items: list[DriftedObjectOut]
    count: int
    exempt: list[NamedOut]
    repair_refusal: str = Field(description="Why a repair would be refused now, if it would.")


class ObjectIn(Strict):
    kind: str
    name: str
    namespace: str = ""
    api_version: str = ""


class RepairIn(Strict):
    objects: list[ObjectIn] | None = Field(
        default=None, max_length=MAX_PAGE, description="Left out, every drifted object is repaired."
    )
    accept_refusals: list[str] | None = Field(default=None, description="The `id` of each refusal to go on despite.")
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The repair is refused if that is stale.")
