"""Giving a new or emptied host the schema of the others."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from project.common.errors import Conflict
from releases_app.hosts.clickhouse import catalogue, ddl, placement, replicas
from releases_app.hosts.clickhouse.catalogue import Definition, Key
from releases_app.hosts.clickhouse.connection import Connection
from releases_app.hosts.clickhouse.placement import Place
from releases_app.hosts.clickhouse.replicas import TURN_SECONDS, Log
from releases_app.hosts.clickhouse.transport import USER, SqlFailed

READERS = 8
NAMED_FAILURES = 5
REPLICA_EXISTS = 253
_QUEUES = ("Kafka", "RabbitMQ", "NATS", "S3Queue", "AzureQueue", "FileLog")
# A definition that a server shows has been through these already.
_AS_WRITTEN = {"flatten_nested": 0, "data_type_default_nullable": 0}

Versions = dict[Key, list[Definition]]  # each object on every host that has it, siblings first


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
) -> str:
    """One turn of the work. Empty when the target has everything, else what it waits for."""
    if shard_policy == "None":
        siblings, others = [] if replica_policy == "None" else siblings, []
    if not siblings and not others:
        return ""
    if not {"replica", "shard"} <= target.macros.keys():  # its own values count, since settings can override ours
        return f"{target.name} has not loaded the macros of replica {replica_name} in shard {shard_name}."
    # Such a table is in ZooKeeper before the server lists it, and would pass for a dead replica.
    ours = f"user = {ddl.literal(USER)} AND query LIKE 'CREATE %'"
    if target.number(f"SELECT count() FROM system.processes WHERE {ours}"):
        return f"{target.name} is still creating a table."

    versions = _read(siblings, others, log)
    whole = [*siblings, *others] if shard_policy == "All" else [] if replica_policy == "None" else siblings
    existing = catalogue.read(target)
    present = existing.keys() | catalogue.detached(target)
    missing = {key: versions[key] for key in _wanted(versions, whole) if key not in present}
    turn = _Turn(target, siblings, log, check)
    turn.place(missing, existing)
    # The tables of a Replicated database that the target has are its own business.
    unclaimed = [key for key, found in missing.items() if not (found[0].follows_database and (key[0], "") in present)]
    if waiting := turn.clear_stale(unclaimed, replica_name, drops_stale):
        return waiting
    return turn.create([found[0] for found in missing.values()], versions)


def _read(siblings: Sequence[Connection], others: Sequence[Connection], log: Log) -> Versions:
    """A host that does not answer is done without only if one that is as close has tables to show."""
    sources = [*siblings, *others]
    with ThreadPoolExecutor(READERS) as pool:
        readings = [pool.submit(catalogue.read, source) for source in sources]
    versions: Versions = defaultdict(list)
    for group in (readings[: len(siblings)], readings[len(siblings) :]):
        failures = []
        for reading in group:
            try:
                for key, definition in reading.result().items():
                    versions[key].append(definition)
            except SqlFailed as failure:
                failures.append(failure)
        for each in failures:
            if not any(database and name for database, name in versions):
                raise each
            log(f"The schema is read from the other hosts, since {each}")
    return dict(versions)


def _wanted(versions: Versions, whole: Sequence[Connection]) -> list[Key]:
    """Everything from the hosts in `whole`; from the rest, functions and Distributed tables with what they need."""
    wanted = {key for key, found in versions.items() if found[0].server in whole or not key[0]}
    for key, (first, *_) in versions.items():
        if first.engine == "Distributed" and first.name:
            _, database, table, *_ = first.arguments
            wanted |= {key, (key[0], ""), (database or key[0], table), (database, "")}
    return [key for key in versions if key in wanted]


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

    def create(self, missing: Sequence[Definition], versions: Versions) -> str:
        """In rounds, since an object may need any other, for as long as a round creates something."""
        queues = [name for (_, name), found in versions.items() if found[0].engine in _QUEUES]
        pending = sorted((each for each in missing if not each.follows_database), key=lambda each: _rank(each, queues))
        while True:
            failed: list[tuple[Definition, str]] = []
            for done, each in enumerate(pending):
                if self._is_over():
                    return f"{len(pending) - done + len(failed)} more objects are to be created."
                if reason := self._refused.get(each.key) or self._create(each):
                    failed.append((each, reason))
            if len(failed) in (0, len(pending)):
                break
            pending = [each for each, _ in failed]
        awaited = [each for each in missing if each.follows_database]
        if awaited and not any(each.is_replicated_database for each, _ in failed):
            return f"{awaited[0]} has not arrived through its Replicated database yet."
        if failed:
            raise self._failure(failed)
        return ""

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

    def _failure(self, failed: Sequence[tuple[Definition, str]]) -> SqlFailed:
        lines = [f"Cannot create {each}: {reason}" for each, reason in failed[:NAMED_FAILURES]]
        if rest := failed[NAMED_FAILURES:]:
            lines.append(f"Nor {len(rest)} more, such as {rest[0][0]}.")
        return SqlFailed("\n".join([*lines, f"What is created on {self._target.name} by hand is left as it is."]))


def _rank(definition: Definition, queues: Sequence[str]) -> int:
    """Saves rounds. A view on a queue starts to consume it, so it comes after the views that its rows must reach."""
    if not definition.name or not definition.database:
        return 0
    if definition.engine.endswith("View"):
        return 4 if any(queue in definition.statement for queue in queues) else 3
    return 2 if definition.engine in ("Dictionary", "Distributed", "Buffer", "Merge") else 1
