"""Which operations the scope of a freeze or an approval rule covers."""

from collections.abc import Collection

from django.conf import settings

from project.accounts import scopes
from project.accounts.roles import ALL_NAMESPACES, Actor
from project.clusters import typed_scopes
from project.common.errors import Invalid
from project.common.targets import Target
from project.operations.models import Operation

# An installation in any namespace may use a template.
_IN_EVERY_NAMESPACE = ("installation-templates",)


def checked(text: str) -> str:
    """One scope, or empty. A misspelt cluster is refused, since it would guard nothing."""
    if len(found := scopes.parse(text)) > 1:
        raise Invalid("Name one scope, such as `default/shop` or `default/*`.")
    typed_scopes.require_clusters(scope.partition("/")[0] for scope in found)
    return found[0] if found else ""


def namespace_target(cluster: str, namespace: str) -> str:
    """Stands for a write that is no operation."""
    return Target.release(cluster, namespace, "*").key


def places(target: str, others: Collection[str] = ()) -> set[str]:
    """Where a change writes, each as `cluster/namespace`. `*` stands for any namespace.

    `others` are further namespaces that it touches: of the target's cluster, unless they name their own.
    """
    if (parsed := Target.parse(target)).spans_clusters:
        return set(others)
    cluster, namespace = parsed.place(settings.MODULES_NAMESPACE)
    own = ALL_NAMESPACES if target in _IN_EVERY_NAMESPACE else namespace
    return {each if "/" in each else f"{cluster}/{each}" for each in (own, *others)}


def covers_place(scope: str, place: str) -> bool:
    (in_cluster, _, in_namespace), (cluster, _, namespace) = scope.partition("/"), place.partition("/")
    return not scope or (in_cluster == cluster and (scope == place or ALL_NAMESPACES in (in_namespace, namespace)))


def covers(scope: str, target: str, others: Collection[str] = ()) -> bool:
    return any(covers_place(scope, place) for place in places(target, others))


def covers_operation(scope: str, operation: Operation) -> bool:
    return covers(scope, operation.target, operation.other_namespaces)


def concerns(scope: str, actor: Actor) -> bool:
    if not scope:
        return True
    cluster, _, namespace = scope.partition("/")
    return actor.reaches_into(cluster) if namespace == ALL_NAMESPACES else actor.reaches(cluster, namespace)
