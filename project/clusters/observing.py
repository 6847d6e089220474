"""Under `--observe`, nothing is written to a cluster.

There are two ways to one, and both refuse: the clients that `access` makes are read-only, and Helm calls
`refuse_writes`. So a write that nobody thought of fails, even in an operation that an earlier start left unfinished.
Other code asks `is_on` only to show it, or to skip work that would be refused.
"""

from django.conf import settings

from project.common.errors import OnlyObserving


def is_on() -> bool:
    return bool(settings.OBSERVE)


def refuse_writes() -> None:
    """Does nothing unless observing."""
    if is_on():
        raise OnlyObserving
