"""The configuration files of an installation and its hosts. Equal input gives equal text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from project.common.trees import Tree, digest, mappings_at
from releases_app.installations.desired.config import built_in, file_folders, from_secrets, secrets_lock, users
from releases_app.installations.desired.config.file_folders import COMMON, HOST, USERS
from releases_app.installations.desired.config.xml_files import (
    Files,
    branch,
    document,
    generated,
    leaf,
    leaves,
    section,
)
from releases_app.installations.desired.manifest.model import Cluster, Host, Installation, SecretKey, Settings, Shard

MARKER = "quarterdeck_config"
PORT_SETTINGS = {
    "tcp": "tcp_port",
    "secureclient": "tcp_port_secure",
    "http": "http_port",
    "https": "https_port",
    "interserver": "interserver_http_port",
}

_PRIORITIES_SINCE = (20, 6)
_LAST_RESORT = 1000  # as a priority


@dataclass(frozen=True)
class Shared:
    common: Files
    users: Files
    marker: str  # the value of the macro MARKER on a server that has loaded `common`


def shared(
    installation: Installation,
    secrets: Mapping[SecretKey, str],
    *,
    password: str,
    networks: Sequence[str],
    absent: Collection[str] = (),
    sidelined: Collection[str] = (),
    pod_ips: Sequence[str] = (),
) -> Shared:
    """`password` and `networks` are those of our own user. `absent` and `sidelined` hold names of StatefulSets."""
    version, files = built_in.oldest_version(installation), installation.section("files")
    accounts = users.section(installation, secrets, password=password, networks=networks, pod_ips=pod_ips)
    for_users = {
        **built_in.users(version),
        **file_folders.within(USERS, files, default=COMMON),
        generated("users"): document(accounts),
    }
    for name in ("profiles", "quotas"):
        if settings := installation.section(name):
            for_users[generated(name)] = document(section(name, settings))
    for_users |= secrets_lock.files(version, for_users)

    servers = _RemoteServers(installation, absent, sidelined, version).element()
    common = {
        **built_in.common(),
        **file_folders.within(COMMON, files, default=COMMON),
        **_settings_file({**built_in.settings(version), **installation.section("settings")}),
    }
    marker = digest(common, for_users, document(servers))[:16]
    common[generated("remote_servers")] = document(servers, branch("macros", leaf(MARKER, marker)))
    return Shared(dict(sorted(common.items())), dict(sorted(for_users.items())), marker)


def of_host(installation: Installation, host: Host) -> Files:
    macros = {
        "installation": installation.name,
        "all-sharded-shard": host.index,
        "cluster": host.cluster,
        "shard": host.shard,
        "replica": host.service.service,
    }
    # Given 0, a server would listen on a port of its own choice.
    ports = [
        leaf(setting, host.ports[name]) if name in host.ports else Element(setting, remove="1")
        for name, setting in PORT_SETTINGS.items()
    ]
    own_files, own_settings = (installation.section(name, of=host) for name in ("files", "settings"))
    files = {
        **file_folders.within(HOST, installation.section("files", host.macros), default=COMMON),
        **file_folders.within(HOST, own_files, default=HOST, source=f"{path_of(host)}.files"),
        **_settings_file(own_settings, f"{path_of(host)}.settings"),
        generated("macros"): document(branch("macros", *leaves(macros))),
        generated("hostname-ports"): document(leaf("interserver_http_host", _address(installation, host)), *ports),
    }
    if zookeeper := installation.cluster_of(host).zookeeper:
        queue = branch("distributed_ddl", leaf("path", f"/clickhouse/{installation.name}/task_queue/ddl"))
        if installation.ddl_profile:
            queue.append(leaf("profile", installation.ddl_profile, "spec.defaults.distributedDDL.profile"))
        files[generated("zookeeper")] = document(branch("zookeeper", *_zookeeper(zookeeper)), queue)
    return dict(sorted(files.items()))


def path_of(host: Host) -> str:
    """Of the cluster, where a host's settings and files begin."""
    return f"spec.configuration.clusters[{host.cluster}]"


