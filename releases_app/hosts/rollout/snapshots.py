"""Deciding what a rollout aims for."""

from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings

from project.common.trees import Tree, digest, mapping_at, merge
from releases_app.hosts.manifest import layers
from releases_app.hosts.rollout import ledger, scene, wanted
from releases_app.hosts.rollout.ledger import Snapshot
from releases_app.hosts.rollout.scene import Scene
from releases_app.hosts.rollout.wanted import Wanted


def take(seen: Scene, manifest: Tree, templates: Sequence[Tree], *, restart: str = "") -> Wanted:
    """`restart` names a restart that a person asks for."""
    edition = scene.edition_of(seen.resource) if seen.resource else ""
    templates, notes = _trusted(seen, manifest, templates)
    resolved = wanted.resolve(Snapshot(edition, manifest, templates), seen)
    by_place = {_place(each): each for each in templates}
    used = [by_place[place] for place in dict.fromkeys(resolved.installation.used_templates)]
    pending, task = _restart(resolved, seen)
    snapshot = Snapshot(edition, manifest, used, restart or pending, task)
    warnings = [note for place, note in notes.items() if place not in resolved.installation.used_templates]
    return replace(resolved, snapshot=snapshot, warnings=[*resolved.warnings, *warnings])


def _trusted(seen: Scene, manifest: Tree, templates: Sequence[Tree]) -> tuple[list[Tree], dict[layers.Key, str]]:
    """A template can add users and containers, so only one from a shared namespace applies itself to other namespaces.

    Running hosts keep those that they were made with, or they would restart and could leave their volumes.
    """
    accepted, labels = seen.ledger.accepted, mapping_at(manifest, "metadata", "labels")
    if seen.all(scene.STATEFUL_SET) and not accepted:
        return list(templates), {}
    in_use = {_place(each) for each in (accepted.templates if accepted else ()) if layers.is_automatic(each)}
    found, notes = [], {}
    for each in templates:
        namespace, name = place = _place(each)
        is_trusted = namespace in (seen.namespace, *settings.SHARED_NAMESPACES) or place in in_use
        if is_trusted or not (layers.is_automatic(each) and layers.selects(each, labels)):
            found.append(each)
            continue
        found.append(merge(each, {"spec": {"templating": {"policy": "manual"}}}))
        notes[place] = (
            f"spec: the automatic template {namespace}/{name} is left out, as it is in another namespace. "
            f"Name it in useTemplates, or add {namespace} to QUARTERDECK_SHARED_NAMESPACES."
        )
    return found, notes


def _place(template: Tree) -> layers.Key:
    return template["metadata"]["namespace"], template["metadata"]["name"]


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
