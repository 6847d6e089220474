"""Placeholders such as `{shard}`, and what they stand for at each level of an installation."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

Macros = Mapping[str, str]
T = TypeVar("T")

MACRO = re.compile(r"\{[A-Za-z]+\}")


def expand(value: T, macros: Macros) -> T:
    """In a text, or in every key and text of a tree, which is copied. Unknown macros stay: ClickHouse has its own."""
    expanded: Any = value
    if isinstance(value, str):
        expanded = MACRO.sub(lambda found: macros.get(found[0], found[0]), value)
    elif isinstance(value, Mapping):
        expanded = {expand(key, macros): expand(item, macros) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        expanded = type(value)(expand(item, macros) for item in value)
    return cast(T, expanded)


def of_installation(namespace: str, name: str) -> Macros:
    return {"{namespace}": _cut(namespace, 60), "{chi}": _cut(name, 60)}


def of_cluster(installation: Macros, name: str, index: int) -> Macros:
    return {**installation, "{cluster}": _cut(name, 15), "{clusterIndex}": str(index)}


def of_shard(cluster: Macros, name: str, index: int) -> Macros:
    return {**cluster, "{shard}": _cut(name, 15), "{shardIndex}": str(index)}


def of_host(
    shard: Macros, name: str, replica: str, *, in_shard: int, in_cluster: int, in_installation: int, cycle_size: int
) -> Macros:
    """A cycle is one round of hosts over the nodes. With a size of 0 there is only one."""
    cycle, offset = divmod(in_cluster, cycle_size) if cycle_size else (0, in_cluster)
    numbers = {
        "{replicaIndex}": in_shard,
        "{shardScopeIndex}": in_shard,
        "{replicaScopeIndex}": shard["{shardIndex}"],
        "{chiScopeIndex}": in_installation,
        "{chiScopeCycleIndex}": 0,
        "{chiScopeCycleOffset}": in_installation,
        "{clusterScopeIndex}": in_cluster,
        "{clusterScopeCycleIndex}": cycle,
        "{clusterScopeCycleOffset}": offset,
        "{clusterScopeCycleHeadPointsToPreviousCycleTail}": in_cluster - 1 if cycle and not offset else in_cluster,
    }
    names = {"{host}": _cut(name, 15), "{replica}": _cut(replica, 15)}
    return {**shard, **names, **{macro: str(number) for macro, number in numbers.items()}}


def _cut(name: str, length: int) -> str:
    return name[:length].strip("-_.")
