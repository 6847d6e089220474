"""Failures that a person is meant to read. Any other exception is a bug."""

import re
from collections.abc import Collection


class Problem(Exception):
    """A failure whose message names the cause. The API turns it into an RFC 9457 document."""

    status = 422
    code = "failed"
    title = "The request could not be carried out"
    transient = False  # whether the same request may work later with nothing changed
    field: str | None = None  # where in the request its cause is, as in `releases.1.needs`


class Invalid(Problem):
    code = "invalid"
    title = "The input is not valid"


class TooLarge(Invalid):
    status = 413
    code = "too-large"
    title = "The input is too large"


class Forbidden(Problem):
    status = 403
    code = "forbidden"
    title = "Not allowed"


class NotFound(Problem):
    status = 404
    code = "not-found"
    title = "Not found"


class Conflict(Problem):
    status = 409
    code = "conflict"
    title = "The current state does not allow this"


class StalePlan(Conflict):
    code = "stale-plan"
    title = "The plan is stale"


class OnlyObserving(Conflict):
    code = "observing"
    title = "Quarterdeck only observes"

    def __init__(self) -> None:
        super().__init__("Quarterdeck was started with --observe, so it changes nothing. Previews still work.")


class Frozen(Conflict):
    code = "frozen"
    title = "Changes are frozen"


class ControllerOff(Conflict):
    code = "controller-off"
    title = "The controller is off"


class Unavailable(Problem):
    status = 503
    code = "unavailable"
    title = "Something Quarterdeck depends on is unavailable"
    transient = True


class BadRequest(Invalid):
    status = 400
    code = "bad-request"
    title = "The request is malformed"


class Unauthenticated(Problem):
    status = 401
    code = "unauthenticated"
    title = "A login or a token is needed"


class WrongMethod(Problem):
    status = 405
    code = "method-not-allowed"
    title = "The method is not allowed"


class Internal(Problem):
    status = 500
    code = "internal"
    title = "Quarterdeck ran into an unexpected error"


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """For a filter, which may be empty."""
    if value and value not in choices:
        raise Invalid(f"`{name}` must be one of {', '.join(choices)}.")


def root_cause(error: BaseException) -> str:
    """Libraries wrap a refused connection in several layers that add nothing. Notes are our own."""
    notes = "; ".join(getattr(error, "__notes__", ()))
    while cause := error.__cause__ or error.__context__:
        error = cause
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    words = re.sub(r"\.? \(_ssl\.c:\d+\)", "", words)
    return f"{words.rstrip('.')} ({notes})" if notes else words
