"""A Dogu's `status.conditions`. Cloudogu's operator leaves them `Unknown` when it stops."""

from datetime import UTC, datetime

from project.common.trees import Tree, at, mappings_at
from project.kube import health
from releases_app.dogus import support, unapplied
from releases_app.dogus.models import State
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec


def of(spec: Spec, scene: Scene, row: Tree) -> list[Tree]:
    """`row` is the mirror's. Conditions of other types stay."""
    is_short = unapplied.larger_volume(spec, scene) or unapplied.growth(scene.claims.get(spec.name))
    is_served = row["state"] in (State.INSTALLED, State.STOPPED)
    facts = {
        "ready": (is_served, row["state"].title().replace(" ", "")),
        "healthy": (row["health"] == health.HEALTHY, row["health"].title() or "NoDeployment"),
        "supportMode": (is_on := support.is_on(scene.deployments.get(spec.name)), "On" if is_on else "Off"),
        "pauseReconciliation": (spec.paused, "On" if spec.paused else "Off"),
        "meetsMinVolumeSize": (not is_short, "TooSmall" if is_short else "LargeEnough"),
    }
    found = {each.get("type"): each for each in mappings_at(spec.resource, "status", "conditions")}
    for kind, (holds, reason) in facts.items():
        is_same = at(found.get(kind), "status") == str(holds)
        since = found[kind].get("lastTransitionTime") if is_same else None
        found[kind] = {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": "",
            "observedGeneration": spec.resource["metadata"].get("generation", 0),
            "lastTransitionTime": since or f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
    return [*found.values()]
