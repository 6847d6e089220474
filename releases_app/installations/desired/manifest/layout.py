"""From a cluster's counts and lists to its grid of hosts."""

from dataclasses import dataclass

from releases_app.installations.desired.manifest.checking import Node
from releases_app.installations.desired.manifest.layers import overlaid


@dataclass(frozen=True)
class Cell:
    name: str
    replica: str
    given: Node  # what the manifest says of this host
    parent: Node  # the shard or the replica, whichever it inherits from


@dataclass(frozen=True)
class Row:
    name: str
    given: Node
    cells: list[Cell]


def width(layout: Node) -> int:
    """The number of replicas."""
    return _longest(layout, "replicas", across="shards")


def shard_sizes(layout: Node) -> list[int]:
    """Cheap, so that an installation can be measured before it is built."""
    stated = [_stated(shard, "replicas") for shard in layout.get("shards", [])]
    stated += [0] * (_longest(layout, "shards", across="replicas") - len(stated))
    replicas = width(layout)
    return [size or replicas for size in stated]


def rows(layout: Node) -> list[Row]:
    sizes = shard_sizes(layout)
    _warn_of_surprises(layout, sizes)
    found = []
    for index, size in enumerate(sizes):
        shard = _entry(layout, "shards", index)
        name = shard.get("name", str(index))
        found.append(Row(name, shard, [_cell(layout, shard, name, index, column) for column in range(size)]))
    return found


def _cell(layout: Node, shard: Node, shard_name: str, row: int, column: int) -> Cell:
    replica = _entry(layout, "replicas", column)
    replica_name = replica.get("name", str(column))
    given = overlaid([_entry(replica, "shards", row), _entry(shard, "replicas", column)])
    name = given.get("name")
    if name in (None, str(row), str(column), f"{row}-{column}"):
        name = f"{shard_name}-{replica_name}"
    by_replica = layout.get("replicas") and not layout.get("shards")
    return Cell(name, replica_name, given, replica if by_replica else shard)


def _entry(owner: Node, key: str, index: int) -> Node:
    listed: list[Node] = owner.get(key, [])
    return listed[index] if index < len(listed) else Node(owner.place)


def _stated(owner: Node, key: str) -> int:
    return owner.get(f"{key}Count") or len(owner.get(key, []))


def _longest(layout: Node, key: str, across: str) -> int:
    owners = (layout, *layout.get(across, []))
    return max(1, *(max(owner.get(f"{key}Count", 0), len(owner.get(key, []))) for owner in owners))


def _warn_of_surprises(layout: Node, sizes: list[int]) -> None:
    asked = max(1, layout.get("replicasCount", 0), len(layout.get("replicas", [])))
    for key, count in (("shards", len(sizes)), ("replicas", len(layout.get("replicas", [])))):
        if 0 < layout.get(f"{key}Count", 0) < count:
            layout.place_of(f"{key}Count").warn(f"this grows to {count}, because that many {key} are described")
    for index, size in enumerate(sizes):
        shard = _entry(layout, "shards", index)
        if not _stated(shard, "replicas") and size > asked:
            layout.place_of("replicasCount").warn(
                f"shards that state no size get {size} replicas, like the largest, and not {asked}; "
                "give each its own replicasCount"
            )
        for host in shard.get("replicas", [])[size:]:
            host.place.warn(f"this host is left out, because its shard has a replicasCount of {size}")
    for column, replica in enumerate(layout.get("replicas", [])):
        _warn_of_replica(replica, [column < size for size in sizes], has_listed_shards=bool(layout.get("shards")))


def _warn_of_replica(replica: Node, is_in_shard: list[bool], *, has_listed_shards: bool) -> None:
    if 0 < replica.get("shardsCount", 0) < sum(is_in_shard):
        replica.place_of("shardsCount").warn(f"this has no effect: {sum(is_in_shard)} shards have this replica")
    for host, exists in zip(replica.get("shards", []), is_in_shard, strict=False):
        if not exists:
            host.place.warn("this host is left out, because its shard states fewer replicas")
    for key in ("templates", "settings", "files"):
        if has_listed_shards and replica.get(key):
            replica.place_of(key).warn("this has no effect: where shards are listed, hosts inherit from their shard")
