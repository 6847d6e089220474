"""One reading of a server's system tables, under the names that the Altinity exporter gives them."""

import math
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from project.common.trees import Tree
from releases_app.installations.clickhouse import ddl
from releases_app.installations.clickhouse.connection import READ_SECONDS, of_users
from releases_app.installations.clickhouse.server import DELAY, Server
from releases_app.installations.clickhouse.transport import SqlFailed

# A name without the prefix, the value as Prometheus reads it, and the values of the name's `LABELS`.
Series = tuple[str, ...]
Ask = Callable[[str], list[Tree]]

BASIC, CUSTOM = "system.metrics", "system.custom_metrics"
FETCH_TYPES = (
    *(BASIC, "system.disks", "system.mutations", "system.replicas"),
    *("table sizes", "system parts", "system.detached_parts"),
)
_OF_PARTS = {
    "table_partitions": "uniq(partition)",
    "table_parts": "count()",
    "table_parts_bytes": "sum(bytes_on_disk)",
    "table_parts_bytes_uncompressed": "sum(data_uncompressed_bytes)",
    "table_parts_rows": "sum(rows)",
}
_OF_MUTATIONS = {"table_mutations": "count()", "table_mutations_parts_to_do": "sum(parts_to_do)"}
_OF_DISKS = {"metric_DiskFreeBytes": "free_space", "metric_DiskTotalBytes": "total_space"}
LABELS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_OF_PARTS, ("database", "table", "active")),
    **dict.fromkeys([*_OF_MUTATIONS, "system_replicas_is_session_expired"], ("database", "table")),
    **dict.fromkeys(_OF_DISKS, ("disk",)),
    "metric_DetachedParts": ("database", "table", "disk", "reason"),
    "metric_fetch_errors": ("fetch_type",),
}
COUNTERS = ("event_", "metric_SystemErrors_")

# A server lists an event only once it has happened, and `increase()` misses the one that creates its series.
_SHOW_ZEROS = "system_events_show_zero_values"
_ALARMING_EVENTS = (
    *("DataAfterMergeDiffersFromReplica", "DelayedInserts", "DistributedConnectionFailAtAll"),
    *("DistributedConnectionFailTry", "DistributedSyncInsertionTimeoutExceeded", "DNSError", "InsertedRows"),
    *("InsertQuery", "KafkaCommitFailures", "KafkaConsumerErrors", "KafkaRebalanceAssignments"),
    *("KafkaRebalanceRevocations", "NetworkErrors", "ReadBufferFromFileDescriptorReadFailed", "RejectedInserts"),
    *("ReplicatedDataLoss", "ReplicatedPartChecksFailed", "ReplicatedPartFailedFetches", "SlowRead"),
    *("StorageBufferErrorOnFlush", "WriteBufferFromFileDescriptorWriteFailed", "ZooKeeperHardwareExceptions"),
)
# These come with the request, and must not look like a change of the server's settings.
_OUR_SETTINGS = (_SHOW_ZEROS, "max_execution_time", "readonly")
_LOGIN_REFUSED = (192, 193, 194, 195, 516)
_LEAST_SECONDS = 2  # for a query after a slow one
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_:]")


@dataclass
class Figures:
    series: list[Series] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by fetch type; empty text where it went well
    point: dict[str, int] = field(default_factory=dict)  # what the host's page draws, as far as it is known
    lacks_login: bool = False

    @classmethod
    def failed(cls, reason: str, *, lacks_login: bool = False) -> "Figures":
        return cls(errors=dict.fromkeys(FETCH_TYPES, reason), lacks_login=lacks_login)

    def add(self, name: str, value: object, *labels: object) -> None:
        if (number := _number(str(value))) is not None:
            self.series.append((_NOT_IN_A_NAME.sub("_", name), number, *map(str, labels)))

    def add_columns(self, rows: list[Tree], names: Iterable[str]) -> None:
        for name in names:
            for row in rows:
                self.add(name, row[name], *(row[label] for label in LABELS[name]))


def read(server: Server) -> Figures:
    """A query that fails takes only its own series with it. What a server has no table for is left out."""
    found, deadline = Figures(), time.monotonic() + READ_SECONDS

    def ask(query: str) -> list[Tree]:
        return server.rows(query, {_SHOW_ZEROS: 1}, timeout=max(_LEAST_SECONDS, deadline - time.monotonic()))

    def fetch(fill: Callable[[Figures, Ask], None], *fetch_types: str, is_offered: bool = True) -> None:
        found.errors |= dict.fromkeys(fetch_types, "")
        try:
            if is_offered:
                fill(found, ask)
        except SqlFailed as failure:
            if BASIC in fetch_types and failure.number in (None, *_LOGIN_REFUSED):
                raise  # the others would fare no better
            found.errors |= dict.fromkeys(fetch_types, str(failure))

    try:
        fetch(partial(_basic, server), BASIC)
        fetch(partial(_disks, server), "system.disks", is_offered=server.has("disks", "free_space"))
    except SqlFailed as failure:
        return Figures.failed(str(failure), lacks_login=failure.number in _LOGIN_REFUSED)
    fetch(_mutations, "system.mutations")
    fetch(_replicas, "system.replicas")
    fetch(_parts, "table sizes", "system parts")
    fetch(_detached_parts, "system.detached_parts", is_offered=server.has("detached_parts", "reason"))
    if server.has("custom_metrics", "value"):  # a view of the users' making, whose fault is not the server's
        fetch(_custom, CUSTOM)
    # Names that differ only in what Prometheus cannot spell would be one series twice.
    found.series = list({(each[0], *each[2:]): each for each in reversed(found.series)}.values())
    return found


