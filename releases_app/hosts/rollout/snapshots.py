"""Deciding what a rollout aims for."""

from collections.abc import Sequence
from dataclasses import replace

from project.common.trees import Tree, digest
from releases_app.hosts.rollout import ledger, scene, wanted
from releases_app.hosts.rollout.ledger import Snapshot
from releases_app.hosts.rollout.scene import Scene
from releases_app.hosts.rollout.wanted import Wanted


def take(seen: Scene, manifest: Tree, templates: Sequence[Tree], *, restart: str = "") -> Wanted:
    """`restart` names a restart that a person asks for."""
    edition = scene.edition_of(seen.resource) if seen.resource else ""
    resolved = wanted.resolve(Snapshot(edition, manifest, list(templates)), seen)
    by_place = {(each["metadata"]["namespace"], each["metadata"]["name"]): each for each in templates}
    used = [by_place[place] for place in dict.fromkeys(resolved.installation.used_templates)]
    pending, task = _restart(resolved, seen)
    return replace(resolved, snapshot=Snapshot(edition, manifest, used, restart or pending, task))


def _restart(resolved: Wanted, seen: Scene) -> tuple[str, str | None]:
    """`spec.restart` is served once, and again for each new `taskID`."""
    installation, earlier = resolved.installation, seen.ledger.accepted
    if not installation.wants_restart:
        # One that a person asked for goes on through later edits, unless it was cancelled or failed.
        goes_on = earlier and earlier.restart_task is None and not seen.ledger.get(ledger.HALTED)
        return earlier.restart if earlier and goes_on else "", None
    if earlier and earlier.restart_task == installation.task_id:
        return earlier.restart, installation.task_id
    was_served = not earlier and seen.status.get("status") == "Completed"  # by the operator that ran before
    return "" if was_served else digest(resolved.snapshot.edition, installation.task_id), installation.task_id


def differ(one: Snapshot, other: Snapshot) -> bool:
    return (one.manifest, one.templates) != (other.manifest, other.templates)
