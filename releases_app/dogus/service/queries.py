"""What pages and the API read of the dogus' mirror."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import Q, QuerySet

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import ControllerOff
from project.kube import health
from project.operations.models import UNFINISHED
from releases_app.dogus.desired import versions
from releases_app.dogus.models import TOPIC, Dogu, State
from releases_app.guards import graph
from releases_app.guards.premises import STALE, App, Need
from releases_app.resource_controller import MirrorQueries

HELD_UP = (State.FAILED, State.BLOCKED, State.PAUSED, State.SUSPENDED, State.SUPPORT)


class SwitchedOff(ControllerOff):
    title = "The dogus controller is off"

    def __init__(self) -> None:
        super().__init__("Start Quarterdeck with QUARTERDECK_CONTROLLERS=dogus to install and upgrade dogus.")


_mirror = MirrorQueries(Dogu, TOPIC, SwitchedOff, State.values, ("name", "full_name", "namespace"))
is_on, require_on = _mirror.is_on, _mirror.require_on
search, get, namespaces = _mirror.search, _mirror.get, _mirror.namespaces


def troubled() -> QuerySet[Dogu]:
    is_down = Q(state=State.INSTALLED, health=health.UNHEALTHY)
    has_not_grown = Q(state=State.RESIZING) & ~Q(operation__state__in=UNFINISHED)
    return search().filter(Q(state__in=HELD_UP) | is_down | has_not_grown)


def newer_versions(dogu: Dogu) -> list[str]:
    """Newest first."""
    if not versions.is_version(dogu.installed_version):
        return []
    installed = versions.parse(dogu.installed_version)
    return [each for each in versions.newest_first(dogu.available_versions) if versions.parse(each) > installed]


def relations(dogu: Dogu) -> graph.Relations:
    apps = apps_by_namespace(search(namespace=dogu.namespace))[dogu.namespace]
    return graph.relations(dogu.name, graph.of(apps, versions.DOGU))


def apps_by_namespace(dogus: Iterable[Dogu]) -> dict[str, dict[str, App]]:
    """The installed ones. A dogu's dependencies are in its own namespace."""
    found: dict[str, dict[str, App]] = defaultdict(dict)
    cluster = access.get(DEFAULT)
    for dogu in dogus:
        if dogu.installed_version:
            needs = [Need(need["name"], need["constraint"], need["optional"]) for need in dogu.needs]
            healthy = None if dogu.health in ("", health.UNKNOWN) else dogu.health == health.HEALTHY
            state = (None, STALE) if cluster.is_stale(dogu.namespace) else (healthy, dogu.health_reason)
            app = App(dogu.name, dogu.name, "", dogu.installed_version, needs, *state)
            found[dogu.namespace][dogu.name] = app
    return found