def _named(name: str, value: str, source: str) -> str:
    return f"SELECT {name} AS series, toString({value}) AS amount FROM system.{source}"


def _of_metrics(table: str) -> str:
    return _named("concat('metric_', metric)", "value", table)


def _basic(server: Server, found: Figures, ask: Ask) -> None:
    changed = f"settings WHERE changed AND name NOT IN {ddl.literals(_OUR_SETTINGS)}"
    happened = f"events WHERE value > 0 OR event IN {ddl.literals(_ALARMING_EVENTS)}"
    queries = [
        _of_metrics("metrics"),
        _named("concat('event_', event)", "value", happened),
        _named("'metric_MemoryDictionaryBytesAllocated'", "sum(bytes_allocated)", "dictionaries"),
        _named("'metric_LongestRunningQuery'", "max(elapsed)", "processes"),
        _named("'metric_ChangedSettingsHash'", "groupBitXor(cityHash64(name, value))", changed),
        _named("'queries'", f"countIf({server.of_clients()})", "processes"),
    ]
    if server.has("asynchronous_metrics", "value"):
        queries.append(_of_metrics("asynchronous_metrics"))
    if server.has("errors", "value"):
        occurred = "errors WHERE value > 0 GROUP BY name"
        queries.append(_named("concat('metric_SystemErrors_', name)", "sum(value)", occurred))
    amounts = {row["series"]: row["amount"] for row in ask(" UNION ALL ".join(queries))}
    found.point["queries"] = int(amounts.pop("queries"))
    if "metric_MemoryTracking" in amounts:
        found.point["memory_bytes"] = max(0, int(amounts["metric_MemoryTracking"]))  # an old server's drifts below 0
    for name, amount in amounts.items():
        found.add(name, amount)


def _custom(found: Figures, ask: Ask) -> None:
    for row in ask(_of_metrics("custom_metrics")):
        if row["series"] and _NOT_IN_A_NAME.sub("_", row["series"]) not in LABELS:
            found.add(row["series"], row["amount"])


def _columns(named: dict[str, str]) -> str:
    return ", ".join(f"{expression} AS {name}" for name, expression in named.items())


def _disks(server: Server, found: Figures, ask: Ask) -> None:
    local = " WHERE lower(toString(type)) = 'local'" * server.has("disks", "type")
    rows = ask(f"SELECT name AS disk, {_columns(_OF_DISKS)} FROM system.disks{local}")
    found.add_columns(rows, _OF_DISKS)
    if rows:
        found.point["free_bytes"] = min(int(row["metric_DiskFreeBytes"]) for row in rows)


def _mutations(found: Figures, ask: Ask) -> None:
    source = "system.mutations WHERE is_done = 0 GROUP BY database, table"
    found.add_columns(ask(f"SELECT database, table, {_columns(_OF_MUTATIONS)} FROM {source}"), _OF_MUTATIONS)


def _replicas(found: Figures, ask: Ask) -> None:
    name, lag = "system_replicas_is_session_expired", f"if({of_users('database')}, {DELAY}, 0)"
    rows = ask(f"SELECT database, table, is_session_expired AS {name}, {lag} AS lag FROM system.replicas")
    found.add_columns(rows, [name])
    found.point["lag"] = max((int(row["lag"]) for row in rows), default=0)


def _parts(found: Figures, ask: Ask) -> None:
    columns = _columns({**_OF_PARTS, "key_bytes": "sum(primary_key_bytes_in_memory_allocated)"})
    rows = ask(f"SELECT database, table, active, {columns} FROM system.parts GROUP BY database, table, active")
    found.add_columns(rows, _OF_PARTS)
    found.point["parts"] = sum(int(row["table_parts"]) for row in rows if int(row["active"]))
    found.point["data_bytes"] = sum(int(row["table_parts_bytes"]) for row in rows)
    found.add("metric_DiskDataBytes", found.point["data_bytes"])
    found.add("metric_MemoryPrimaryKeyBytesAllocated", sum(int(row["key_bytes"]) for row in rows))


def _detached_parts(found: Figures, ask: Ask) -> None:
    groups = "database, table, disk, reason"
    for row in ask(f"SELECT {groups}, count() AS parts FROM system.detached_parts GROUP BY {groups}"):
        reason = {None: "unknown", "": "detached_by_user"}.get(row["reason"], row["reason"])
        found.add("metric_DetachedParts", row["parts"], row["database"], row["table"], row["disk"], reason)


def _number(text: str) -> str | None:
    """One value that Prometheus cannot read would fail the whole scrape."""
    if text.isascii() and text.isdecimal() and len(text) < 40:
        return text
    try:
        number = float(text)
    except ValueError:
        return None
    return "NaN" if math.isnan(number) else repr(number)
