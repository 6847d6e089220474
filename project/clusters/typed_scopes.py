"""Checks of the scopes that an admin types. A misspelt one would grant nothing, or guard nothing."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest

from project.accounts import scopes
from project.accounts.roles import ALL_NAMESPACES
from project.clusters import access
from project.common.errors import Invalid, Problem
from project.kube import credentials
from project.kube.client import resource_path


def for_role(role: str, text: str | Iterable[str], stored: Collection[str] = ()) -> list[str]:
    """What is `stored` already may stay, even if its cluster has been removed since."""
    parsed = scopes.for_role(role, text)
    require_clusters(scope.partition("/")[0] for scope in parsed if scope not in stored)
    return parsed


def require_clusters(names: Iterable[str]) -> None:
    if wanted := set(names):
        known = [cluster.name for cluster in access.every()]
        if unknown := wanted.difference(known):
            raise Invalid(_unknown("cluster", min(unknown), known))


def warnings(typed: Iterable[str]) -> list[str]:
    """A namespace may be made later, so an unknown one is no error. This asks the clusters: hold no transaction."""
    by_cluster: dict[str, list[str]] = {}
    for cluster, _, namespace in (scope.partition("/") for scope in typed):
        if namespace not in ("", ALL_NAMESPACES):
            by_cluster.setdefault(cluster, []).append(namespace)
    found = []
    for cluster, namespaces in by_cluster.items():
        if (known := _namespaces(cluster)) is None:
            found.append(
                f"The namespaces of {cluster} cannot be listed, so check the spelling: {', '.join(namespaces)}."
            )
        else:
            found += [_unknown(f"namespace in {cluster}", each, known) for each in namespaces if each not in known]
    return found


def point_out(request: HttpRequest, typed: Iterable[str]) -> None:
    """On the next page."""
    for warning in warnings(typed):
        messages.warning(request, warning)


def _namespaces(name: str) -> list[str] | None:
    try:
        cluster = access.get(name)
        # Only `serve` chooses the default cluster, and a command may run with another kubeconfig.
        if cluster.is_default and not cluster.context and credentials.current_context(settings.KUBECONFIG):
            return None
        return [each["metadata"]["name"] for each in access.client(name).items(resource_path("v1", "namespaces"))]
    except Problem:
        return None


def _unknown(what: str, name: str, known: list[str]) -> str:
    guess = "".join(f" Did you mean {each}?" for each in get_close_matches(name, known, n=1, cutoff=0.7))
    return f"There is no {what} named {name}.{guess}"
