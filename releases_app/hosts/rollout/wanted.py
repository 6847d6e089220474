"""What a snapshot asks for, as objects."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from django.conf import settings

from project.common.errors import Invalid
from project.common.trees import Tree, at, digest, mapping_at, mappings_at, merge
from project.kube.errors import ApiError
from releases_app.hosts.clickhouse import config, config_defaults, restarts
from releases_app.hosts.manifest import secrets
from releases_app.hosts.manifest.model import Host, Installation, SecretKey
from releases_app.hosts.manifest.normalising import normalise
from releases_app.hosts.objects import building, volume_check
from releases_app.hosts.rollout import differences, membership, own_claims, scene, servers, topology
from releases_app.hosts.rollout.ledger import FACTS, Snapshot
from releases_app.hosts.rollout.own_claims import OwnClaims
from releases_app.hosts.rollout.scene import CONFIG_MAP, POD, SECRET, STATEFUL_SET, Scene

# A restart is a change of the pod template. So it is one restart with any other change, and cannot happen twice.
FACTS_NOTE, RESTART_NOTE = "quarterdeck.io/settings", "quarterdeck.io/restart"

_VARIABLE = re.compile(r'from_env="([^"]+)"')


@dataclass(frozen=True)
class HostObjects:
    config_map: Tree
    claims: list[Tree]
    stateful_set: Tree
    service: Tree
    facts: dict[str, str]
    restart_reasons: list[str]  # apart from the pod template's own changes

    @property
    def all(self) -> list[Tree]:
        return [self.config_map, *self.claims, self.stateful_set, self.service]


@dataclass(frozen=True)
class Wanted:
    snapshot: Snapshot
    installation: Installation
    secrets: Mapping[SecretKey, str]
    password: str
    networks: Sequence[str]  # from where that password is good
    warnings: Sequence[str]

    @cached_property
    def hosts(self) -> dict[str, Host]:
        return {host.stateful_set: host for host in self.installation.hosts}

    @cached_property
    def surroundings(self) -> list[Tree]:
        return [*building.services(self.installation), *building.budgets(self.installation)]

    @cached_property
    def final_config(self) -> config.Shared:
        return self._config()

    def config_maps(self, shared: config.Shared) -> list[Tree]:
        return building.shared_config_maps(self.installation, shared.common, shared.users)

    def config_now(self, seen: Scene) -> config.Shared:
        """The shared files for the hosts as they stand."""
        installation, absent, sidelined = topology.as_it_stands(self.installation, seen)
        key = digest([host.fqdn for host in installation.hosts], absent, sidelined, pod_ips := seen.pod_ips())
        if key not in self._configs:
            self._configs[key] = replace(self, installation=installation)._config(absent, sidelined, pod_ips)
        return self._without_unset_variables(self._configs[key], seen)

    def shared_objects(self, seen: Scene) -> list[Tree]:
        """As they are to be once every host is done."""
        config_maps = self.config_maps(self._config(pod_ips=seen.pod_ips()))
        return [*config_maps, *building.cluster_secrets(self.installation), *self.surroundings]

    def shared_fingerprint(self, seen: Scene) -> str:
        return differences.fingerprint(seen, self.shared_objects(seen))

    def config_map_of(self, host: Host, seen: Scene) -> Tree:
        owner = membership.config_owner(self.installation, host, seen)
        mark = volume_check.MARK if membership.has_data(seen, host.stateful_set) else {}
        return building.host_config_map(self.installation, host, config.of_host(self.installation, host) | mark, owner)

    def of(self, host: Host, seen: Scene, *, renews_pod: bool = False) -> HostObjects:
        """With `renews_pod`, the pod also gets what alone is not worth a restart."""
        config_map = self.config_map_of(host, seen)
        facts = restarts.facts(self.final_config.common, self.final_config.users, config_map["data"])
        live = seen.get(STATEFUL_SET, host.stateful_set)
        notes, reasons = self._restart_notes(host, seen, facts)
        running = None if renews_pod else at(live, "spec", "template") or seen.pod(host.stateful_set)
        stateful_set = building.stateful_set(self.installation, host, live)
        stateful_set = building.with_additions(self.installation, host, stateful_set, running)
        if notes:
            stateful_set = merge(stateful_set, {"spec": {"template": {"metadata": {"annotations": notes}}}})
        claims, service = building.claims(self.installation, host), building.host_service(self.installation, host)
        return HostObjects(config_map, claims, stateful_set, service, facts, reasons)

    def live_facts(self, host: Host, seen: Scene) -> dict[str, str]:
        """What a host that Quarterdeck has not started is taken to run with."""
        names = [*map(scene.name_of, self.config_maps(self.final_config)), host.config_map]
        common, users, own = (mapping_at(seen.get(CONFIG_MAP, name), "data") for name in names)
        return restarts.facts(common, users, own)

    @cached_property
    def _configs(self) -> dict[str, config.Shared]:
        return {}

    def _config(
        self, absent: Sequence[str] = (), sidelined: Sequence[str] = (), pod_ips: Sequence[str] = ()
    ) -> config.Shared:
        return config.shared(
            self.installation,
            self.secrets,
            password=self.password,
            networks=self.networks,
            absent=absent,
            sidelined=sidelined,
            pod_ips=pod_ips,
        )

    def _without_unset_variables(self, shared: config.Shared, seen: Scene) -> config.Shared:
        """A server reads an unset variable as an empty password. So such users wait until every pod has it."""
        needed = set(_VARIABLE.findall("".join(shared.users.values())))
        pods = [pod for pod in seen.all(POD) if scene.name_of(pod).removesuffix("-0") in self.hosts]
        have = ({each["name"] for each in mappings_at(building.main_container(pod["spec"]), "env")} for pod in pods)
        have_all = not needed or all(needed.intersection(self._variables) <= names for names in have)
        if have_all or not (live := seen.get(CONFIG_MAP, scene.name_of(self.config_maps(shared)[1]))):
            return shared
        marker = digest(shared.marker)[: len(shared.marker)]
        common = {name: text.replace(shared.marker, marker) for name, text in shared.common.items()}
        return replace(shared, common=common, users=mapping_at(live, "data"), marker=marker)

    @cached_property
    def _variables(self) -> set[str]:
        """Those that every pod is going to have."""
        templates = (building.stateful_set(self.installation, host) for host in self.installation.hosts)
        containers = (building.main_container(each["spec"]["template"]["spec"]) for each in templates)
        return set.intersection(*({each.get("name", "") for each in mappings_at(c, "env")} for c in containers))

    def _restart_notes(self, host: Host, seen: Scene, facts: dict[str, str]) -> tuple[dict[str, str], list[str]]:
        live, record = seen.get(STATEFUL_SET, host.stateful_set), membership.record_of(seen, host.stateful_set)
        if not (source := at(live, "spec", "template") or seen.pod(host.stateful_set)):
            return {}, []
        written = mapping_at(source, "metadata", "annotations")
        notes = {key: written[key] for key in (FACTS_NOTE, RESTART_NOTE) if key in written}
        reasons = []
        started_with = notes.get(FACTS_NOTE) or record.facts
        before = seen.ledger.get(FACTS + started_with) if started_with else self.live_facts(host, seen)
        if (started_with or digest(before)) != digest(facts):
            notes[FACTS_NOTE] = digest(facts)
            changed = sorted({path for path, _ in facts.items() ^ before.items()}) if before is not None else []
            reasons.append(f"These take effect only at a start: {listed(changed) or 'its changed settings'}.")
        if (restart := self.snapshot.restart) and restart not in (notes.get(RESTART_NOTE), record.restart):
            notes[RESTART_NOTE] = restart
            reasons.append("A restart was asked for.")
        return notes, reasons


def listed(items: Sequence[str], most: int = 5) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def resolve(snapshot: Snapshot, seen: Scene) -> Wanted:
    """Raises `Invalid`, with the field's path, for whatever would keep the rollout from finishing."""
    resource = merge(snapshot.manifest, {"metadata": {"uid": seen.uid}})
    installation, warnings = _normalised(written := json.dumps([resource, snapshot.templates]))
    if found := own_claims.find(installation, seen):
        installation, warnings = _normalised(written, found)
    password = seen.ledger.password or "not made yet"
    networks = servers.own_networks(config_defaults.oldest_version(installation))
    wanted = Wanted(snapshot, installation, _read_secrets(installation, seen), password, networks, warnings)
    _ = wanted.final_config  # what cannot be written as files is refused here
    return wanted


