"""An installation with its templates applied, its layout filled in and everything inherited."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from project.common.trees import Tree, mappings_at
from releases_app.installations.desired.manifest.macros import Macros, expand

GROUP = "clickhouse.altinity.com"
API_VERSION = f"{GROUP}/v1"
KIND, TEMPLATE_KIND = "ClickHouseInstallation", "ClickHouseInstallationTemplate"
FINALIZER = "finalizer.clickhouseinstallation.altinity.com"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
SERVICE_NAME = "clickhouse-{chi}"
MAIN_CONTAINER, DEFAULT_IMAGE = "clickhouse", "clickhouse/clickhouse-server:latest"


@dataclass(frozen=True)
class SecretKey:
    namespace: str
    name: str
    key: str
    path: str  # of the field that names it


Setting = str | tuple[str, ...] | SecretKey
Settings = Mapping[str, Setting]  # by path, such as `logger/level`


@dataclass(frozen=True)
class ClaimTemplate:
    name: str
    metadata: Tree
    spec: Tree
    is_ours_to_create: bool  # `provisioner: Operator`
    is_retained: bool


@dataclass(frozen=True)
class ServiceTemplate:
    service: str  # the Service's name
    metadata: Tree
    spec: Tree  # empty for the default Service


@dataclass(frozen=True, eq=False)  # so that what is made of it can be cached by its identity
class Host:
    name: str  # such as 0-1; unique in its cluster
    cluster: str
    shard: str
    replica: str
    shard_index: int
    index: int  # in the installation
    stateful_set: str  # unique in the installation
    config_map: str
    service: ServiceTemplate
    fqdn: str
    macros: Mapping[str, str]  # such as `{shard}`, with its braces
    ports: Mapping[str, int]  # those in use, out of tcp, http, secureclient, https and interserver
    is_secure: bool
    settings: Settings  # from its cluster, its shard or replica, and itself
    files: Settings
    pod_template: Tree  # the whole entry of `podTemplates`, or empty
    data_claim: str  # the name of a claim template, or empty
    log_claim: str
    own_claims: frozenset[str] = frozenset()  # placeholders that turn out to name a claim of the user's making

    @property
    def pod(self) -> str:
        return f"{self.stateful_set}-0"

    @property
    def image(self) -> str:
        return main_container(self.pod_template.get("spec", {})).get("image") or DEFAULT_IMAGE


@dataclass(frozen=True)
class Shard:
    name: str
    hosts: tuple[Host, ...]
    weight: int | None
    internal_replication: bool
    service: ServiceTemplate | None
    macros: Mapping[str, str]


@dataclass(frozen=True)
class Cluster:
    name: str
    shards: tuple[Shard, ...]
    zookeeper: Tree  # as in the manifest; empty without nodes
    secret: str | SecretKey | None
    has_auto_secret: bool  # then `secret` names the Secret that is to be made
    replica_schema: str  # All or None
    shard_schema: str  # All, DistributedTablesOnly or None
    max_unavailable: int | None  # None for no PodDisruptionBudget
    threads: int
    concurrency_percent: int
    service: ServiceTemplate | None
    macros: Mapping[str, str]

    @property
    def hosts(self) -> list[Host]:
        return [host for shard in self.shards for host in shard.hosts]


@dataclass(frozen=True)
class Policy:
    """From `reconcile`, or its old spelling."""

    propagation_seconds: int = 10
    excludes: bool = True  # `host.wait.exclude`
    drains: bool = True  # `host.wait.queries`
    max_lag_seconds: int = 10  # `host.wait.replicas.delay`
    has_startup_probe: bool = False
    drops_removed: bool = True  # `host.drop.replicas.onDelete`
    drops_lost: bool = True  # `host.drop.replicas.onLostVolume`
    retained_kinds: frozenset[str] = frozenset()  # `cleanup.unknownObjects`, as kinds such as PersistentVolumeClaim
    macro_sections: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Installation:
    namespace: str
    name: str
    uid: str  # empty in the preview of a new one
    labels: Mapping[str, str]  # its own and its templates', to be copied down
    annotations: Mapping[str, str]
    clusters: tuple[Cluster, ...]
    services: tuple[ServiceTemplate, ...]  # empty if that of a cluster, shard or host has taken SERVICE_NAME
    claim_templates: Mapping[str, ClaimTemplate]
    settings: Settings
    files: Settings
    users: Settings  # a `k8s_secret_password*` or `k8s_secret_env_password*` value is a SecretKey too
    profiles: Settings
    quotas: Settings
    uses_fqdn: bool
    ddl_profile: str
    macros: Mapping[str, str]
    policy: Policy
    is_stopped: bool
    is_suspended: bool
    troubleshoots: bool
    wants_restart: bool
    task_id: str
    used_templates: tuple[tuple[str, str], ...]  # namespace and name, in the order applied
    warnings: tuple[str, ...]  # each begins with the path of its field

    @cached_property
    def hosts(self) -> list[Host]:
        return [host for cluster in self.clusters for host in cluster.hosts]

    @cached_property
    def secret_keys(self) -> list[SecretKey]:
        """Once for each field that names one. A cluster's auto secret is not needed, since it is made."""
        sections = [self.settings, self.files, self.users, self.profiles, self.quotas]
        sections += [section for host in self.hosts for section in (host.settings, host.files)]
        values: list[object] = [value for section in sections for value in section.values()]
        values += [cluster.secret for cluster in self.clusters if not cluster.has_auto_secret]
        return list(dict.fromkeys(value for value in values if isinstance(value, SecretKey)))

    def section(self, name: str, macros: Macros | None = None, *, of: Host | None = None) -> Settings:
        """Users, profiles, quotas, settings or files, with macros expanded where the manifest asks for that."""
        settings: Settings = getattr(of or self, name)
        return expand(settings, macros or (of or self).macros) if name in self.policy.macro_sections else settings

    def with_hosts(self, hosts_of: Callable[[Shard], Iterable[Host]]) -> Self:
        """Itself, if that changes no shard."""
        clusters = tuple(
            replace(cluster, shards=tuple(replace(shard, hosts=tuple(hosts_of(shard))) for shard in cluster.shards))
            for cluster in self.clusters
        )
        return self if clusters == self.clusters else replace(self, clusters=clusters)

    def cluster_of(self, host: Host) -> Cluster:
        return next(cluster for cluster in self.clusters if cluster.name == host.cluster)

    def siblings_of(self, host: Host) -> list[Host]:
        return [each for each in self.cluster_of(host).shards[host.shard_index].hosts if each.name != host.name]


def main_container(pod_spec: Tree) -> Tree:
    """The one named `clickhouse`, else the first; empty if there is none."""
    containers = mappings_at(pod_spec, "containers")
    return next((each for each in containers if each.get("name") == MAIN_CONTAINER), next(iter(containers), {}))