def _settings_file(settings: Settings, source: str = "") -> Files:
    return {generated("settings"): document(*section("settings", settings, source))} if settings else {}


def _address(installation: Installation, host: Host) -> str:
    return host.fqdn if installation.uses_fqdn else host.service.service


def _zookeeper(block: Tree) -> Iterator[Element]:
    path = "spec.configuration.zookeeper"
    for index, node in enumerate(mappings_at(block, "nodes")):
        values = {"host": node["host"], "port": node["port"]}
        if node.get("secure") is not None:
            values["secure"] = int(node["secure"])
        if node.get("availabilityZone"):
            values["availability_zone"] = node["availabilityZone"]
        yield branch("node", *(leaf(name, value, f"{path}.nodes[{index}]") for name, value in values.items()))
    for name in ("session_timeout_ms", "operation_timeout_ms", "root", "identity"):
        if block.get(name):
            yield leaf(name, block[name], f"{path}.{name}")
    if block.get("use_compression") is not None:
        yield leaf("use_compression", int(block["use_compression"]))


@dataclass(frozen=True)
class _RemoteServers:
    installation: Installation
    absent: Collection[str]
    sidelined: Collection[str]
    version: built_in.Version

    def element(self) -> Element:
        clusters, hosts = self.installation.clusters, self.installation.hosts
        found: dict[str, list[Element]] = {}
        for cluster in clusters:
            found[cluster.name] = self._with_secret(cluster, [self._declared(shard) for shard in cluster.shards])
        spanning = {
            "all-replicated": [self._shard(hosts, replicates=True)],
            "all-sharded": self._with_secret(clusters[0], [self._shard([host], replicates=False) for host in hosts]),
            "all-clusters": [
                self._shard(shard.hosts, replicates=shard.internal_replication)
                for cluster in clusters
                for shard in cluster.shards
            ],
        }
        result = Element("remote_servers")
        for name, children in (found | spanning | found).items():
            # The server refuses a shard without replicas, and a cluster without shards.
            kept = [child for child in children if child.tag != "shard" or child.find("replica") is not None]
            if any(child.tag == "shard" for child in kept):
                result.append(branch(name, *kept))
        return result

    def _with_secret(self, cluster: Cluster, shards: list[Element]) -> list[Element]:
        if not cluster.secret or self.version < built_in.CLUSTER_SECRETS_SINCE:
            return shards
        if isinstance(cluster.secret, SecretKey):
            return [Element("secret", from_env=from_secrets.CLUSTER_SECRET), *shards]
        return [leaf("secret", cluster.secret, f"spec.configuration.clusters[{cluster.name}].secret.value"), *shards]

    def _declared(self, shard: Shard) -> Element:
        element = self._shard(shard.hosts, replicates=shard.internal_replication)
        if shard.weight is not None:
            element.insert(1, leaf("weight", shard.weight))
        return element

    def _shard(self, hosts: Sequence[Host], *, replicates: bool) -> Element:
        listed = [host for host in hosts if host.stateful_set not in self.absent]
        if replicates and self.version < _PRIORITIES_SINCE:  # it would go on sending inserts to a host that stops
            listed = [host for host in listed if host.stateful_set not in self.sidelined] or listed
        replicas = map(self._replica, listed)
        return branch("shard", leaf("internal_replication", str(replicates).lower()), *replicas)

    def _replica(self, host: Host) -> Element:
        values = {
            "host": _address(self.installation, host),
            "port": host.ports.get("secureclient" if host.is_secure else "tcp", 0),
            "secure": int(host.is_secure),
        }
        if host.stateful_set in self.sidelined:
            values["priority"] = _LAST_RESORT
        return branch("replica", *leaves(values))
