"""Which operations the scope of a freeze or an approval rule covers."""

from collections.abc import Collection

from django.conf import settings

from project.accounts import scopes, typed_scopes
from project.accounts.roles import ALL_NAMESPACES, Actor
from project.common.errors import Invalid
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
    return f"release:{cluster}/{namespace}/*"


def home_of(target: str) -> tuple[str, str]:
    """Modules and hooks count as being in the modules' namespace."""
    cluster, namespace = scopes.place_of(target)
    return (cluster, namespace) if cluster else (scopes.HOME_CLUSTER, settings.MODULES_NAMESPACE)


def covers(scope: str, target: str, others: Collection[str] = ()) -> bool:
    """`others` are further namespaces of the target's cluster that the change touches. `*` stands for any."""
    if not scope:
        return True
    cluster, namespace = home_of(target)
    in_cluster, _, in_namespace = scope.partition("/")
    is_anywhere = target in _IN_EVERY_NAMESPACE or ALL_NAMESPACES in others
    return in_cluster == cluster and (is_anywhere or in_namespace in (ALL_NAMESPACES, namespace, *others))


def covers_operation(scope: str, operation: Operation) -> bool:
    return covers(scope, operation.target, operation.other_namespaces)


def concerns(scope: str, actor: Actor) -> bool:
    if not scope:
        return True
    cluster, _, namespace = scope.partition("/")
    return actor.reaches_into(cluster) if namespace == ALL_NAMESPACES else actor.reaches(cluster, namespace)
