"""What a server and ZooKeeper say about replicated tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from releases_app.installations.clickhouse.connection import Connection, of_users
from releases_app.installations.clickhouse.transport import SqlFailed

# Tables in the old syntax begin a part's name with its first and last day, and are partitioned by month.
_PART = re.compile(r"(?:(\d{6})\d\d_\d{8}(?=_\d+_\d+_\d+$)|([^_]+))_(\d+)_(\d+)_\d+(?:_\d+)?")


@dataclass(frozen=True)
class Replica:
    """One server's copy of a replicated table."""

    server: Connection
    database: str
    table: str
    keeper: str  # the name of an auxiliary ZooKeeper, or empty
    path: str
    name: str
    known_peers: Mapping[str, int]  # only from servers that list them themselves

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    def listed(self) -> set[str]:
        """Every replica of the table, this one included."""
        return set(self.known_peers or self.server.children(f"{self.path}/replicas", self.keeper))

    def is_active(self, name: str) -> bool:
        return "is_active" in self.nodes_of(name)

    def nodes_of(self, name: str, below: str = "") -> dict[str, str]:
        return self.server.children(f"{self.path}/replicas/{name}{below}", self.keeper)


def replicas_on(server: Connection, *, with_peers: bool = True) -> list[Replica]:
    keeper = server.optional("replicas", "zookeeper_name")
    peers = ", replica_is_active" if with_peers and server.has("replicas", "replica_is_active") else ""
    columns = f"database, table, {keeper}, zookeeper_path, replica_name{peers}"
    return [
        Replica(
            server,
            row["database"],
            row["table"],
            "" if row["zookeeper_name"] == "default" else row["zookeeper_name"],
            row["zookeeper_path"].rstrip("/"),
            row["replica_name"],
            row.get("replica_is_active", {}),
        )
        for row in server.rows(f"SELECT {columns} FROM system.replicas WHERE {of_users('database')}")
    ]


class _Blocks(NamedTuple):
    """The inserts that a part is made of."""

    partition: str
    first: int
    last: int


def _blocks(part: str) -> _Blocks:
    if not (found := _PART.fullmatch(part)):
        raise SqlFailed(f"The part {part} has a name of an unknown form.")
    return _Blocks(found[1] or found[2], int(found[3]), int(found[4]))


def only_here(replica: Replica, parts: Iterable[str]) -> set[str]:
    """The parts whose rows no other running replica has. One that is only listed may have lost its disk."""
    remaining = set(parts)
    for peer in sorted(replica.listed() - {replica.name}):
        if remaining and replica.is_active(peer):
            held = replica.nodes_of(peer, "/parts")
            if remaining := remaining - held.keys():
                queue = "\n".join(replica.nodes_of(peer, "/queue").values())
                awaited = re.findall(r"^(?:get|attach)\n(\S+)$", queue, re.MULTILINE)
                remaining = not_among(remaining, replica.nodes_of(peer, "/parts"), awaited)
    return remaining


def not_among(parts: Iterable[str], held: Iterable[str], awaited: Iterable[str]) -> set[str]:
    """A peer may hold the same rows merged further than here, or not merged yet."""
    theirs, to_fetch = _by_partition(held), _by_partition(awaited)

    def is_held(ours: _Blocks) -> bool:
        near = theirs[ours.partition]
        if any(each.first <= ours.first and ours.last <= each.last for each in near):
            return True
        # Block numbers have gaps, so only the peer's queue can tell whether something in between is missing.
        has_ends = any(each.first == ours.first for each in near) and any(each.last == ours.last for each in near)
        return has_ends and not any(ours.first <= each.first <= ours.last for each in to_fetch[ours.partition])

    return {part for part in parts if not is_held(_blocks(part))}


def _by_partition(parts: Iterable[str]) -> dict[str, list[_Blocks]]:
    grouped = defaultdict(list)
    for blocks in map(_blocks, parts):
        grouped[blocks.partition].append(blocks)
    return grouped
