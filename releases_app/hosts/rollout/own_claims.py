"""Whether a volume that repeats a claim template's name stands for that template, or names a claim that exists.

Altinity's operator 0.19 took the template, and 0.25 takes the volume. So a host stays on the disk that it has.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from project.common.trees import at, mappings_at
from releases_app.hosts.manifest.model import Host, Installation
from releases_app.hosts.objects import pods
from releases_app.hosts.rollout import membership, scene
from releases_app.hosts.rollout.scene import CLAIM, STATEFUL_SET, Scene

OwnClaims = tuple[tuple[str, frozenset[str]], ...]  # by StatefulSet


def find(installation: Installation, seen: Scene) -> OwnClaims:
    exists = cache(seen.has_any_claim)
    return tuple(
        (host.stateful_set, names)
        for host in installation.hosts
        if (names := frozenset(n for n in pods.placeholders(installation, host) if _is_own(seen, host, n, exists)))
    )


def applied(installation: Installation, found: OwnClaims) -> Installation:
    own = dict(found)

    def marked(hosts: tuple[Host, ...]) -> tuple[Host, ...]:
        return tuple(replace(host, own_claims=own.get(host.stateful_set, frozenset())) for host in hosts)

    clusters = (
        replace(cluster, shards=tuple(replace(shard, hosts=marked(shard.hosts)) for shard in cluster.shards))
        for cluster in installation.clusters
    )
    return replace(installation, clusters=tuple(clusters))


def _is_own(seen: Scene, host: Host, name: str, exists: Callable[[str], bool]) -> bool:
    live = seen.get(STATEFUL_SET, host.stateful_set)
    if name in map(scene.name_of, mappings_at(live, "spec", "volumeClaimTemplates")):
        return False
    mounted = membership.claims_in(at(live, "spec", "template") or seen.pod(host.stateful_set))
    if name in mounted:  # also while that claim is away, as it is in a restore
        return membership.record_of(seen, host.stateful_set).has_joined or exists(name)
    return not seen.get(CLAIM, f"{name}-{host.pod}") and exists(name)
