"""Which hosts the servers are told of while a rollout is under way."""

from dataclasses import replace
from functools import partial

from project.common.trees import at
from releases_app.installations.desired.manifest.model import Host, Installation, Shard
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import STATEFUL_SET, Observed


def as_it_stands(installation: Installation, seen: Observed) -> tuple[Installation, tuple[str, ...], tuple[str, ...]]:
    """The layout, the hosts to leave out of it, and those that are the last resort."""
    staying = {host.stateful_set for host in installation.hosts}
    installation = installation.with_hosts(partial(_with_outgoing, staying, seen))
    absent = (name for cluster in installation.clusters for shard in cluster.shards for name in _absent(shard, seen))
    names = (host.stateful_set for host in installation.hosts)
    return installation, tuple(absent), tuple(name for name in names if membership.record_of(seen, name).is_out)


def _with_outgoing(staying: set[str], seen: Observed, shard: Shard) -> tuple[Host, ...]:
    """Hosts that are to be removed stand in for as long as one that stays does not serve."""
    if all(membership.may_serve(seen, host.stateful_set) for host in shard.hosts):
        return shard.hosts
    model = shard.hosts[0]
    outgoing = (name for name in seen.members(model.cluster, model.shard) if name not in staying)
    return (*shard.hosts, *(_like(model, name, seen) for name in outgoing))


def _like(model: Host, stateful_set: str, seen: Observed) -> Host:
    service = at(seen.get(STATEFUL_SET, stateful_set), "spec", "serviceName")
    fqdn = f"{service}.{model.fqdn.partition('.')[2]}"
    return replace(model, stateful_set=stateful_set, service=replace(model.service, service=service), fqdn=fqdn)


def _absent(shard: Shard, seen: Observed) -> list[str]:
    """A shard that has had data stays listed. Queries had better fail than silently miss it."""
    names = [host.stateful_set for host in shard.hosts]
    absent = [name for name in names if not membership.is_member(seen, name)]
    return [name for name in absent if not membership.record_of(seen, name).volume] if absent == names else absent
