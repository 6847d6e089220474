"""Deciding what a rollout aims for."""

import base64
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

from django.conf import settings

from project.common.errors import Invalid
from project.common.trees import Tree, at, digest, mapping_at, merge
from project.kube.errors import ApiError
from releases_app.installations import resources
from releases_app.installations.desired.config import built_in
from releases_app.installations.desired.manifest import layers
from releases_app.installations.desired.manifest.model import Installation, SecretKey
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.desired.objects import building
from releases_app.installations.observed import ledger, servers
from releases_app.installations.observed.ledger import Snapshot
from releases_app.installations.observed.live import Live, path_of
from releases_app.installations.observed.objects import SECRET, STATEFUL_SET, edition_of
from releases_app.installations.plan import own_claims
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.own_claims import OwnClaims


def take(seen: Live, manifest: Tree, templates: Sequence[Tree], *, restart: str = "") -> Goal:
    """`restart` names a restart that a person asks for."""
    edition = edition_of(seen.resource) if seen.resource else ""
    templates, notes = _trusted(seen, manifest, templates)
    resolved = resolve(Snapshot(edition, manifest, templates), seen)
    by_place = {resources.place_of(each): each for each in templates}
    used = [by_place[place] for place in dict.fromkeys(resolved.installation.used_templates)]
    pending, task = _restart(resolved, seen)
    snapshot = Snapshot(edition, manifest, used, restart or pending, task)
    warnings = [note for place, note in notes.items() if place not in resolved.installation.used_templates]
    return replace(resolved, snapshot=snapshot, warnings=[*resolved.warnings, *warnings])


def _trusted(seen: Live, manifest: Tree, templates: Sequence[Tree]) -> tuple[list[Tree], dict[layers.Key, str]]:
    """A template can add users and containers, so only one from a shared namespace applies itself to other namespaces.

    Running hosts keep those that they were made with, or they would restart and could leave their volumes.
    """
    accepted, labels = seen.ledger.accepted, mapping_at(manifest, "metadata", "labels")
    if seen.all(STATEFUL_SET) and not accepted:
        return list(templates), {}
    in_use = {
        resources.place_of(each) for each in (accepted.templates if accepted else ()) if layers.is_automatic(each)
    }
    found, notes = [], {}
    for each in templates:
        namespace, name = place = resources.place_of(each)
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


def _restart(resolved: Goal, seen: Live) -> tuple[str, str | None]:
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


def resolve(snapshot: Snapshot, seen: Live) -> Goal:
    """Raises `Invalid`, with the field's path, for whatever would keep the rollout from finishing."""
    resource = merge(snapshot.manifest, {"metadata": {"uid": seen.uid}})
    installation, warnings = _normalised(written := json.dumps([resource, snapshot.templates]))
    if found := own_claims.find(installation, seen, cache(seen.has_any_claim)):
        installation, warnings = _normalised(written, found)
    password = seen.ledger.password or "not made yet"
    networks = servers.own_networks(built_in.oldest_version(installation))
    goal = Goal(snapshot, installation, _read_secrets(installation, seen), password, networks, warnings)
    _ = goal.final_config  # what cannot be written as files is refused here
    return goal


@lru_cache(maxsize=16)  # a rollout asks many times a second
def _normalised(resource_and_templates: str, found: OwnClaims = ()) -> tuple[Installation, tuple[str, ...]]:
    installation = own_claims.applied(normalise(*json.loads(resource_and_templates)), found)
    return installation, tuple(dict.fromkeys([*installation.warnings, *building.warnings(installation)]))


def _read_secrets(installation: Installation, seen: Live) -> dict[SecretKey, str]:
    read: dict[tuple[str, str], Tree | None] = {}
    values = {}
    for key in installation.secret_keys:
        place, shown = (key.namespace, key.name), f"{key.path}: the Secret {key.namespace}/{key.name}"
        if key.namespace not in (installation.namespace, *settings.SHARED_NAMESPACES):
            raise Invalid(
                f"{shown} is in another namespace. Copy it to {installation.namespace}, "
                f"or add {key.namespace} to QUARTERDECK_SHARED_NAMESPACES."
            )
        try:
            if place not in read:
                read[place] = seen.client.find(path_of(SECRET, *place))
        except ApiError as error:
            if error.transient:
                raise
            raise Invalid(f"{shown} cannot be read. {error}") from error
        if (encoded := at(read[place], "data", key.key)) is None:
            raise Invalid(f"{shown} has no key {key.key}." if read[place] else f"{shown} does not exist.")
        values[key] = base64.b64decode(encoded).decode(errors="surrogateescape")
    return values
