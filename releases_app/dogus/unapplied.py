"""What a dogu's resource asks for that is not in force, in words that say how to go on."""

from contextlib import suppress

from project.common.errors import Invalid
from project.common.trees import Tree, at
from releases_app.dogus import deciding, objects, support
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec


def held_back(spec: Spec, scene: Scene, field: str) -> str:
    """`field` is the one of `spec` that suspends its changes."""
    waiting = []
    if not deciding.names(spec, scene.installed(spec.name)):
        waiting.append(f"version {spec.version}")
    if size := larger_volume(spec, scene):
        waiting.append(f"a data volume of {size}")
    if spec.paused and (deployment := scene.deployments.get(spec.name)):
        if spec.stopped != (at(deployment, "spec", "replicas") == 0):
            waiting.append("spec.stopped")
        if spec.support_mode != support.is_on(deployment):
            waiting.append("spec.supportMode")
    start = f"Saved, but not applied: {', '.join(waiting)}. " if waiting else ""
    return f"{start}Its changes are suspended until spec.{field} is turned off."


def larger_volume(spec: Spec, scene: Scene) -> str:
    """A size that is no quantity is reported once it is due."""
    with suppress(Invalid):
        return deciding.larger_volume(spec, scene)
    return ""


def growth(claim: Tree | None) -> str:
    """Empty unless the claim asks for more than its storage has given."""
    asked, given = at(claim, "spec", "resources", "requests", "storage"), at(claim, "status", "capacity", "storage")
    if not (asked and given) or objects.size_in_bytes(str(given)) >= objects.size_in_bytes(str(asked)):
        return ""
    return (
        f"The data volume has not grown: {asked} are requested, but it still has {given}. "
        "Some storage grows only while the dogu is stopped, so set spec.stopped for a while."
    )
