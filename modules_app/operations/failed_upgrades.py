"""A guarded upgrade that was rolled back or held. A ConfigMap records it, and the module's row mirrors that."""

import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, fields

from modules_app.config import places
from modules_app.models import Module
from project.clusters import access
from project.kube import writes
from project.kube.state import StateObject
from project.live import feed
from project.operations.models import Operation
from project.operations.run import Run

ROLLED_BACK, HELD = "rolled back", "held"
LONGEST_REASON = 4000


@dataclass(frozen=True)
class FailedUpgrade:
    state: str
    reason: str
    inputs: str  # the fingerprint of the chart and values that failed
    request: str  # the one in which they did, or which has taken over the rollback
    undo_to: str = ""  # the revision to go back to, if that is the policy
    writer: str = ""  # the stamp on the revision to be undone

    @property
    def is_undo_forgotten(self) -> bool:
        """The rollback is not known to be done, and the database has lost the operation that was to do it."""
        if self.state != HELD or not self.undo_to.isdecimal():
            return False
        with suppress(ValueError):
            return not Operation.objects.filter(uid=uuid.UUID(self.request.partition("/")[0])).exists()
        return False


def read(name: str) -> FailedUpgrade | None:
    if not (found := _object(name).read()):
        return None
    return FailedUpgrade(*((found.get("data") or {}).get(field.name, "") for field in fields(FailedUpgrade)))


@writes.despite_conflicts
def record(run: Run, name: str, failed: FailedUpgrade) -> None:
    data = asdict(failed) | {"reason": run.masker.text(failed.reason)[:LONGEST_REASON]}
    found = _object(name).read()
    run.check()
    _object(name).write(found, data)
    show(run, name, failed.state)


def clear(run: Run, name: str) -> None:
    if found := _object(name).read():
        run.check()
        _object(name).delete(found)
    show(run, name, "")


def show(run: Run, name: str, state: str) -> None:
    with run.writing():
        if Module.objects.filter(name=name).exclude(setback=state).update(setback=state):
            feed.publish(places.TOPIC, run.operation.target)


def _object(name: str) -> StateObject:
    return StateObject(access.client(places.CLUSTER), places.namespace(), f"quarterdeck-setback-{name}")
