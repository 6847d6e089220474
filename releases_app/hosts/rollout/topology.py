"""Which hosts the servers are told of while a rollout is under way."""

from dataclasses import replace

from project.common.trees import at
from releases_app.hosts.manifest.model import Host, Installation, Shard
from releases_app.hosts.rollout import membership
from releases_app.hosts.rollout.scene import STATEFUL_SET, Scene


def as_it_stands(installation: Installation, seen: Scene) -> tuple[Installation, list[str], list[str]]:
    """The layout, the hosts to leave out of it, and those that are the last resort."""
    wanted = {host.stateful_set for host in installation.hosts}
    clusters = (
        replace(cluster, shards=tuple(_with_outgoing(shard, wanted, seen) for shard in cluster.shards))
        for cluster in installation.clusters
    )
    installation = replace(installation, clusters=tuple(clusters))
    absent = [name for cluster in installation.clusters for shard in cluster.shards for name in _absent(shard, seen)]
    sidelined = [
        host.stateful_set for host in installation.hosts if membership.record_of(seen, host.stateful_set).is_out
    ]
    return installation, absent, sidelined


def _with_outgoing(shard: Shard, wanted: set[str], seen: Scene) -> Shard:
    """Hosts that are to be removed stand in for as long as one that stays does not serve."""
    if all(membership.may_serve(seen, host.stateful_set) for host in shard.hosts):
        return shard
    model = shard.hosts[0]
    outgoing = (name for name in seen.members(model.cluster, model.shard) if name not in wanted)
    return replace(shard, hosts=(*shard.hosts, *(_like(model, name, seen) for name in outgoing)))


def _like(model: Host, stateful_set: str, seen: Scene) -> Host:
    service = at(seen.get(STATEFUL_SET, stateful_set), "spec", "serviceName")
    fqdn = f"{service}.{model.fqdn.partition('.')[2]}"
    return replace(model, stateful_set=stateful_set, service=replace(model.service, service=service), fqdn=fqdn)


def _absent(shard: Shard, seen: Scene) -> list[str]:
    """A shard that has had data stays listed. Queries had better fail than silently miss it."""
    names = [host.stateful_set for host in shard.hosts]
    absent = [name for name in names if not membership.is_member(seen, name)]
    return [name for name in absent if not membership.record_of(seen, name).volume] if absent == names else absent
