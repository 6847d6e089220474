"""Where in ZooKeeper a new host's copy of a replicated table or database belongs.

A definition may spell out the shard and replica of the host that it was read from. Taken as it is, it would make the
new host pose as that replica, or fill it with another shard's rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from project.common.errors import Conflict
from releases_app.installations.clickhouse import ddl
from releases_app.installations.clickhouse.catalogue import Definition
from releases_app.installations.clickhouse.connection import Connection


@dataclass(frozen=True)
class Place:
    statement: str
    name: str  # of the new replica, as ZooKeeper lists it
    holder: Definition | None  # the same table or database on a host that shares the path


def of_table(target: Connection, versions: Sequence[Definition], *, from_sibling: bool) -> Place:
    """`versions` are the table on each host that has it, the one to copy first."""
    table = versions[0]
    if len(table.arguments) < 2:
        raise Conflict(f"{table.server.name} does not show its path in ZooKeeper.")
    path, name = table.arguments[0].replace("{uuid}", table.uuid), _own(table, target, table.arguments[1], "replica")
    if source_name := table.server.macros.get("replica"):
        path = "/".join("{replica}" if part == source_name else part for part in path.split("/"))
    new_name = table.expand(name, target)

    def holders(candidate: str) -> list[Definition]:
        wanted = table.expand(candidate, target)
        return [each for each in versions if each.expand(_path(each), each.server) == wanted and each.replica]

    if not from_sibling and (sharing := holders(path)) and not _spans_shards(sharing, new_name):
        path = _in_own_shard(table, path)
        sharing = holders(path)
        if sharing and not _spans_shards(sharing, new_name):
            raise Conflict(f"Its path in ZooKeeper would be that of {sharing[0].server.name}, in another shard.")
    if taken := [each for each in holders(path) if each.replica and each.replica.name == new_name]:
        raise Conflict(f"Its replica would be named {new_name}, as that of {taken[0].server.name} is.")
    return Place(ddl.with_arguments(table.statement, path, name), new_name, next(iter(holders(path)), None))


def of_database(target: Connection, database: Definition, *, from_sibling: bool) -> Place:
    if len(database.arguments) < 3:
        raise Conflict(f"{database.server.name} does not show its path in ZooKeeper.")
    path, shard, name = database.arguments[:3]
    path, name = path.replace("{uuid}", database.uuid), _own(database, target, name, "replica")
    if not from_sibling:
        shard = _own(database, target, shard, "shard")
    is_shared = database.expand(path, target) == database.expand(path, database.server)
    statement = ddl.with_arguments(database.statement, path, shard, name)
    return Place(statement, database.expand(f"{shard}|{name}", target), database if is_shared else None)


def _path(table: Definition) -> str:
    return next(iter(table.arguments), "")


def _own(definition: Definition, target: Connection, text: str, macro: str) -> str:
    """The text, changed if need be so that it means something else on the target than where it was read."""
    if definition.expand(text, target) != definition.expand(text, definition.server):
        return text
    spelt_out = definition.server.macros.get(macro)
    return text.replace(spelt_out, f"{{{macro}}}") if spelt_out and spelt_out in text else f"{{{macro}}}"


def _spans_shards(sharing: Sequence[Definition], new_name: str) -> bool:
    """Whether the table is known to be one for all shards: two of them share it, or the new host once did."""
    if len({each.server.macros.get("shard") for each in sharing}) > 1:
        return True
    return any(each.replica and new_name in each.replica.listed() - {each.replica.name} for each in sharing[:1])


def _in_own_shard(table: Definition, path: str) -> str:
    parts, shard = path.split("/"), table.server.macros.get("shard", "")
    if not shard or parts.count(shard) != 1:
        raise Conflict(
            f"Its path in ZooKeeper, {path}, has no {{shard}}, so the host would get the rows of {table.server.name}."
        )
    return "/".join("{shard}" if part == shard else part for part in parts)
