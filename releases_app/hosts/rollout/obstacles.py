"""What would stop a rollout half-way although the cluster accepts every object."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.hosts.clickhouse import catalogue, prerequisites, sources, users
from releases_app.hosts.clickhouse.prerequisites import Accounts
from releases_app.hosts.clickhouse.server import Server, SqlFailed
from releases_app.hosts.rollout import donors, membership, scene, servers
from releases_app.hosts.rollout.scene import CONFIG_MAP, STATEFUL_SET, Scene
from releases_app.hosts.rollout.verdicts import ADD, KEEP, REBUILD, RELOAD, STOP, Verdict
from releases_app.hosts.rollout.wanted import Wanted


@dataclass(frozen=True)
class Obstacle:
    stateful_set: Tree
    message: str
    refuses: bool  # otherwise the plan only tells of it


def find(
    wanted: Wanted, seen: Scene, verdicts: Sequence[Verdict], siblings: Callable[[str], list[str]]
) -> list[Obstacle]:
    """Each once, with the first host that it stops."""
    starting = [each for each in verdicts if each.action not in (KEEP, RELOAD, STOP)]
    if wanted.installation.is_stopped or not starting:
        return []
    found = [*_missing_claims(wanted, seen, starting), *_in_the_schema(wanted, seen, starting, siblings)]
    once: dict[str, Obstacle] = {}
    for each in sorted(found, key=lambda each: not each.refuses):
        once.setdefault(each.message, each)
    return list(once.values())


def _missing_claims(wanted: Wanted, seen: Scene, starting: Sequence[Verdict]) -> Iterator[Obstacle]:
    """A new pod can wait for a claim that is applied after the manifest. A running one is not given up for that."""
    exists = cache(seen.has_any_claim)
    for verdict in starting:
        built = verdict.objects.stateful_set
        replaced = {scene.name_of(each) for each in mappings_at(built, "spec", "volumeClaimTemplates")}
        made = set(map(scene.name_of, verdict.objects.claims))
        for volume in mappings_at(built, "spec", "template", "spec", "volumes"):
            name, claim = volume.get("name"), at(volume, "persistentVolumeClaim", "claimName")
            if not claim or name in replaced or claim in made or exists(claim):
                continue
            message = f"The volume {name} needs the claim {claim}, which does not exist. No pod starts without it."
            if hides_template := name in wanted.installation.claim_templates:
                message += f" Create it, or remove the volume so that the claim template {name} is used."
            yield Obstacle(built, message, hides_template or scene.is_ready(seen.pod(verdict.host.stateful_set)))


def _in_the_schema(
    wanted: Wanted, seen: Scene, starting: Sequence[Verdict], siblings: Callable[[str], list[str]]
) -> Iterator[Obstacle]:
    """A host that is empty already is never refused: what it lacks can be made on it by hand once it runs."""
    empty = [each for each in starting if each.action in (ADD, REBUILD) or each.leaves_volume]
    if not (empty and servers.has_sql()):
        return
    server_of, read = cache(lambda name: servers.of(seen, name)), cache(catalogue.read)
    accounts = _accounts(wanted, seen)

    def among(names: Sequence[str]) -> list[Server]:
        return [server for name in names if (server := server_of(name))]

    for verdict in empty:
        host, name, built = verdict.host, verdict.host.stateful_set, verdict.objects.stateful_set
        cluster, found = wanted.installation.cluster_of(host), donors.of(seen, host, siblings(name))
        allowed = sources.allowed(
            among(found.siblings), among(found.others), cluster.replica_schema, cluster.shard_schema
        )
        is_untouched = membership.has_data(seen, name) or not (
            seen.get(STATEFUL_SET, name) or verdict.action == REBUILD
        )
        try:
            versions = allowed.read(lambda line: None, read)
            has: Mapping[catalogue.Key, object] = {}
            if versions and not verdict.leaves_volume and (target := server_of(name)):
                has = read(target)
            copied = [versions[key][0] for key in allowed.wanted(versions) if key not in has]
            for each in prerequisites.unmet(wanted.installation, host, copied, accounts):
                yield Obstacle(built, each.message, each.is_certain and is_untouched)
        except SqlFailed as failure:  # asking again for each host could take minutes
            yield Obstacle(built, f"Whether the schema can be copied to new hosts is unknown. {failure}", False)
            return


def _accounts(wanted: Wanted, seen: Scene) -> Accounts:
    _, config_map = wanted.config_maps(wanted.final_config)
    live = mapping_at(seen.get(CONFIG_MAP, scene.name_of(config_map)), "data")
    return Accounts(now=users.names_in(live), afterwards=users.names_in(config_map["data"]))
