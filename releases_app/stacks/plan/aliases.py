"""One cluster may be registered under two names. A rollout to both would change it early, and then again."""

from collections.abc import Sequence
from functools import cache

from project.clusters import access
from project.common.trees import at
from project.kube.client import resource_path
from project.kube.errors import ignoring
from releases_app.stacks.desired import wishes
from releases_app.stacks.desired.wishes import Goal, Wish


def refuse(wished: Sequence[Wish]) -> None:
    """A proxy can serve several clusters at one address, and a restored copy has the ids of its original."""
    servers, uid_of = {each.name: each.server for each in access.every()}, cache(_uid_of)
    at_address: dict[tuple[str, str], list[str]] = {}
    for wish in (each for each in wished if each.goal != Goal.LEAVE and servers.get(each.cluster)):
        earlier = at_address.setdefault((servers[wish.cluster], wish.label), [])
        if other := next((each for each in earlier if uid_of(each) and uid_of(each) == uid_of(wish.cluster)), None):
            raise wishes.refuse(
                wish.field,
                f"{other} and {wish.cluster} are two names for one cluster, and {wish.label} would go to both. "
                "Select only one of them.",
            )
        earlier.append(wish.cluster)


def _uid_of(cluster: str) -> str:
    """Empty if it may not be read."""
    with ignoring(403):
        found = access.client(cluster).find(resource_path("v1", "namespaces", name="kube-system"))
        return str(at(found, "metadata", "uid") or "")
    return ""
