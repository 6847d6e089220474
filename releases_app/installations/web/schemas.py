import uuid
from datetime import datetime
from typing import Any

from ninja import Field, Schema

from project.operations.schemas import OperationOut, PlanOut
from project.web.api import Strict
from releases_app.installations.models import Installation, State
from releases_app.installations.server_metrics import history
from releases_app.installations.service import queries
from releases_app.live_objects.schemas import NamedOut, ObjectEventOut

_ACTIONS = "add, reload, restart, rebuild, stop, start, remove or keep"


class HostNameOut(Schema):
    name: str = Field(description="Such as 0-1. It is unique in its cluster.")
    cluster: str
    shard: str
    replica: str
    stateful_set: str = Field(description="It names the host in routes.")


class HostOut(HostNameOut):
    pod: str
    action: str = Field(description="What is due, as in a plan, or empty.")
    step: str = Field(description="Empty unless a rollout is at this host.")
    reason: str = Field(description="Why the action is due, or what the step waits for.")
    in_traffic: bool
    image: str
    health: str = Field(description="Empty while stopped.")
    health_reason: str
    version: str = Field(description="As the server last reported it.")
    lag: int | None = Field(description="The replication delay in seconds; null if unknown.")
    sql_error: str


class HostObjectOut(NamedOut):
    health: str = Field(description="healthy, progressing, degraded, unhealthy, unknown or missing.")
    reason: str
    live: str | None = Field(description="The object in the cluster as YAML, with secrets masked.")


class HostDetailOut(HostOut):
    objects: list[HostObjectOut]
    events: list[ObjectEventOut] = Field(description="Of all its objects, newest first.")
    unread: list[str] = Field(description="Why its events are not known, if they are not.")


class HostPointOut(Schema):
    """A figure that was not read is null. Where nothing was read for a time, one point of nulls marks the gap."""

    at: datetime
    queries: int | None = Field(description="Those that were running, without Quarterdeck's and the server's own.")
    parts: int | None = Field(description="Active parts of all tables.")
    lag: int | None = Field(description="The replication delay in seconds.")
    memory_bytes: int | None = Field(description="The server's `MemoryTracking`.")
    data_bytes: int | None = Field(description="The size of all parts.")
    free_bytes: int | None = Field(description="On the local disk that has the least.")


class FetchErrorOut(Schema):
    fetch_types: list[str] = Field(description="As in `chi_clickhouse_metric_fetch_errors`.")
    message: str


class HostMetricsOut(Schema):
    state: str = Field(description="Of the latest reading.", json_schema_extra={"enum": [*history.STATES]})
    reason: str = Field(description="Why the state is not `current`.")
    read_at: datetime | None
    errors: list[FetchErrorOut] = Field(description="Of the latest reading, while the state is `failing`.")
    since: datetime
    until: datetime
    points: list[HostPointOut] = Field(description="Oldest first.")


class InstallationOut(Schema):
    namespace: str
    name: str
    state: str = Field(json_schema_extra={"enum": [*State.values]})  # inline, as an operation's has the same name
    status: str = Field(description="As in the resource: InProgress, Completed, Aborted or Terminating.")
    reason: str = Field(description="What is not in force or is waited for, and how to go on.")
    health: str = Field(description="Empty while stopped.")
    health_reason: str
    hosts_total: int
    hosts_completed: int = Field(description="Those that the manifest asks nothing more of.")
    progress: str = Field(description="Such as `3 of 4 hosts`.")
    endpoint: str
    warnings: list[str]
    can_go_back: bool = Field(description="Whether the last completed spec differs from this one.")
    has_unapplied_changes: bool = Field(description="Of templates or labels, which wait for a reconcile.")
    operation_id: int | None = Field(description="The latest.")

    @staticmethod
    def resolve_progress(installation: Installation) -> str:
        total = installation.hosts_total
        return f"{installation.hosts_completed} of {total} host{'' if total == 1 else 's'}"


class InstallationDetailOut(InstallationOut):
    hosts: list[HostOut]
    manifest: dict[str, Any] = Field(description="With secrets masked. Sent back like this, it keeps them.")

    @staticmethod
    def resolve_manifest(installation: Installation) -> dict[str, Any]:
        return queries.masked(installation.manifest)


class InstallationChangeIn(Strict):
    plan: uuid.UUID | None = Field(default=None, description="A preview's id. The change is refused if that is stale.")
    ask_about_losses: bool = Field(
        default=False, strict=True, description="Wait for approval even of the plan's losses."
    )


class ManifestIn(InstallationChangeIn):
    manifest: dict[str, Any] | str | None = Field(
        default=None, description="An object, or YAML text: an installation, templates, or both. Needed without `plan`."
    )
    namespace: str = Field(default="", description="For documents that name none. By default `default`.")


class PlannedHostOut(HostNameOut):
    action: str = Field(description=f"{_ACTIONS}.")
    reasons: list[str]
    wave: int | None = Field(description="Null for a host that is in none.")
    downtime: bool = Field(description="Whether its shard has no serving host meanwhile.")


class InstallationNameOut(Schema):
    namespace: str
    name: str


class InstallationPlanOut(PlanOut):
    installation: InstallationNameOut | None = Field(description="Null if only templates are applied.")
    is_adoption: bool
    hosts: list[PlannedHostOut]


CHANGE_RESPONSES = {200: InstallationPlanOut, 202: OperationOut}
