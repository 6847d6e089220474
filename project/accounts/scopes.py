"""Limits on where a role holds. A scope is `cluster/namespace` or `cluster/*`, and having none means no limit."""

from collections.abc import Iterable
from functools import wraps
from typing import Any, TypeVar, cast

from django.db.models import Q, QuerySet

from project.accounts import confinement
from project.accounts.roles import ALL_NAMESPACES, Actor, Role
from project.common.errors import Invalid, TooLarge
from project.common.names import label
from project.common.targets import HOME_CLUSTER

MAX_SCOPES = 100

View = TypeVar("View")
Rows = TypeVar("Rows", bound=QuerySet)  # type: ignore[type-arg]


def parse(text: str | Iterable[str]) -> list[str]:
    """Separated by commas, spaces or lines, in one text or several."""
    joined = text if isinstance(text, str) else " ".join(text)
    words = set(joined.replace("\ufeff", " ").replace(",", " ").split())
    if len(words) > MAX_SCOPES:
        raise TooLarge(f"There are more than {MAX_SCOPES} scopes. `cluster/*` stands for all namespaces of a cluster.")
    for word in sorted(words):
        cluster, slash, namespace = word.partition("/")
        if not slash:
            raise Invalid(f"A scope is `cluster/namespace` or `cluster/*`, such as `default/shop`, not {word[:70]!r}.")
        label(cluster, "The cluster in a scope")
        if namespace != ALL_NAMESPACES:
            label(namespace, "The namespace in a scope")
    # Blank text means no limit, so what only looks like a limit must not.
    if not words and "," in joined:
        raise Invalid("The scopes are only commas. Name some, or leave them empty for no limit.")
    return sorted(words)


def for_role(role: str, text: str | Iterable[str]) -> list[str]:
    """Like `parse`, but refuses a limit that would have no effect."""
    if (parsed := parse(text)) and role == Role.ADMIN:
        raise Invalid("An admin cannot be limited, since an admin could lift the limit. Choose another role.")
    return parsed


def narrow(queryset: Rows, actor: Actor, cluster: str | None = "cluster", namespace: str = "namespace") -> Rows:
    """The rows that the actor reaches, given the names of two fields. With `cluster=None` all are in `HOME_CLUSTER`."""
    return queryset.filter(reached(actor, cluster, namespace)) if actor.is_limited else queryset


def reached(actor: Actor, cluster: str | None = "cluster", namespace: str = "namespace") -> Q:
    """What `narrow` asks of a row, for a limited actor."""
    found = Q(pk__in=[])
    for scope in actor.scopes:
        in_cluster, _, in_namespace = scope.partition("/")
        if cluster or in_cluster == HOME_CLUSTER:
            here = ~Q(**{namespace: ""}) if in_namespace == ALL_NAMESPACES else Q(**{namespace: in_namespace})
            found |= here & Q(**{cluster: in_cluster}) if cluster else here
    return found


def aware(view: View) -> View:
    """Opens a view or route to limited people. It goes right above the `def` or `class`.

    A `cluster` or `namespace` in the path is checked before the view runs. A function can then read only the actor's
    namespaces from a cluster. What it reads from the database, it has to `narrow` itself.
    """
    if isinstance(view, type):
        view.knows_scopes = True  # type: ignore[attr-defined]
        return view
    function: Any = view

    @wraps(function)
    def confined(request: Any, *args: Any, **kwargs: Any) -> Any:
        with confinement.reading(getattr(request, "auth", None) or getattr(request.user, "actor", None)):
            return function(request, *args, **kwargs)

    confined.knows_scopes = True  # type: ignore[attr-defined]
    return cast(View, confined)


def is_aware(view: object) -> bool:
    return bool(getattr(getattr(view, "view_class", view), "knows_scopes", False))
