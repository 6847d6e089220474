"""Deckhouse's `Module` object, without which module-sdk's readiness hook does not call its probe."""

from dataclasses import dataclass

from modules_app.config import places
from modules_app.hooks.module_sdk.output import CONDITION, MODULE_API_VERSION, MODULE_KIND
from project.clusters import access, observing
from project.common.errors import Problem
from project.common.trees import Tree, at, mappings_at
from project.controls import reach
from project.kube.client import resource_path
from project.operations.run import Run

UNSERVED = (
    "The cluster lacks the CRD modules.deckhouse.io, which module-sdk's readiness hook reads. Put it into the "
    "module's crds/ folder; the manual's page on module-sdk has it."
)

_PLURAL = "modules"
_MANAGED_BY, _US = "app.kubernetes.io/managed-by", "quarterdeck"
_PROBED_PHASES = ("Reconciling", "Ready", "Error")
_FIRST_STATUS = {"phase": "Reconciling", "conditions": [{"type": CONDITION, "status": "Unknown"}]}


@dataclass(frozen=True)
class Obstacle:
    is_unserved: bool = False
    silences: str = ""  # why the hook will end well without having probed


def prepare(run: Run, name: str) -> Obstacle:
    """Makes the object where its kind exists. One that someone else made is left as it is."""
    client = access.client(places.CLUSTER)
    if not (found := client.find(_path(name))):
        served = mappings_at(client.find(f"/apis/{MODULE_API_VERSION}") or {}, "resources")
        if not any(each.get("name") == _PLURAL for each in served):
            return Obstacle(is_unserved=True)
    if not observing.is_on() and (not found or (_is_ours(found) and not at(found, "status", "conditions"))):
        reach.require_unfrozen(run, {""})
        run.check()
        if not found:
            metadata = {"name": name, "labels": {_MANAGED_BY: _US}}
            client.create(_path(), {"apiVersion": MODULE_API_VERSION, "kind": MODULE_KIND, "metadata": metadata})
        found = client.patch(f"{_path(name)}/status", {"status": _FIRST_STATUS})
    if found and (phase := at(found, "status", "phase")) not in _PROBED_PHASES:
        return Obstacle(silences=f"It does not probe while the Module object {name} is in the phase {phase}.")
    return Obstacle()


def remove(run: Run, name: str) -> None:
    """A lack of rights must not keep a module from being disabled."""
    client = access.client(places.CLUSTER)
    try:
        if not observing.is_on() and (found := client.find(_path(name))) and _is_ours(found):
            run.check()
            client.delete(_path(name), {"preconditions": {"uid": found["metadata"]["uid"]}})
    except Problem as problem:
        if problem.transient:
            raise
        run.log(f"The Module object {name} was not deleted: {problem}")


def _is_ours(body: Tree) -> bool:
    return bool(at(body, "metadata", "labels", _MANAGED_BY) == _US)


def _path(name: str = "") -> str:
    return resource_path(MODULE_API_VERSION, _PLURAL, "", name)
