"""Whether a volume that repeats a claim template's name stands for that template, or names a claim that exists.

Altinity's operator 0.19 took the template, and 0.25 takes the volume. So a host stays on the disk that it has.
"""

from collections.abc import Callable
from dataclasses import replace

from project.common.trees import at, mappings_at
from releases_app.installations.desired.manifest.model import Host, Installation
from releases_app.installations.desired.objects import pods
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import CLAIM, STATEFUL_SET, Observed, name_of

OwnClaims = tuple[tuple[str, frozenset[str]], ...]  # by StatefulSet


def find(installation: Installation, seen: Observed, exists: Callable[[str], bool]) -> OwnClaims:
    """`exists` knows of any claim, whoever it belongs to."""
    return tuple(
        (host.stateful_set, names)
        for host in installation.hosts
        if (names := frozenset(n for n in pods.placeholders(installation, host) if _is_own(seen, host, n, exists)))
    )


def applied(installation: Installation, found: OwnClaims) -> Installation:
    own = dict(found)
    return installation.with_hosts(
        lambda shard: (replace(host, own_claims=own.get(host.stateful_set, frozenset())) for host in shard.hosts)
    )


def _is_own(seen: Observed, host: Host, name: str, exists: Callable[[str], bool]) -> bool:
    live = seen.get(STATEFUL_SET, host.stateful_set)
    if name in map(name_of, mappings_at(live, "spec", "volumeClaimTemplates")):
        return False
    mounted = membership.claims_in(at(live, "spec", "template") or seen.pod(host.stateful_set))
    if name in mounted:  # also while that claim is away, as it is in a restore
        return membership.record_of(seen, host.stateful_set).has_joined or exists(name)
    return not seen.get(CLAIM, f"{name}-{host.pod}") and exists(name)
