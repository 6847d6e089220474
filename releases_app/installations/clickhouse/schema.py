"""Giving a new or emptied host the schema of the others."""

import re
import time
from collections.abc import Callable, Mapping, Sequence

from project.common.errors import Conflict
from releases_app.installations.clickhouse import catalogue, creation_order, ddl, placement, queues, replicas, sources
from releases_app.installations.clickhouse.catalogue import Definition, Key
from releases_app.installations.clickhouse.connection import Connection
from releases_app.installations.clickhouse.creation_order import Stage
from releases_app.installations.clickhouse.placement import Place
from releases_app.installations.clickhouse.replicas import TURN_SECONDS, Log
from releases_app.installations.clickhouse.sources import Versions
from releases_app.installations.clickhouse.transport import USER, SqlFailed

NAMED_FAILURES = 5
REPLICA_EXISTS = 253
# A definition that a server shows has been through these already.
_AS_WRITTEN = {"flatten_nested": 0, "data_type_default_nullable": 0}

Failures = list[tuple[Definition, str]]  # each with the server's reason


def copy(
    target: Connection,
    replica_name: str,
    shard_name: str,
    siblings: Sequence[Connection],
    others: Sequence[Connection],
    *,
    replica_policy: str,
    shard_policy: str,
    drops_stale: bool,
    log: Log,
    check: Callable[[], object],
    require_rows: Callable[[], object],
) -> str:
    """One turn of the work. Empty when the target has everything, else what it waits for.

    `require_rows` raises for as long as the target's replicated tables have not caught up.
    """
    if not (donors := sources.allowed(siblings, others, replica_policy, shard_policy)):
        check()
        queues.release_all(target)  # an earlier turn may have had hosts to copy from
        return ""
    if not {"replica", "shard"} <= target.macros.keys():  # its own values count, since settings can override ours
        return f"{target.name} has not loaded the macros of replica {replica_name} in shard {shard_name}."
    # Such a table is in ZooKeeper before the server lists it, and would pass for a dead replica.
    ours = f"user = {ddl.literal(USER)} AND query LIKE 'CREATE %'"
    if target.number(f"SELECT count() FROM system.processes WHERE {ours}"):
        return f"{target.name} is still creating a table."

    versions = donors.read(log)
    existing = catalogue.read(target)
    present = existing.keys() | catalogue.detached(target)
    missing = {key: versions[key] for key in donors.wanted(versions) if key not in present}
    turn = _Turn(target, donors.siblings, log, check)
    turn.place(missing, existing)
    # The tables of a Replicated database that the target has are its own business.
    unclaimed = [key for key, found in missing.items() if not (found[0].follows_database and (key[0], "") in present)]
    if waiting := turn.clear_stale(unclaimed, replica_name, drops_stale):
        return waiting
    return turn.create([found[0] for found in missing.values()], versions, require_rows)


