"""Which hosts may be worked on at the same time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypedDict


class Stage(TypedDict):
    """Stages run one after the other. Each queue is a shard, whose hosts go one at a time."""

    width: int
    queues: list[list[str]]


def width(shards: int, threads: int, percent: int) -> int:
    return max(1, min(threads, (shards * percent + 50) // 100))  # halves round up


def all_at_once(hosts: Iterable[str]) -> list[Stage]:
    queues = [[host] for host in hosts]
    return [Stage(width=len(queues), queues=queues)] if queues else []


def canary_first(shards: Sequence[list[str]], at_once: int) -> list[Stage]:
    """The first shard that has work goes alone, so that a bad change hurts one host."""
    busy = [shard for shard in shards if shard]
    return [Stage(width=size, queues=queues) for size, queues in ((1, busy[:1]), (at_once, busy[1:])) if queues]


def turn(stages: Sequence[Stage], done: Collection[str], urgency: Callable[[str], int] = lambda host: 0) -> list[str]:
    """The hosts whose turn it is. In a shard, the first of those with the lowest `urgency` goes next."""
    for stage in stages:
        remaining = ([host for host in queue if host not in done] for queue in stage["queues"])
        if unfinished := [queue for queue in remaining if queue]:
            return [min(queue, key=urgency) for queue in unfinished[: stage["width"]]]
    return []


def numbered(stages: Sequence[Stage]) -> dict[str, int]:
    """The wave of each host, if all take equally long."""
    waves: dict[str, int] = {}
    number = 0
    while hosts := turn(stages, waves):
        number += 1
        waves |= dict.fromkeys(hosts, number)
    return waves
