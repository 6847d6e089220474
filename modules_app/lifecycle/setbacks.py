"""A guarded upgrade that was rolled back or held. A ConfigMap records it, and the module's row mirrors that."""

import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, fields

from modules_app.lifecycle import places
from modules_app.models import Module
from project.clusters import access
from project.kube.client import resource_path
from project.live import feed
from project.operations.models import Operation
from project.operations.run import Run

ROLLED_BACK, HELD = "rolled back", "held"
LONGEST_REASON = 4000


@dataclass(frozen=True)
class Setback:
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


def read(name: str) -> Setback | None:
    if not (found := access.client(places.CLUSTER).find(_path(_config_map(name)))):
        return None
    return Setback(*((found.get("data") or {}).get(field.name, "") for field in fields(Setback)))


def record(run: Run, name: str, setback: Setback) -> None:
    client, data = access.client(places.CLUSTER), asdict(setback)
    data["reason"] = run.masker.text(setback.reason)[:LONGEST_REASON]
    run.check()
    if read(name):
        client.patch(_path(_config_map(name)), {"data": data})
    else:
        metadata = {"name": _config_map(name), "labels": {"app.kubernetes.io/managed-by": "quarterdeck"}}
        client.create(_path(), {"metadata": metadata, "data": data})
    show(run, name, setback.state)


def clear(run: Run, name: str) -> None:
    if read(name):
        run.check()
        access.client(places.CLUSTER).delete(_path(_config_map(name)))
    show(run, name, "")


def show(run: Run, name: str, state: str) -> None:
    with run.writing():
        if Module.objects.filter(name=name).exclude(setback=state).update(setback=state):
            feed.publish(places.TOPIC, run.operation.target)


def _config_map(name: str) -> str:
    return f"quarterdeck-setback-{name}"


def _path(name: str = "") -> str:
    return resource_path("v1", "configmaps", places.namespace(), name)