class _Turn:
    def __init__(
        self, target: Connection, siblings: Sequence[Connection], log: Log, check: Callable[[], object]
    ) -> None:
        self._target, self._siblings, self._log, self._check = target, siblings, log, check
        self._places: dict[Key, Place] = {}
        self._refused: dict[Key, str] = {}
        self._deadline = 0.0

    def place(self, missing: Versions, existing: Mapping[Key, Definition]) -> None:
        in_use = {(each.replica.path, each.replica.name): each for each in existing.values() if each.replica}
        for key, found in missing.items():
            first, from_sibling = found[0], found[0].server in self._siblings
            try:
                if "'[HIDDEN]'" in first.statement or ":[HIDDEN]@" in first.statement:
                    raise Conflict(
                        f"{first.server.name} hides a password in its definition; the server setting "
                        "display_secrets_in_show_and_select would show it."
                    )
                if first.is_replicated_database:
                    self._places[key] = placement.of_database(self._target, first, from_sibling=from_sibling)
                elif first.name and ddl.engine_of(first.statement).name.startswith("Replicated"):
                    place = placement.of_table(self._target, found, from_sibling=from_sibling)
                    shared = place.holder and place.holder.replica
                    if shared and (renamed := in_use.get((shared.path, place.name))):
                        raise Conflict(f"{self._target.name} has it as {renamed}.")
                    self._places[key] = place
            except Conflict as conflict:
                self._refused[key] = str(conflict)

    def clear_stale(self, keys: Sequence[Key], host: str, is_allowed: bool) -> str:
        """Drops what ZooKeeper remembers of the target's former disk."""
        places = [(place.holder, place.name) for key in keys if (place := self._places.get(key)) and place.holder]
        for server in {holder.server for holder, _ in places}:
            replicas.finish_interrupted(server, host)
        waits = []
        for holder, name in places:
            if name not in (holder.replica.listed() if holder.replica else replicas.listed_in(holder)):
                continue
            if not is_allowed:
                return f"ZooKeeper still lists {name} for {holder}, and the manifest forbids dropping it."
            if self._is_over():
                return f"The former replica {host} is still being dropped from its tables."
            if holder.replica:
                waits.append(replicas.drop_from_table(holder.replica, name, host, self._log))
            else:
                waits.append(replicas.drop_from_database(holder, name, self._log))
        return next(filter(None, waits), "")

    def create(self, missing: Sequence[Definition], versions: Versions, require_rows: Callable[[], object]) -> str:
        own, awaited = ([each for each in missing if each.follows_database == follows] for follows in (False, True))
        queue_tables = queues.among(found[0] for found in versions.values())
        self._hold(queue_tables, awaited)  # a Replicated database creates its views as soon as it exists
        failed: Failures = []
        for stage, due in creation_order.stages(own, queue_tables).items():
            if stage == Stage.APPENDING and (waiting := self._first_refreshes()):
                return waiting
            if stage == Stage.CONSUMING and creation_order.would_miss_rows([each for each, _ in failed], due):
                break
            if not due:
                continue
            if stage in (Stage.REPLACING, Stage.CONSUMING):
                require_rows()
            if stage == Stage.CONSUMING:  # and no earlier, since NATS subscribes, and buffers, while it is held
                self._hold(queue_tables, due)
            left, failed = self._in_rounds([*due, *(each for each, _ in failed)])
            if left:
                return f"{left} more objects are to be created."
        if awaited and not any(each.is_replicated_database for each, _ in failed):
            return f"{awaited[0]} has not arrived through its Replicated database yet."
        if not (awaited or any(queues.is_fed(each) for each, _ in failed)):
            self._check()
            queues.release_all(self._target)
        if failed:
            raise self._failure(failed)
        return ""

    def _hold(self, queue_tables: Sequence[Definition], views: Sequence[Definition]) -> None:
        for queue in queue_tables:
            if any(queues.feeds(queue, view) for view in views):
                self._check()
                queues.hold(self._target, queue)

    def _in_rounds(self, pending: Sequence[Definition]) -> tuple[int, Failures]:
        """An object may need any other, so rounds go on while they gain. Also tells how many a pause leaves."""
        while True:
            failed: Failures = []
            for done, each in enumerate(pending):
                if self._is_over():
                    return len(pending) - done + len(failed), []
                if reason := self._refused.get(each.key) or self._create(each):
                    failed.append((each, reason))
            if len(failed) in (0, len(pending)):
                return 0, failed
            pending = [each for each, _ in failed]

    def _first_refreshes(self) -> str:
        """Until then such a view is empty. One that fails, or waits for another, holds nothing up."""
        if not self._target.has("view_refreshes", "last_success_time"):
            return ""
        running = self._target.column(
            "SELECT concat(database, '.', view) FROM system.view_refreshes WHERE last_success_time IS NULL "
            "AND exception = '' AND (toString(status) IN ('Scheduling', 'Running') "
            "OR (toString(status) = 'Scheduled' AND next_refresh_time <= now()))"
        )
        return f"{running[0]} is being filled for the first time." if running else ""

    def _create(self, definition: Definition) -> str:
        """Empty, or why the server refused."""
        statement = place.statement if (place := self._places.get(definition.key)) else definition.statement
        try:
            self._define(ddl.repeatable(statement), _AS_WRITTEN)
        except SqlFailed as failure:
            if failure.number is None:
                raise SqlFailed(f"Cannot create {definition}: {failure}") from None
            if failure.number == REPLICA_EXISTS and place and not place.holder:
                return (
                    f"ZooKeeper still lists {place.name} for it, and no other replica is there to take its rows from. "
                    "Bring the volume back, or give the rows up by dropping that replica."
                )
            return str(failure)
        self._log(f"Created {definition} on {self._target.name}, as on {definition.server.name}.")
        return ""

    def _define(self, statement: str, settings: Mapping[str, int]) -> None:
        """The object exists elsewhere, so a setting that the server asks for was once given for it."""
        try:
            self._target.define(statement, settings)
        except SqlFailed as failure:
            named = set(re.findall(r"\b(?:allow|enable)_\w+", str(failure)))
            if not (asked := (named & self._target.settings) - settings.keys()):
                raise
            self._define(statement, {**settings, **dict.fromkeys(asked, 1)})

    def _is_over(self) -> bool:
        self._check()
        self._deadline = self._deadline or time.monotonic() + TURN_SECONDS
        return time.monotonic() > self._deadline

    def _failure(self, failed: Failures) -> SqlFailed:
        lines = [f"Cannot create {each}: {reason}" for each, reason in failed[:NAMED_FAILURES]]
        if rest := failed[NAMED_FAILURES:]:
            lines.append(f"Nor {len(rest)} more, such as {rest[0][0]}.")
        return SqlFailed("\n".join([*lines, f"What is created on {self._target.name} by hand is left as it is."]))
