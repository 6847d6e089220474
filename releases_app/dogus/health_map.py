"""The ConfigMap in which `doguctl healthy` looks up another dogu. Dogus wait on it as they start."""

from collections.abc import Mapping

from django.conf import settings

from project.common.errors import Invalid, Problem
from project.common.trees import Tree, mapping_at
from project.kube import health
from project.kube.client import KubeClient, resource_path
from project.operations.models import Operation, State
from releases_app.dogus.ecosystem import HEALTH_MAP
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec


def keep(client: KubeClient, scene: Scene, latest: Mapping[str, Operation]) -> dict[str, str]:
    """Writes what has changed, and leaves other keys alone. Returns a warning for each dogu whose entry stays wrong."""
    if settings.OBSERVE or not (wanted := entries(scene)):
        return {}
    try:
        stored = client.find(_path(scene.namespace, HEALTH_MAP))
        present = mapping_at(stored, "data")
        # A deletion removes the key, perhaps after the scene was read.
        due = {
            name: state
            for name, state in wanted.items()
            if present.get(name) != state and (name in present or not scene.specs[name].is_deleted)
        }
        held = {name: why for name in due if (why := holder(scene.specs[name], latest.get(name)))}
        _write(client, scene.namespace, stored, {name: state for name, state in due.items() if name not in held})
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


def entries(scene: Scene) -> dict[str, str]:
    """The state that its `state` check asks for, once it has reached that. Else empty, also if it has no such check."""
    found = {}
    for name in scene.specs:
        try:
            running = scene.record(name).applied or scene.record(name).installed
        except Invalid:
            continue
        if running:
            state = next((check.state for check in running.checks if check.type == "state"), "")
            found[name] = state if scene.health(name).state == health.HEALTHY else ""
    return found


def holder(spec: Spec, latest: Operation | None) -> str:
    """What forbids writing the dogu's entry, if anything. A freeze does not: restarted dogus would stay down."""
    if spec.paused:
        return "spec.pauseReconciliation"
    return "Its paused operation" if latest and latest.state == State.PAUSED else ""


def remove(client: KubeClient, spec: Spec) -> None:
    stored = client.find(_path(spec.namespace, HEALTH_MAP))
    if spec.name in mapping_at(stored, "data"):
        client.patch(_path(spec.namespace, HEALTH_MAP), {"data": {spec.name: None}})


def _write(client: KubeClient, namespace: str, stored: Tree | None, data: dict[str, str]) -> None:
    if data and stored:
        metadata = {"resourceVersion": stored["metadata"]["resourceVersion"]}
        client.patch(_path(namespace, HEALTH_MAP), {"metadata": metadata, "data": data})
    elif data:
        client.create(_path(namespace), {"metadata": {"name": HEALTH_MAP, "labels": {"app": "ces"}}, "data": data})


def _path(namespace: str, name: str = "") -> str:
    return resource_path("v1", "configmaps", namespace, name)