@lru_cache(maxsize=16)  # a rollout asks many times a second
def _normalised(resource_and_templates: str, found: OwnClaims = ()) -> tuple[Installation, tuple[str, ...]]:
    installation = own_claims.applied(normalise(*json.loads(resource_and_templates)), found)
    return installation, tuple(dict.fromkeys([*installation.warnings, *building.warnings(installation)]))


def _read_secrets(installation: Installation, seen: Scene) -> dict[SecretKey, str]:
    read: dict[tuple[str, str], Tree | None] = {}
    values = {}
    for key in secrets.named_by(installation):
        place, shown = (key.namespace, key.name), f"{key.path}: the Secret {key.namespace}/{key.name}"
        if key.namespace not in (installation.namespace, *settings.SHARED_NAMESPACES):
            raise Invalid(
                f"{shown} is in another namespace. Copy it to {installation.namespace}, "
                f"or add {key.namespace} to QUARTERDECK_SHARED_NAMESPACES."
            )
        try:
            if place not in read:
                read[place] = seen.client.find(scene.path(SECRET, *place))
        except ApiError as error:
            if error.transient:
                raise
            raise Invalid(f"{shown} cannot be read. {error}") from error
        if (encoded := at(read[place], "data", key.key)) is None:
            raise Invalid(f"{shown} has no key {key.key}." if read[place] else f"{shown} does not exist.")
        values[key] = base64.b64decode(encoded).decode(errors="surrogateescape")
    return values
