"""Builds clusters, shards and hosts, each with its names and with what it inherits."""

import itertools
import math
from collections.abc import Sequence

from project.common.errors import TooLarge
from project.common.trees import Tree
from releases_app.installations.desired.manifest import layout, macros, names, policy, ports, settings
from releases_app.installations.desired.manifest.catalogue import Catalogue
from releases_app.installations.desired.manifest.checking import Node, Place, plain, quoted, require
from releases_app.installations.desired.manifest.layers import overlaid
from releases_app.installations.desired.manifest.macros import Macros, expand
from releases_app.installations.desired.manifest.model import Cluster, Host, SecretKey, Setting, Settings, Shard
from releases_app.installations.desired.manifest.shape import MAX_HOSTS

_GENERATED_CLUSTERS = ("all-replicated", "all-sharded", "all-clusters")
_HOST_PATTERN = "chi-{chi}-{cluster}-{host}"


class Builder:
    def __init__(self, name: str, spec: Node, catalogue: Catalogue, registry: names.Registry) -> None:
        self._name, self._spec, self._catalogue, self._registry = name, spec, catalogue, registry
        self._namespace = spec.place.namespace
        self._configuration = spec.part("configuration")
        place = self._configuration.place_of("clusters")
        self._given: list[Node] = self._configuration["clusters"] or [Node(place, {"name": "cluster"})]
        self._cycle_size = _cycle_size(spec, self._given[0], _counted(self._given))
        self._macro_sections = policy.policy_of(policy.block_of(spec)).macro_sections
        self._indexes = itertools.count()
        self._pod_templates: dict[str, Tree] = {}  # one copy for all hosts that use it

    def clusters(self, above: Macros) -> tuple[Cluster, ...]:
        for given in self._given:
            require(given, "name")
        _require_distinct("cluster", [(given["name"], given.place_of("name")) for given in self._given])
        return tuple(
            self._cluster(given, macros.of_cluster(above, given["name"], index))
            for index, given in enumerate(self._given)
        )

    def _cluster(self, given: Node, own: Macros) -> Cluster:
        name = given["name"]
        if not name[0].isalpha():
            raise given.place_of("name").refusal("must begin with a letter, since it names an XML element")
        if name in _GENERATED_CLUSTERS:
            given.place_of("name").warn(f"every installation also gets a generated cluster named {name}")
        rows = layout.rows(given.part("layout"))
        named_last = sorted(rows, key=lambda row: "name" in row.given)  # so that a clash points at a field that exists
        _require_distinct("shard", [(row.name, row.given.place_of("name")) for row in named_last])
        starts = [0, *itertools.accumulate(len(row.cells) for row in rows)]
        shards = tuple(
            self._shard(given, row, index, macros.of_shard(own, row.name, index), starts[index])
            for index, row in enumerate(rows)
        )
        for replica in given.part("layout").get("replicas", []):
            self._catalogue.references(replica)
        service = None
        if template := self._catalogue.use(self._references(given), "clusterServiceTemplate"):
            service = self._catalogue.service(template, "cluster-{chi}-{cluster}", own, f"cluster {name}", given.place)
        secret, is_auto = self._secret(given)
        threads, percent = policy.fan_out(policy.block_of(self._spec), given)
        return Cluster(
            name=name,
            shards=shards,
            zookeeper=self._zookeeper(given),
            secret=secret,
            has_auto_secret=is_auto,
            replica_schema=given.part("schemaPolicy").get("replica", "All"),
            shard_schema=given.part("schemaPolicy").get("shard", "All"),
            max_unavailable=given.get("pdbMaxUnavailable", 1) if given.get("pdbManaged", True) else None,
            threads=threads,
            concurrency_percent=percent,
            service=service,
            macros=own,
        )

    def _shard(self, cluster: Node, row: layout.Row, index: int, own: Macros, start: int) -> Shard:
        # The replica's name is all that tells a shard's hosts apart in their selectors.
        replicas = cluster.part("layout").place_of("replicas")
        _require_distinct("replica", [(cell.replica, replicas) for cell in row.cells])
        hosts = tuple(
            self._host(cluster, row, cell, own, (index, column, start + column))
            for column, cell in enumerate(row.cells)
        )
        service = None
        if template := self._catalogue.use(self._references(cluster, row.given), "shardServiceTemplate"):
            owner = f"shard {cluster['name']}/{row.name}"
            service = self._catalogue.service(template, "shard-{chi}-{cluster}-{shard}", own, owner, row.given.place)
        return Shard(
            name=row.name,
            hosts=hosts,
            weight=row.given.get("weight"),
            internal_replication=row.given.get("internalReplication", len(hosts) > 1),
            service=service,
            macros=own,
        )

    def _host(
        self, cluster: Node, row: layout.Row, cell: layout.Cell, above: Macros, position: tuple[int, int, int]
    ) -> Host:
        shard_index, replica_index, in_cluster = position
        index = next(self._indexes)
        own = macros.of_host(
            above,
            cell.name,
            cell.replica,
            in_shard=replica_index,
            in_cluster=in_cluster,
            in_installation=index,
            cycle_size=self._cycle_size,
        )
        chain = (cluster, cell.parent, cell.given)
        references = self._references(*chain)
        host_template = self._catalogue.use(references, "hostTemplate")
        references = overlaid([self._catalogue.references(host_template.part("spec")), references])
        pod = self._pod_template(references, own)
        flags = {"secure": False, "insecure": True, **cluster, **host_template.part("spec"), **cell.given}

        owner = f"host {cluster['name']}/{cell.name}"
        place = cell.given.place_of("name") if "name" in cell.given else cluster.place
        named_at = pod.place_of("generateName") if "generateName" in pod else place
        take = self._registry.take
        stateful_set = take("StatefulSet", expand(pod.get("generateName", _HOST_PATTERN), own), owner, named_at)
        template = self._catalogue.use(references, "replicaServiceTemplate")
        service = self._catalogue.service(template, _HOST_PATTERN, own, owner, place)
        domain = self._spec.get("namespaceDomainPattern", "%s.svc.cluster.local").replace("%s", self._namespace)
        return Host(
            name=cell.name,
            cluster=cluster["name"],
            shard=row.name,
            replica=cell.replica,
            shard_index=shard_index,
            index=index,
            stateful_set=stateful_set,
            config_map=take("ConfigMap", expand("chi-{chi}-deploy-confd-{cluster}-{host}", own), owner, place),
            service=service,
            fqdn=f"{service.service}.{domain}",
            macros=own,
            ports=ports.of_host(
                cell.given,
                host_template.part("spec"),
                [*(each.part("settings") for each in reversed(chain)), self._configuration["settings"]],
                secure=flags["secure"],
                insecure=flags["insecure"],
                offset=in_cluster if _numbers_ports(host_template, pod) else None,
            ),
            is_secure=flags["secure"],
            settings=self._inherited("settings", chain, own),
            files=self._inherited("files", chain, own),
            pod_template=self._pod_templates.get(pod.get("name", ""), {}),
            data_claim=self._claim(references, "dataVolumeClaimTemplate", own),
            log_claim=self._claim(references, "logVolumeClaimTemplate", own),
        )

    def _inherited(self, section: str, chain: Sequence[Node], own: Macros) -> Settings:
        entries: dict[str, Setting] = {}
        for owner in chain:
            settings.check_macros(section, owner.part(section), own if section in self._macro_sections else {})
            entries.update(owner.part(section))
        return entries

    def _references(self, *chain: Node) -> Node:
        return overlaid([self._catalogue.references(each) for each in (self._spec.part("defaults"), *chain)])

    def _pod_template(self, references: Node, own: Macros) -> Node:
        pod = self._catalogue.use(references, "podTemplate")
        self._catalogue.check_metadata(pod, own)
        if pod and pod["name"] not in self._pod_templates:
            self._pod_templates[pod["name"]] = plain(pod)
            self._catalogue.use_mounted_claims(pod, own)
            if "key" in pod.part("zone") and not pod["zone"].get("values"):
                pod.place_of("zone").warn("this has no effect without values")
        return pod

    def _claim(self, references: Node, key: str, own: Macros) -> str:
        claim = self._catalogue.use(references, key)
        self._catalogue.check_metadata(claim, own)
        return str(claim.get("name", ""))

    def _zookeeper(self, cluster: Node) -> Tree:
        block = cluster.part("zookeeper")
        if not block.get("nodes"):
            block = _inherited_zookeeper(block, self._configuration.part("zookeeper"))
        if "keeper" in block:
            if not block["nodes"]:  # going on without would turn every replicated table read-only
                raise block.place_of("keeper").refusal("a Keeper cannot be found by reference; list it under nodes")
            block.place_of("keeper").warn("this has no effect: the nodes are used")
        for node in block["nodes"]:
            require(node, "host")
        if not block["nodes"]:
            for key in sorted(block.keys() - {"nodes"}):
                block.place_of(key).warn(f"this has no effect on the cluster {cluster['name']}, which has no nodes")
            return {}
        scalars = {key: value for key, value in block.items() if key != "keeper"}
        return {**scalars, "nodes": [{"port": 2181, **node} for node in block["nodes"]]}

    def _secret(self, cluster: Node) -> tuple[str | SecretKey | None, bool]:
        secret = cluster.part("secret")
        sources = [key for key in ("value", "valueFrom", "auto") if secret.get(key)]
        for key in sources[1:]:
            secret.place_of(key).warn(f"this has no effect beside {sources[0]}")
        if sources != ["auto"]:
            return secret[sources[0]] if sources else None, False
        name = f"{self._name}-{cluster['name']}-auto-secret"
        return SecretKey(self._namespace, name, "secret", str(secret.place_of("auto"))), True


