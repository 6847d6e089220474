"""Turns `zone` and `podDistribution` into affinity."""

from collections.abc import Iterator
from typing import Any

from project.common.trees import Tree
from releases_app.installations.desired.manifest.macros import expand
from releases_app.installations.desired.manifest.model import Host
from releases_app.installations.desired.objects.labels import key

# Each is named after the macro that gives its value.
INDEX_LABELS = (
    "shardScopeIndex",
    "replicaScopeIndex",
    *(
        f"{scope}Scope{part}"
        for scope in ("chi", "cluster")
        for part in ("Index", "CycleSize", "CycleIndex", "CycleOffset")
    ),
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_SCOPES = {
    "Shard": ("namespace", "chi", "cluster", "shard"),
    "Replica": ("namespace", "chi", "cluster", "replica"),
    "Cluster": ("namespace", "chi", "cluster"),
    "ClickHouseInstallation": ("namespace", "chi"),
    "Namespace": ("namespace",),
    "Global": (),
}
_APART_FROM_SAME = {
    "ClickHouseAntiAffinity": "app",
    "ShardAntiAffinity": "shard",
    "ReplicaAntiAffinity": "replica",
    "MaxNumberPerNode": "clusterScopeCycleIndex",
}
_APART_FROM_OTHER = {
    "AnotherNamespaceAntiAffinity": "namespace",
    "AnotherClickHouseInstallationAntiAffinity": "chi",
    "AnotherClusterAntiAffinity": "cluster",
}
_NEAR_SAME = {
    "NamespaceAffinity": "namespace",
    "ClickHouseInstallationAffinity": "chi",
    "ClusterAffinity": "cluster",
    "ShardAffinity": "shard",
    "ReplicaAffinity": "replica",
}
_CIRCULAR = (
    "ShardAntiAffinity",
    "ReplicaAntiAffinity",
    "MaxNumberPerNode",
    "PreviousTailAffinity",
    "NamespaceAffinity",
    "ClickHouseInstallationAffinity",
    "ClusterAffinity",
)
_NEEDED_LABELS = {
    "MaxNumberPerNode": ("clusterScopeCycleIndex",),
    "PreviousTailAffinity": ("clusterScopeIndex",),
    "CircularReplication": ("clusterScopeCycleIndex", "clusterScopeIndex"),
}


def affinity(template: Tree, host: Host) -> Tree:
    """The template's own terms come first."""
    result: Tree = template["spec"].get("affinity", {})
    for (*parents, last), term in _terms(template):
        holder = result
        for name in parents:
            holder = holder.setdefault(name, {})
        if term not in holder.setdefault(last, []):
            holder[last].append(term)
    return expand(result, host.macros)


def index_labels(host: Host) -> dict[str, str]:
    """Those that the terms of its `podDistribution` select on."""
    entries = host.pod_template.get("podDistribution", [])
    names = (name for entry in entries for name in _NEEDED_LABELS.get(entry.get("type", ""), ()))
    return {key(name): host.macros[f"{{{name}}}"] for name in names}


def _terms(template: Tree) -> Iterator[tuple[tuple[str, ...], Tree]]:
    zone = template.get("zone", {})
    if zone.get("values"):
        within = {"key": zone.get("key") or "topology.kubernetes.io/zone", "operator": "In", "values": zone["values"]}
        yield ("nodeAffinity", _REQUIRED, "nodeSelectorTerms"), {"matchExpressions": [within]}
    entries = template.get("podDistribution", [])
    implied = [
        {**entry, "type": kind, "scope": entry.get("scope") or "Cluster"}
        for entry in entries
        if entry.get("type") == "CircularReplication"
        for kind in _CIRCULAR
    ]
    for entry in entries + implied:
        yield from _distribution_terms(entry)


def _distribution_terms(entry: Tree) -> Iterator[tuple[tuple[str, ...], Tree]]:
    def term(**selector: Any) -> Tree:
        return {"labelSelector": selector, "topologyKey": entry.get("topologyKey") or "kubernetes.io/hostname"}

    kind = entry.get("type")
    if kind in _APART_FROM_SAME:
        scope = entry.get("scope") or ("Global" if kind == "MaxNumberPerNode" else "Cluster")
        yield ("podAntiAffinity", _REQUIRED), term(matchLabels=_same(_APART_FROM_SAME[kind], *_SCOPES.get(scope, ())))
    elif kind in _APART_FROM_OTHER:
        name = _APART_FROM_OTHER[kind]
        other = {"key": key(name), "operator": "NotIn", "values": [f"{{{name}}}"]}
        yield ("podAntiAffinity", _REQUIRED), term(matchExpressions=[other])
    elif kind in _NEAR_SAME:
        yield ("podAffinity", _PREFERRED), {"weight": 1, "podAffinityTerm": term(matchLabels=_same(_NEAR_SAME[kind]))}
    elif kind == "PreviousTailAffinity":
        tail = term(matchLabels={key("clusterScopeIndex"): "{clusterScopeCycleHeadPointsToPreviousCycleTail}"})
        yield ("podAffinity", _REQUIRED), tail
        yield ("podAffinity", _PREFERRED), {"weight": 1, "podAffinityTerm": tail}


def _same(*names: str) -> dict[str, str]:
    return {key(name): "chop" if name == "app" else f"{{{name}}}" for name in names}
