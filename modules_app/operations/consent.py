"""What people have agreed to for a module's operation, in the requests that led to it."""

from collections.abc import Iterator
from contextlib import suppress

from modules_app.operations import steps
from modules_app.operations.requests import ConvergeRequest
from project.operations.models import Operation
from project.operations.stored import Unreadable
from releases_app.plans.clearance import Consent


def _requests() -> Iterator[ConvergeRequest]:
    """A save follows its modules to the end, and so does a reload. One that is cancelled agrees to nothing more."""
    under_way = Operation.objects.unfinished().filter(kind__in=(steps.CONFIGURE, steps.CONVERGE), cancelled_by="")
    started = under_way.filter(started_at__isnull=False, awaits_second_person=False).exclude(requested_by="")
    for stored in started.values_list("request", flat=True):
        with suppress(Unreadable):  # that one fails alone
            yield ConvergeRequest.read(stored)


def given() -> Consent:
    requests = list(_requests())
    return Consent(
        {each for request in requests for each in request.shown_losses},
        {each for request in requests for each in request.accept_refusals},
    )


def was_left_out(name: str) -> bool:
    """Whether someone is applying a plan that did not show this module's removal."""
    shown = [request.shown_removals for request in _requests() if request.shown_removals is not None]
    return bool(shown) and all(name not in names for names in shown)
