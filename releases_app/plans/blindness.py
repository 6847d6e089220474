"""Plans for someone who may bring templates, but may not learn what the cluster holds.

It is ambient, so that no call deep inside a plan can forget it. Threads do not inherit it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_on: ContextVar[bool] = ContextVar("blindness", default=False)


def is_on() -> bool:
    return _is_on.get()


@contextmanager
def blindfolded() -> Iterator[None]:
    token = _is_on.set(True)
    try:
        yield
    finally:
        _is_on.reset(token)
