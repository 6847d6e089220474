"""Making ZooKeeper forget a replica."""

import time
from collections.abc import Callable

from project.common.trees import digest
from releases_app.installations.clickhouse import catalogue, ddl, replication
from releases_app.installations.clickhouse.catalogue import Definition
from releases_app.installations.clickhouse.connection import SCRATCH_PREFIX, SYNTAX_ERROR, Connection
from releases_app.installations.clickhouse.replication import Replica
from releases_app.installations.clickhouse.transport import SqlFailed

Log = Callable[[str], object]

TURN_SECONDS = 12  # after this, nothing new is begun in one call
RETIRE_SECONDS = 120
_AT_ONCE = {
    "database_atomic_wait_for_drop_and_detach_synchronously": 1,
    "max_table_size_to_drop": 0,
    "check_table_dependencies": 0,
    "check_referential_table_dependencies": 0,
}


def drop(sibling: Connection, replica_name: str, shard_name: str, *, log: Log) -> str:
    """Forgets a removed host. Empty when nothing of it is left, else what it waits for."""
    if (own := sibling.macros.get("replica")) == replica_name:
        raise SqlFailed(f"{sibling.name} is the replica {replica_name} itself, and cannot drop it.")
    finish_interrupted(sibling, replica_name)
    waits, deadline = [], None
    for replica in replication.replicas_on(sibling):
        name = replica.name.replace(own, replica_name) if own and own in replica.name else replica_name
        if name != replica.name and name in replica.listed():
            if time.monotonic() > (deadline := deadline or time.monotonic() + TURN_SECONDS):
                return f"{replica_name} is still being dropped from its tables."
            waits.append(drop_from_table(replica, name, replica_name, log))
    for database in catalogue.databases(sibling):
        if database.is_replicated_database and (name := f"{shard_name}|{replica_name}") in listed_in(database):
            waits.append(drop_from_database(database, name, log))
    return next(filter(None, waits), "")


def retire(server: Connection, *, log: Log) -> None:
    """Drops the replicated tables and databases of a host that is about to be deleted with its volume."""
    for each in reversed(catalogue.read(server).values()):
        # In a Replicated database, DROP TABLE would reach every host. DROP DATABASE stays on this one.
        if each.is_replicated_database:
            server.run(f"DROP DATABASE IF EXISTS {ddl.identifier(each.database)}", _AT_ONCE, RETIRE_SECONDS)
        elif each.replica and not each.follows_database:
            server.run(f"DROP TABLE IF EXISTS {ddl.identifier(*each.key)}", _AT_ONCE, RETIRE_SECONDS)
        else:
            continue
        log(f"Dropped {each} on {server.name}.")


def drop_from_table(holder: Replica, name: str, host: str, log: Log) -> str:
    """`holder` is another replica of the table, so `name` is never its last. `host` is the `{replica}` macro."""
    if holder.is_active(name):
        return f"ZooKeeper still has a session of {name} for {holder}."
    if holder.name not in holder.listed():
        raise SqlFailed(
            f"{name} is not dropped from {holder}: ZooKeeper does not know the copy on {holder.server.name}."
        )
    table = ddl.identifier(holder.database, holder.table)
    try:
        holder.server.run(f"SYSTEM DROP REPLICA {ddl.literal(name)} FROM TABLE {table}")
    except SqlFailed as failure:
        if failure.number != SYNTAX_ERROR:
            raise
        _drop_by_posing(holder, name, host)
    if name in holder.server.children(f"{holder.path}/replicas", holder.keeper):
        return f"ZooKeeper still lists {name} for {holder}."
    log(f"Dropped the replica {name} of {holder}, through {holder.server.name}.")
    return ""


def listed_in(database: Definition) -> set[str]:
    return set(database.server.children(_replicas_path(database)))


def drop_from_database(holder: Definition, name: str, log: Log) -> str:
    if "active" in holder.server.children(f"{_replicas_path(holder)}/{name}"):
        return f"ZooKeeper still has a session of {name} for {holder}."
    database = ddl.identifier(holder.database)
    holder.server.run(f"SYSTEM DROP DATABASE REPLICA {ddl.literal(name)} FROM DATABASE {database}")
    log(f"Dropped the replica {name} of {holder}, through {holder.server.name}.")
    return ""


def finish_interrupted(server: Connection, host: str) -> None:
    """A stand-in that was left behind would keep its replica active for ever."""
    server.drop_database(_scratch(host))


def _drop_by_posing(holder: Replica, name: str, host: str) -> None:
    """For servers without SYSTEM DROP REPLICA: an empty table takes the dead replica's place, and is dropped."""
    server = holder.server
    which = f"database = {ddl.literal(holder.database)} AND name = {ddl.literal(holder.table)}"
    for statement in server.column(f"SELECT create_table_query FROM system.tables WHERE {which}"):
        stand_in = ddl.with_arguments(statement, holder.path, name)
        server.run(f"CREATE DATABASE IF NOT EXISTS {ddl.identifier(_scratch(host))}")
        try:
            server.define(
                f"ATTACH TABLE IF NOT EXISTS {ddl.as_table(stand_in, ddl.identifier(_scratch(host), 'stand_in'))}"
            )
        finally:
            finish_interrupted(server, host)


def _scratch(host: str) -> str:
    return SCRATCH_PREFIX + digest(host)[:12]


def _replicas_path(database: Definition) -> str:
    return f"{database.expand(database.arguments[0], database.server).rstrip('/')}/replicas"
