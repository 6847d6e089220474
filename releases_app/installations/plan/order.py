"""In which order the hosts go."""

from collections.abc import Mapping
from functools import partial

from project.common import waves
from releases_app.installations.desired.manifest.model import Installation
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import Observed

_BEGUN, _DOWN, _EMPTY, _SERVING = range(4)


def stages(installation: Installation, seen: Observed, due: Mapping[str, bool]) -> list[waves.Stage]:
    """`due` names the hosts that need work, each with whether its pod is replaced."""
    members = [host.stateful_set for host in installation.hosts if membership.has_data(seen, host.stateful_set)]
    is_down = not any(seen.pod(name) for name in members)  # so there is nothing to protect
    is_founding = all(membership.record_of(seen, name).is_founder and not due[name] for name in due)
    if is_down or is_founding or installation.is_stopped:
        return waves.all_at_once(due)
    found = []
    for cluster in installation.clusters:
        shards = ([each.stateful_set for each in shard.hosts if each.stateful_set in due] for shard in cluster.shards)
        queues = [sorted(shard, key=partial(urgency, seen)) for shard in shards]
        # A host that an earlier attempt left down is the one to try the change on.
        queues.sort(key=lambda queue: not any(membership.record_of(seen, name).is_starting for name in queue))
        at_once = waves.width(len(cluster.shards), cluster.threads, cluster.concurrency_percent)
        found += waves.canary_first(queues, at_once)
    return found


def urgency(seen: Observed, stateful_set: str) -> int:
    """In a shard, what was begun goes first, then what is down, then what is empty and needs a sibling to copy from."""
    record = membership.record_of(seen, stateful_set)
    if not membership.is_member(seen, stateful_set):
        return _EMPTY
    if record.is_out or record.is_starting:
        return _BEGUN
    return _SERVING if seen.is_serving(stateful_set) else _DOWN