def _inherited_zookeeper(own: Node, shared: Node) -> Node:
    """The top-level values win: the tables of running installations live under that root."""
    block = overlaid([own, shared])
    block["nodes"] = shared.get("nodes", [])
    for key in sorted(own.keys() - {"nodes"}):
        if key == "use_compression":
            block.take(key, own)
        elif own[key] != block[key]:
            own.place_of(key).warn(
                f"this has no effect: a cluster without nodes of its own takes {shared.place_of(key)}"
            )
    return block


def _counted(clusters: Sequence[Node]) -> int:
    hosts = 0
    for cluster in clusters:
        hosts += sum(layout.shard_sizes(cluster.part("layout")))
        if hosts > MAX_HOSTS:
            raise TooLarge(f"{cluster.place_of('layout')}: an installation can have at most {MAX_HOSTS:,} hosts.")
    return hosts


def _cycle_size(spec: Node, first_cluster: Node, hosts: int) -> int:
    """How many nodes the hosts need, if some pod template limits how many share one."""
    per_node = 0
    for template in spec["templates"]["podTemplates"].values():
        for rule in template.get("podDistribution", []):
            if rule.get("type") == "MaxNumberPerNode":
                per_node = rule.get("number", 0)
            elif rule.get("type") == "CircularReplication":
                per_node = layout.width(first_cluster.part("layout"))
    return math.ceil(hosts / per_node) if per_node else 0


def _numbers_ports(host_template: Node, pod_template: Node) -> bool:
    if not host_template:
        return bool(pod_template.part("spec").get("hostNetwork"))
    return any(rule.get("type") == "ClusterScopeIndex" for rule in host_template.get("portDistribution", []))


def _require_distinct(kind: str, named: Sequence[tuple[str, Place]]) -> None:
    seen = set()
    for name, place in named:
        if not name.strip("-") or name.strip("-") in seen:  # labels and object names lose the dashes at either end
            raise place.refusal(f"each {kind} needs a name of its own, and {quoted(name)} is not one")
        seen.add(name.strip("-"))
