"""What pages and the API read of installations and their templates."""

from dataclasses import dataclass, field
from functools import partial

from django.db.models import Q, QuerySet

from project.accounts import confinement
from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import ControllerOff, NotFound
from project.common.trees import Tree
from project.kube import health
from project.storage import keys
from project.storage.transactions import storable
from releases_app.installations import crd, masking, resources
from releases_app.installations.models import TOPIC, Host, Installation, State
from releases_app.resource_controller import MirrorQueries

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


_off = partial(ControllerOff, "The installations controller is off. Add `installations` to QUARTERDECK_CONTROLLERS.")
_mirror = MirrorQueries(Installation, TOPIC, _off, State.values, unlisted=["manifest"])
is_on, require_on = _mirror.is_on, _mirror.require_on
search, get, namespaces = _mirror.search, _mirror.get, _mirror.namespaces


def host(namespace: str, name: str, stateful_set: str) -> Host:
    if not (found := get(namespace, name).hosts.filter(stateful_set=storable(stateful_set)).first()):
        raise NotFound(f"The installation {namespace}/{name} has no host with the StatefulSet {stateful_set[:300]}.")
    return found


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


def masked(manifest: Tree) -> Tree:
    return masking.manifest(keys.new_masker(), manifest)


def templates() -> list[Tree]:
    require_on()
    client = access.client(DEFAULT).unrestricted
    found = resources.templates(client) if crd.is_served(client) else []
    return [masked(each) for each in found if confinement.sees(DEFAULT, each["metadata"]["namespace"])]
