"""Which operations the scope of a freeze or an approval rule covers."""

from django.conf import settings

from project.accounts import scopes, typed_scopes
from project.accounts.roles import ALL_NAMESPACES, Actor
from project.common.errors import Invalid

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


def covers(scope: str, target: str) -> bool:
    """Modules and hooks count as being in the modules' namespace."""
    if not scope:
        return True
    cluster, namespace = scopes.place_of(target)
    if not cluster:
        cluster, namespace = scopes.HOME_CLUSTER, settings.MODULES_NAMESPACE
    in_cluster, _, in_namespace = scope.partition("/")
    return in_cluster == cluster and (in_namespace in (ALL_NAMESPACES, namespace) or target in _IN_EVERY_NAMESPACE)


def concerns(scope: str, actor: Actor) -> bool:
    if not scope:
        return True
    cluster, _, namespace = scope.partition("/")
    return actor.reaches_into(cluster) if namespace == ALL_NAMESPACES else actor.reaches(cluster, namespace)
