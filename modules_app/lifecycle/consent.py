"""What people have agreed to for a module's operation, in the requests that led to it."""

from modules_app.lifecycle import steps
from project.common.trees import Tree
from project.operations.models import Operation
from project.operations.plans import SHOWN_LOSSES
from releases_app.plans.clearance import ACCEPTED, Consent

SHOWN_REMOVALS = "shown_removals"  # in a request that names a plan: the modules that go in it


def _requests() -> list[Tree]:
    """A save follows its modules to the end, and so does a reload. One that is cancelled agrees to nothing more."""
    under_way = Operation.objects.unfinished().filter(kind__in=(steps.CONFIGURE, steps.CONVERGE), cancelled_by="")
    started = under_way.filter(started_at__isnull=False, awaits_second_person=False).exclude(requested_by="")
    return list(started.values_list("request", flat=True))


def given() -> Consent:
    requests = _requests()
    return Consent(
        *({each for request in requests for each in request.get(key, ())} for key in (SHOWN_LOSSES, ACCEPTED))
    )


def was_left_out(name: str) -> bool:
    """Whether someone is applying a plan that did not show this module's removal."""
    shown = [request[SHOWN_REMOVALS] for request in _requests() if SHOWN_REMOVALS in request]
    return bool(shown) and all(name not in names for names in shown)
