"""The ConfigMap in which `doguctl healthy` looks up another dogu. Dogus wait on it as they start."""

from collections.abc import Mapping

from project.clusters import observing
from project.common.errors import Invalid, Problem
from project.common.trees import mapping_at
from project.kube import health
from project.kube.client import KubeClient
from project.kube.state import StateObject
from project.operations.models import Operation, State
from releases_app.dogus.desired.ecosystem import HEALTH_MAP
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed.namespace import Namespace


def keep(client: KubeClient, seen: Namespace, latest: Mapping[str, Operation]) -> dict[str, str]:
    """Writes what has changed, and leaves other keys alone. Returns a warning for each dogu whose entry stays wrong."""
    if observing.is_on() or not (wanted := entries(seen)):
        return {}
    try:
        stored = (health_map := _object(client, seen.namespace)).read()
        present = mapping_at(stored, "data")
        # A deletion removes the key, perhaps after the namespace was read.
        due = {
            name: state
            for name, state in wanted.items()
            if present.get(name) != state and (name in present or not seen.specs[name].is_deleted)
        }
        held = {name: why for name in due if (why := holder(seen.specs[name], latest.get(name)))}
        if data := {name: state for name, state in due.items() if name not in held}:
            health_map.write(stored, data)
    except Problem as problem:
        if problem.transient:
            raise
        return dict.fromkeys(wanted, f"Other dogus cannot learn its state from the ConfigMap {HEALTH_MAP}. {problem}")
    return {
        name: f"{why} holds its entry in the ConfigMap {HEALTH_MAP}, so "
        + ("dogus that wait for it cannot start." if due[name] else "other dogus still take it for healthy.")
        for name, why in held.items()
        if due[name] or present.get(name)
    }


def entries(seen: Namespace) -> dict[str, str]:
    """The state that its `state` check asks for, once it has reached that. Else empty, also if it has no such check."""
    found = {}
    for name in seen.specs:
        try:
            running = seen.record(name).applied or seen.record(name).installed
        except Invalid:
            continue
        if running:
            state = next((check.state for check in running.checks if check.type == "state"), "")
            found[name] = state if seen.health(name).state == health.HEALTHY else ""
    return found


def holder(spec: Spec, latest: Operation | None) -> str:
    """What forbids writing the dogu's entry, if anything. A freeze does not: restarted dogus would stay down."""
    if spec.paused:
        return "spec.pauseReconciliation"
    return "Its paused operation" if latest and latest.state == State.PAUSED else ""


def remove(client: KubeClient, spec: Spec) -> None:
    if spec.name in mapping_at((health_map := _object(client, spec.namespace)).read(), "data"):
        health_map.amend({spec.name: None})


def _object(client: KubeClient, namespace: str) -> StateObject:
    return StateObject(client, namespace, HEALTH_MAP, {"app": "ces"})
