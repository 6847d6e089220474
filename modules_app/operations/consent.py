"""What people have agreed to for a module's operation, in the requests that led to it."""

from collections.abc import Iterator
from contextlib import suppress

from django.db.models import QuerySet

from modules_app.operations import steps
from modules_app.operations.requests import ConvergeRequest, VersionRequest
from project.common.trees import Tree
from project.operations.models import Operation
from project.operations.stored import Unreadable
from project.storage.prepared import prepared
from releases_app.plans.clearance import Consent


@prepared
def _stored_requests() -> QuerySet[Operation, Tree]:
    """A save follows its modules to the end, and so does a reload. One that is cancelled agrees to nothing more."""
    under_way = Operation.objects.unfinished().filter(
        kind__in=(steps.CONFIGURE, steps.CONVERGE, *steps.VERSION_CHANGES), cancelled_by=""
    )
    started = under_way.filter(started_at__isnull=False, awaits_second_person=False).exclude(requested_by="")
    return started.values_list("request", flat=True)


def _requests() -> Iterator[ConvergeRequest]:
    for stored in _stored_requests():
        with suppress(Unreadable):  # that one fails alone
            yield ConvergeRequest.read(stored)


def given() -> Consent:
    requests = list(_requests())
    return Consent(
        {each for request in requests for each in request.shown_losses},
        {each for request in requests for each in request.accept_refusals},
    )


def removed_by_versions() -> set[str]:
    """The modules that go with a version that someone is installing."""
    asked = Operation.objects.unfinished().filter(kind__in=steps.VERSION_CHANGES, cancelled_by="")
    found = set[str]()
    for stored in asked.filter(started_at__isnull=False, awaits_second_person=False).values_list("request", flat=True):
        with suppress(Unreadable):
            found.update(VersionRequest.read(stored).shown_removals or ())
    return found


def was_left_out(name: str) -> bool:
    """Whether someone is applying a plan that did not show this module's removal."""
    shown = [request.shown_removals for request in _requests() if request.shown_removals is not None]
    return bool(shown) and all(name not in names for names in shown)
