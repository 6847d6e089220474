import uuid
from datetime import datetime
from typing import Any

from ninja import Field, Schema
from pydantic import StrictFloat, StrictInt

from project.operations.schemas import ChangeOut
from project.web.api import MAX_PAGE, Strict
from releases_app.live_objects.schemas import NamedOut, ObjectEventOut
from releases_app.releases.desired import Asked

_CHART = "`repository/name`, or for admins a chart archive's URL or an oci:// address."
_FORCE = "Under Helm 4, take over fields that another manager has changed."


class ReleaseFilters(Schema):
    namespace: str = ""
    status: str = ""
    q: str = ""
    health: str = ""
    sort: str = ""


class ReleaseOut(Schema):
    cluster: str = Field(validation_alias="cluster_id")
    namespace: str
    name: str
    revision: int
    status: str
    chart: str
    chart_version: str
    app_version: str
    description: str
    updated_at: datetime
    module: str = Field(description="The module that manages it, if any.")
    stack: str = Field(description="The stack that it belongs to, if any.")
    damage: str = Field(description="Why its record cannot be read, if it cannot.")
    flux: str = Field(description="The `namespace/name` of the Flux HelmRelease that manages it, if any.")
    repository: str = Field(description="Where Quarterdeck last took its chart from, if it did.")
    stale: bool = Field(description="Whether this is only what was last seen, since it cannot be read now.")
    stuck: bool = Field(description="Whether it has been locked for long, and not by an operation. False in a history.")
    gate: str = Field(description="open, failed, passed or skipped. Empty for a revision that had no health gate.")
    held: bool = Field(description="Whether it is deployed but has not passed its health gate. False in a history.")
    held_because: str = Field(description="Retry its operation, upgrade with a fix, or roll back.")
    health: str = Field(
        default="",
        description="healthy, progressing, degraded, unhealthy or unknown. Empty without workloads, and in a history.",
    )
    health_reason: str = Field(default="", description="What is wrong with its worst workload.")
    drifted: int = Field(description="How many objects the last check found edited or missing. 0 if none was made.")
    newer_version: str = Field(description="A newer version of its chart in a repository, if there is one.")
    newer_chart: str = Field(description="Where that is, as `repository/name`.")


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


class ResourceDetailOut(ResourceOut):
    is_hook: bool
    live: str | None = Field(description="The object in the cluster as YAML, with secrets masked.")
    pod_count: int
    pods: list[PodOut] = Field(description="The most troubled first.")
    events: list[ObjectEventOut] = Field(description="Its own and its pods', newest first.")
    unread: list[str] = Field(description="Why its pods or events are not known, if they are not.")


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


class ValuesOut(Schema):
    revision: int
    values: dict[str, Any]


class ManifestOut(Schema):
    revision: int
    manifest: str
    notes: str


class PlannedIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The change is refused if that is stale.")

    def asked(self) -> Asked:
        return Asked(**{key: value for key, value in self if value is not None and key not in ("namespace", "name")})


class AcceptingIn(PlannedIn):
    accept_refusals: list[str] | None = Field(
        default=None, description="The `id` of each refusal to go on despite, as when a hook removes its cause."
    )


class GuardedIn(AcceptingIn):
    overrides: dict[str, str] | None = Field(
        default=None, description="For admins: a reason for each premise to pass over."
    )


class ApplyingIn(AcceptingIn):
    force_conflicts: bool | None = Field(default=None, strict=True, description=_FORCE)
    no_hooks: bool | None = Field(default=None, strict=True, description="Run none of the chart's hooks.")
    wait: bool | None = Field(default=None, strict=True, description="False skips the health gate.")
    timeout: StrictFloat | StrictInt | str | None = Field(
        default=None, description="For each of Helm's phases and for the health gate: seconds, or a time such as 5m."
    )


class DeployIn(GuardedIn, ApplyingIn):
    chart: str | None = Field(default=None, description=_CHART)
    version: str | None = Field(default=None, description="With `chart`, by default the newest stable one.")
    crds: str | None = Field(default=None, description="For the chart's crds/: update (the default), create or skip.")
    take_ownership: bool | None = Field(default=None, strict=True, description="Take over objects that exist already.")
    description: str | None = Field(default=None, description="For the release's history.")


class InstallIn(DeployIn):
    namespace: str | None = Field(default=None, description="It is created if it is missing. Needed without `plan`.")
    name: str | None = Field(default=None, description="Needed without `plan`.")
    values: dict[str, Any] | str | None = Field(default=None, description="An object, or YAML text.")


class UpgradeIn(DeployIn):
    values: dict[str, Any] | str | None = Field(
        default=None,
        description="All the release's values, as an object or YAML text. Left out, the current ones stay.",
    )
    reuse_values: bool | None = Field(
        default=None, strict=True, description="Lay `values` over those that the release has when its turn comes."
    )


class RollbackIn(ApplyingIn):
    revision: int | None = Field(
        default=None,
        ge=0,
        strict=True,
        description="By default the last earlier one that deployed and passed its gate.",
    )


class UninstallIn(GuardedIn):
    keep_history: bool | None = Field(default=None, strict=True, description="Keep the records, for a later rollback.")


class LinkOut(Schema):
    name: str = Field(description="The other release, as namespace/name.")
    constraint: str
    optional: bool
    version: str = Field(description="The other release's chart version. Empty if it is not installed.")
    met: bool


class GuardOut(Schema):
    annotation: str = Field(description="What the deployed chart declares.")
    settings: str = Field(description="What an admin has declared, in the same form.")
    error: str = Field(description="Why the annotation cannot be read, if it cannot.")
    dependencies: list[LinkOut]
    dependants: list[LinkOut]


class GuardIn(Strict):
    settings: str = Field(description="YAML text. Empty leaves only the chart's annotation.")
