"""What pages and the API do with registries. All of it is for admins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import F, QuerySet

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.clusters import observing
from project.clusters.models import DEFAULT, Cluster
from project.common.errors import Conflict, Frozen, Invalid, NotFound
from project.controls import coverage, holding
from project.storage.transactions import writing
from releases_app.registries import fields, renewal, reporting
from releases_app.registries.models import Registry


@dataclass(frozen=True)
class Deleted:
    detail: str
    secrets_left: list[dict[str, str]]


def listed(actor: Actor) -> QuerySet[Registry]:
    _require_admin(actor)
    return Registry.objects.prefetch_related("placements")


def get(actor: Actor, name: str) -> Registry:
    if not (registry := listed(actor).filter(name=name).first()):
        raise NotFound(f"There is no image registry named {name[:100]!r}.")
    return registry


def create(actor: Actor, name: str, typed: Mapping[str, Any]) -> Registry:
    _require_admin(actor)
    registry = Registry(name=fields.name(name))
    fields.assign(registry, typed)
    with writing():
        if Registry.objects.filter(name=registry.name).exists():
            raise Conflict(f"There is an image registry named {registry.name} already.")
        _require_clusters(registry.clusters)
        registry.save()
        _record(actor, "create", registry, registry.address)
    return registry


def change(actor: Actor, name: str, typed: Mapping[str, Any]) -> Registry:
    with writing():
        registry = get(actor, name)
        known = set(registry.clusters)  # one of them may have been removed since
        if changed := fields.assign(registry, typed):
            holding.pass_freezes(actor, _placed(registry), f"the pull secret of {registry.name}")
            _require_clusters([cluster for cluster in registry.clusters if cluster not in known])
            registry.save()
            outside = [
                each.id for each in registry.placements.all() if not registry.covers(each.cluster_id, each.namespace)
            ]
            registry.placements.filter(id__in=outside).delete()
            registry.placements.update(retry_at=None)
            _record(actor, "change", registry, ", ".join(changed))
    return get(actor, name)


def why_unchangeable(actor: Actor, registry: Registry) -> str:
    try:
        holding.emergencies_needed(actor, _placed(registry))
    except Frozen as frozen:
        return str(frozen)
    return ""


def _placed(registry: Registry) -> list[str]:
    return [coverage.namespace_target(each.cluster_id, each.namespace) for each in registry.placements.all()]


def delete(actor: Actor, name: str) -> Deleted:
    with writing():
        registry = get(actor, name)
        left = [
            {"cluster": each.cluster_id, "namespace": each.namespace, "name": registry.secret_name}
            for each in registry.placements.all()
        ]
        places = ", ".join(f"{each['cluster']}/{each['namespace']}" for each in left[:10])
        places += f" and {len(left) - 10} more" if len(left) > 10 else ""
        registry.delete()
        _record(actor, "delete", registry, places and f"Its Secret stays in {places}")
    detail = f"The image registry {name} is deleted."
    if left:
        detail += (
            f" The Secret {registry.secret_name} stays in {places}, since running pods may use it."
            " It is no longer kept up to date."
        )
    return Deleted(detail, left)


def renew_now(actor: Actor, name: str) -> Registry:
    """Gets a new token if there is one to get, and has the controller check every Secret."""
    with writing():
        registry = get(actor, name)
        observing.refuse_writes()
        if registry.password:
            Registry.objects.filter(id=registry.id).update(edition=F("edition") + 1)
        registry.placements.update(retry_at=None)
        _record(actor, "renew", registry)
    renewal.renew(registry.id, lambda current: current.renewed_at == registry.renewed_at)
    return get(actor, name)


def _require_admin(actor: Actor) -> None:
    actor.require(Role.ADMIN, "manage image registries")


def _require_clusters(names: list[str]) -> None:
    if unknown := set(names) - {DEFAULT, *Cluster.objects.values_list("name", flat=True)}:
        raise Invalid(f"`clusters`: there is no cluster named {min(unknown)}.")


def _record(actor: Actor, verb: str, registry: Registry, detail: str = "") -> None:
    audit.record(actor, f"registry.{verb}", registry.name, detail)
    reporting.changed(registry.name)
