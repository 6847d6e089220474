class Interruption(BaseException):
    """Ends a step from outside. Not an `Exception`, so that a step's own handlers let it through."""

    why = ""


class LeaseLost(Interruption):
    why = "Stopped because the worker could not renew its lease in time."


class Cancelled(Interruption):
    why = "Stopped on request."


class ShuttingDown(Interruption):
    why = "Stopped because Quarterdeck is shutting down. It goes on at the next start."
