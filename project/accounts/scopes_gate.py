"""The check that every page and route passes before it runs for a limited person."""

from collections.abc import Mapping
from typing import Any

from project.accounts import scopes
from project.accounts.roles import Actor
from project.common.errors import Forbidden, NotFound
from project.common.targets import HOME_CLUSTER


def admit(actor: Actor, view: object, path: Mapping[str, Any]) -> None:
    if not actor.is_limited:
        return
    if not scopes.is_aware(view):
        require_unlimited(actor)
    if "namespace" in path:
        require(actor, path.get("cluster", HOME_CLUSTER), path["namespace"])
    elif "cluster" in path and not actor.reaches_into(path["cluster"]):
        raise _absent(actor)


def require_unlimited(actor: Actor) -> None:
    if actor.is_limited:
        raise Forbidden(f"This is open only to people without a limit, and {_limit(actor)}.")


def require(actor: Actor, cluster: str, namespace: str) -> None:
    """The answer is the same whether or not anything is there."""
    if not actor.reaches(cluster, namespace):
        raise _absent(actor)


def _absent(actor: Actor) -> NotFound:
    return NotFound(f"Nothing like that is within reach: {_limit(actor)}.")


def _limit(actor: Actor) -> str:
    return f"{actor.name} is limited to {', '.join(actor.scopes)}"
