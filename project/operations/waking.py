"""Tells waiting steps to look again.

An operation hears its own `topic`, its target, each of its lanes, and what its step named in `Wait.on`. A topic that
ends in a slash stands for all targets below it.
"""

from collections.abc import Callable
from functools import lru_cache

from django.db.models import Q

from project.operations import scheduling
from project.operations.models import Operation, State
from project.storage.prepared import prepared
from project.storage.transactions import gather

_TOPICS_PER_QUERY = 200  # SQLite limits the depth of an expression


def wake(*topics: str) -> None:
    """Back-off and approval are not cut short."""
    gather(_wake, *topics)


def prompt(*topics: str) -> None:
    """As `wake`, but also for those that wait for an answer, since their question may have gone."""
    gather(_prompt, *topics)


def _prompt(topics: list[str]) -> None:
    _wake(topics, also_asking=True)


def _wake(topics: list[str], *, also_asking: bool = False) -> None:
    for start in range(0, len(topics), _TOPICS_PER_QUERY):
        found = _hearers(*topics[start : start + _TOPICS_PER_QUERY])()  # most calls find nothing to do
        # One that is running may have looked already, and be about to wait for what has just happened.
        if unaware := [each for each, state, is_woken in found if state == State.RUNNING and not is_woken]:
            Operation.objects.filter(id__in=unaware).update(woken=True)
        if not (waiting := [each for each, state, _ in found if state == State.WAITING]):
            continue
        for operation in Operation.objects.brief().filter(id__in=waiting, awaits_second_person=False).order_by("id"):
            if also_asking if operation.needs_approval else not operation.is_backing_off:
                scheduling.make_ready(operation)


@lru_cache(maxsize=32)  # a rollout wakes the same topic many times a second
def _hearers(*topics: str) -> Callable[[], list[tuple[int, str, bool]]]:
    own = [number for each in topics if (number := each.removeprefix("operation:")).isdecimal()]
    hears = Q(id__in=own) | Q(target__in=topics) | Q(lanes__has_any_keys=topics) | Q(topics__has_any_keys=topics)
    for folder in (each for each in topics if each.endswith("/")):
        hears |= Q(target__startswith=folder)
    hearing = Operation.objects.filter(hears, state__in=(State.RUNNING, State.WAITING))
    return prepared(lambda: hearing.order_by().values_list("id", "state", "woken"))
