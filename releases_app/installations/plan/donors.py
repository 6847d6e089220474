"""Which hosts give a new or emptied one its schema."""

from collections.abc import Sequence
from dataclasses import dataclass

from releases_app.installations.desired.manifest.model import Host
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import STATEFUL_SET, Observed, is_ready, label_of

IN_OTHER_SHARDS = 3


@dataclass(frozen=True)
class Donors:
    """By their StatefulSets."""

    siblings: Sequence[str]
    others: Sequence[str]
    awaited: str  # one that is needed, if none of those is ready


def of(seen: Observed, host: Host, siblings: Sequence[str]) -> Donors:
    def ready(names: Sequence[str]) -> list[str]:
        return [name for name in names if is_ready(seen.pod(name))]

    is_founder = membership.record_of(seen, host.stateful_set).is_founder
    holds = membership.has_data if is_founder else membership.is_member
    elsewhere = [name for name in seen.members(host.cluster) if name not in (host.stateful_set, *siblings)]
    near, far = ([name for name in names if holds(seen, name)] for names in (siblings, elsewhere))
    needed = [] if is_founder else near or far
    by_shard = {label_of(seen.get(STATEFUL_SET, name), "shard"): name for name in ready(far)}
    return Donors(
        # Restored claims look like replaced ones, so without a better source any sibling may have the tables.
        ready(near or ([] if is_founder else siblings)),
        list(by_shard.values())[:IN_OTHER_SHARDS],
        needed[0] if needed and not ready(needed) else "",
    )
