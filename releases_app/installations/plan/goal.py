"""What a snapshot asks for, as objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from project.common.trees import Tree, at, digest, mapping_at, mappings_at
from project.operations.planning import listed
from releases_app.installations.desired.config import restarts, server_files
from releases_app.installations.desired.manifest.model import Host, Installation, SecretKey, main_container
from releases_app.installations.desired.objects import building, networking, storage, volume_check
from releases_app.installations.observed import membership
from releases_app.installations.observed.ledger import FACTS, Snapshot
from releases_app.installations.observed.objects import CONFIG_MAP, POD, STATEFUL_SET, Observed, name_of
from releases_app.installations.plan import differences, topology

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
class Goal:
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
        return [*networking.services(self.installation), *building.budgets(self.installation)]

    @cached_property
    def final_config(self) -> server_files.Shared:
        return self._config(self.installation)

    def config_maps(self, shared: server_files.Shared) -> list[Tree]:
        return building.shared_config_maps(self.installation, shared.common, shared.users)

    def config_now(self, seen: Observed) -> server_files.Shared:
        """The shared files for the hosts as they stand."""
        pod_ips = tuple(seen.pod_ips())
        return self._without_unset_variables(
            self._config(*topology.as_it_stands(self.installation, seen), pod_ips), seen
        )

    def siblings(self, seen: Observed, stateful_set: str) -> list[str]:
        """The others of its shard: those that are desired, and those that are not yet removed."""
        host = self.hosts[stateful_set]
        planned = [each.stateful_set for each in self.installation.siblings_of(host)]
        every = dict.fromkeys([*planned, *seen.members(host.cluster, host.shard)])
        return [name for name in every if name != stateful_set]

    def shared_objects(self, seen: Observed) -> list[Tree]:
        """As they are to be once every host is done."""
        config_maps = self.config_maps(self._config(self.installation, (), (), tuple(seen.pod_ips())))
        return [*config_maps, *building.cluster_secrets(self.installation), *self.surroundings]

    def shared_fingerprint(self, seen: Observed) -> str:
        return differences.fingerprint(seen, self.shared_objects(seen))

    def config_map_of(self, host: Host, seen: Observed) -> Tree:
        owner = membership.config_owner(self.installation, host, seen)
        mark = volume_check.MARK if membership.has_data(seen, host.stateful_set) else {}
        return building.host_config_map(
            self.installation, host, server_files.of_host(self.installation, host) | mark, owner
        )

    def of(self, host: Host, seen: Observed, *, renews_pod: bool = False) -> HostObjects:
        """With `renews_pod`, the pod also gets what alone is not worth a restart."""
        config_map = self.config_map_of(host, seen)
        facts = restarts.facts(self.final_config.common, self.final_config.users, config_map["data"])
        live = seen.get(STATEFUL_SET, host.stateful_set)
        notes, reasons = self._restart_notes(host, seen, facts)
        running = None if renews_pod else at(live, "spec", "template") or seen.pod(host.stateful_set)
        stateful_set = building.stateful_set(self.installation, host, live)
        stateful_set = building.with_additions(self.installation, host, stateful_set, running)
        if notes:
            stateful_set["spec"]["template"]["metadata"].setdefault("annotations", {}).update(notes)
        claims, service = storage.claims(self.installation, host), networking.host_service(self.installation, host)
        return HostObjects(config_map, claims, stateful_set, service, facts, reasons)

    def live_facts(self, host: Host, seen: Observed) -> dict[str, str]:
        """What a host that Quarterdeck has not started is taken to run with."""
        names = [*map(name_of, self.config_maps(self.final_config)), host.config_map]
        common, users, own = (mapping_at(seen.get(CONFIG_MAP, name), "data") for name in names)
        return restarts.facts(common, users, own)

    def _config(self, installation: Installation, *hosts: tuple[str, ...]) -> server_files.Shared:
        return _shared(installation, tuple(self.secrets.items()), self.password, tuple(self.networks), *hosts)

    def _without_unset_variables(self, shared: server_files.Shared, seen: Observed) -> server_files.Shared:
        """A server reads an unset variable as an empty password. So such users wait until every pod has it."""
        needed = set(_VARIABLE.findall("".join(shared.users.values())))
        pods = [pod for pod in seen.all(POD) if name_of(pod).removesuffix("-0") in self.hosts]
        have = ({each["name"] for each in mappings_at(main_container(pod["spec"]), "env")} for pod in pods)
        have_all = not needed or all(needed.intersection(self._variables) <= names for names in have)
        if have_all or not (live := seen.get(CONFIG_MAP, name_of(self.config_maps(shared)[1]))):
            return shared
        marker = digest(shared.marker)[: len(shared.marker)]
        common = {name: text.replace(shared.marker, marker) for name, text in shared.common.items()}
        return replace(shared, common=common, users=mapping_at(live, "data"), marker=marker)

    @cached_property
    def _variables(self) -> set[str]:
        """Those that every pod is going to have."""
        templates = (building.stateful_set(self.installation, host) for host in self.installation.hosts)
        containers = (main_container(each["spec"]["template"]["spec"]) for each in templates)
        return set.intersection(*({each.get("name", "") for each in mappings_at(c, "env")} for c in containers))

    def _restart_notes(self, host: Host, seen: Observed, facts: dict[str, str]) -> tuple[dict[str, str], list[str]]:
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


@lru_cache(maxsize=32)  # most looks of a rollout ask for the same files as the last
def _shared(
    installation: Installation,
    secrets: tuple[tuple[SecretKey, str], ...],
    password: str,
    networks: tuple[str, ...],
    absent: tuple[str, ...] = (),
    sidelined: tuple[str, ...] = (),
    pod_ips: tuple[str, ...] = (),
) -> server_files.Shared:
    return server_files.shared(
        installation,
        dict(secrets),
        password=password,
        networks=networks,
        absent=absent,
        sidelined=sidelined,
        pod_ips=pod_ips,
    )
