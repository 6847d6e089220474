"""What pages and the API read of the dogus' mirror."""

from collections import defaultdict
from collections.abc import Iterable

from django.conf import settings
from django.db.models import Q, QuerySet

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import ControllerOff, NotFound, require_choice
from project.kube import health
from project.operations.models import UNFINISHED
from project.storage.transactions import storable
from releases_app.dogus import versions
from releases_app.dogus.models import Dogu, State
from releases_app.upgrades import graph
from releases_app.upgrades.premises import STALE, App, Need

HELD_UP = (State.FAILED, State.BLOCKED, State.PAUSED, State.SUSPENDED, State.SUPPORT)


class SwitchedOff(ControllerOff):
    title = "The dogus controller is off"

    def __init__(self) -> None:
        super().__init__("Start Quarterdeck with QUARTERDECK_CONTROLLERS=dogus to install and upgrade dogus.")


def is_on() -> bool:
    return "dogus" in settings.CONTROLLERS


def require_on() -> None:
    if not is_on():
        raise SwitchedOff


def search(*, namespace: str = "", state: str = "", q: str = "") -> QuerySet[Dogu]:
    """Nothing while the controller is off, since nothing keeps the mirror true then."""
    require_choice("state", state, State.values)
    exact = {field: storable(value) for field, value in {"namespace": namespace, "state": state}.items() if value}
    found = Dogu.objects.filter(**exact) if is_on() else Dogu.objects.none()
    for word in storable(q).split()[:10]:
        found = found.filter(Q(name__icontains=word) | Q(full_name__icontains=word) | Q(namespace__icontains=word))
    return found


def get(namespace: str, name: str) -> Dogu:
    require_on()
    if not (dogu := search().filter(namespace=storable(namespace), name=storable(name)).first()):
        raise NotFound(f"There is no dogu {namespace}/{name}.")
    return dogu


def namespaces() -> list[str]:
    return list(search().order_by("namespace").values_list("namespace", flat=True).distinct())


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
