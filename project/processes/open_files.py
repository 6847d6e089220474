"""The limit on open files. The usual soft one of 1,024 is used up by 150 clusters."""

import resource
from contextlib import suppress

_given: tuple[int, int] | None = None


def raise_limit() -> None:
    """For this process only, which must wait with `poll` from here on."""
    global _given
    _, hard = _given = _given or resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def restore_limit(child: int) -> None:
    """Before it starts a program. One may use `select`, or close every descriptor up to its limit."""
    if _given:
        with suppress(ProcessLookupError):
            resource.prlimit(child, resource.RLIMIT_NOFILE, _given)
