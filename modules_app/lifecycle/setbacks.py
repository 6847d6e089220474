"""A guarded upgrade that was rolled back or held. A ConfigMap records it, and the module's row mirrors that."""

from dataclasses import asdict, dataclass, fields

from modules_app.lifecycle import places
from modules_app.models import Module
from project.clusters import access
from project.kube.client import resource_path
from project.live import feed
from project.operations.run import Run

ROLLED_BACK, HELD = "rolled back", "held"
LONGEST_REASON = 4000


@dataclass(frozen=True)
class Setback:
    state: str
    reason: str
    inputs: str  # the fingerprint of the chart and values that failed
    request: str  # the one in which they did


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
