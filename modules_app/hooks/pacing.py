"""How many of a queue's tasks one run takes, and how soon a hook may run again."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime, timedelta

from project.common.trees import Tree

MAX_BATCH = 500
MAX_BATCH_BYTES = 16 << 20
CROWD = 100


def batch(waiting: Sequence[tuple[int, Hashable]], limit: int = MAX_BATCH) -> list[int]:
    """The indexes to fold into the head's run. Each task is given as its hook, and whatever else has to match.

    A hook that crowds the queue also takes tasks from behind other hooks' tasks, but never out of its own order.
    """
    hook = waiting[0][0]
    is_crowding = len(waiting) > CROWD and sum(task[0] == hook for task in waiting) >= CROWD
    taken: list[int] = []
    for index, task in enumerate(waiting):
        if task == waiting[0] and len(taken) < limit:
            taken.append(index)
        elif task[0] == hook or not is_crowding:
            break
    return taken


def fitting(tasks: Iterable[tuple[int, str]]) -> tuple[int, int]:
    """How many tasks one run has room for, and their size. Each is given as its size and its group.

    The first always fits. Neighbours in one group take the room of one, since they become one item of the context.
    """
    count, total, last_group = 0, 0, ""
    for size, group in tasks:
        if not group or group != last_group:
            if count and total + size > MAX_BATCH_BYTES:
                break
            total += size
        count, last_group = count + 1, group
    return count, total


def take_token(settings: Tree, full_at: datetime | None, now: datetime) -> tuple[float, datetime]:
    """A token bucket, kept as the time at which it is full again.

    Returns the seconds to wait, and that time once a token has been taken.
    """
    interval = timedelta(seconds=settings["executionMinInterval"])
    full_at = max(full_at or now, now)
    spare = settings["executionMinInterval"] * (max(settings["executionBurst"], 1) - 1)
    return max((full_at - now).total_seconds() - spare, 0), full_at + interval
