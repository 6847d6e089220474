"""What pages and the API read of the installations' mirror."""

from dataclasses import dataclass, field

from django.db.models import Q, QuerySet

from project.common.errors import NotFound, require_choice
from project.kube import health
from project.storage.transactions import storable
from releases_app.hosts import requests
from releases_app.hosts.models import Host, Installation, State

# In these states, poor health is no news: hosts are being started or taken away.
_IN_MOTION = (State.PENDING, State.ROLLING_OUT, State.DELETING)
HELD_UP = (State.INVALID, State.ABORTED, State.NEEDS_APPROVAL, State.PAUSED, State.SUSPENDED)
# In these, a reason tells of something that is not in force: a changed template, or a repair that failed.
_AT_REST = (State.COMPLETED, State.STOPPED)
_UNWELL = (health.DEGRADED, health.UNHEALTHY)


@dataclass
class Grid:
    """One cluster's hosts, by shard."""

    cluster: str
    shards: dict[str, list[Host]] = field(default_factory=dict)

    @property
    def hosts(self) -> list[Host]:
        return [host for hosts in self.shards.values() for host in hosts]

    @property
    def in_traffic(self) -> int:
        return sum(host.in_traffic for host in self.hosts)


def search(*, namespace: str = "", state: str = "", q: str = "") -> QuerySet[Installation]:
    """Nothing while the controller is off, since nothing keeps the mirror true then."""
    require_choice("state", state, State.values)
    exact = {name: storable(value) for name, value in {"namespace": namespace, "state": state}.items() if value}
    found = Installation.objects.filter(**exact) if requests.is_on() else Installation.objects.none()
    for word in storable(q).split()[:10]:
        found = found.filter(Q(name__icontains=word) | Q(namespace__icontains=word))
    return found.defer("manifest")


def get(namespace: str, name: str) -> Installation:
    requests.require_on()
    if not (found := Installation.objects.filter(namespace=storable(namespace), name=storable(name)).first()):
        raise NotFound(f"There is no installation {namespace}/{name}.")
    return found


def host(namespace: str, name: str, stateful_set: str) -> Host:
    if not (found := get(namespace, name).hosts.filter(stateful_set=storable(stateful_set)).first()):
        raise NotFound(f"The installation {namespace}/{name} has no host with the StatefulSet {stateful_set[:300]}.")
    return found


def namespaces() -> list[str]:
    return list(search().order_by("namespace").values_list("namespace", flat=True).distinct())


def troubled() -> QuerySet[Installation]:
    is_unwell = Q(health__in=_UNWELL) & ~Q(state__in=_IN_MOTION)
    is_behind = Q(state__in=_AT_REST) & ~Q(reason="")
    return search().filter(Q(state__in=HELD_UP) | is_unwell | is_behind)


def trouble_of(installation: Installation) -> tuple[str, str]:
    """The word and the sentence for one that is `troubled`."""
    if installation.state in HELD_UP:
        return installation.state, installation.reason
    if installation.health in _UNWELL:
        return installation.health, installation.health_reason
    return "warning", installation.reason


def grids(installation: Installation) -> list[Grid]:
    found: dict[str, Grid] = {}
    for each in installation.hosts.all():
        found.setdefault(each.cluster, Grid(each.cluster)).shards.setdefault(each.shard, []).append(each)
    return list(found.values())
