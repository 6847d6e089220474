"""What would stop a rollout half-way although the cluster accepts every object."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.installations.clickhouse import catalogue, prerequisites, sources
from releases_app.installations.clickhouse.prerequisites import Accounts
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.desired.config import users
from releases_app.installations.observed import membership, servers
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import CONFIG_MAP, STATEFUL_SET, is_ready, name_of
from releases_app.installations.plan import donors
from releases_app.installations.plan.goal import Goal
from releases_app.installations.plan.verdicts import ADD, KEEP, REBUILD, RELOAD, STOP, Verdict


@dataclass(frozen=True)
class Obstacle:
    stateful_set: Tree
    message: str
    refuses: bool  # otherwise the plan only tells of it


def find(goal: Goal, seen: Live, verdicts: Sequence[Verdict]) -> list[Obstacle]:
    """Each once, with the first host that it stops."""
    starting = [each for each in verdicts if each.action not in (KEEP, RELOAD, STOP)]
    if goal.installation.is_stopped or not starting:
        return []
    found = [*_missing_claims(goal, seen, starting), *_in_the_schema(goal, seen, starting)]
    once: dict[str, Obstacle] = {}
    for each in sorted(found, key=lambda each: not each.refuses):
        once.setdefault(each.message, each)
    return list(once.values())


def _missing_claims(goal: Goal, seen: Live, starting: Sequence[Verdict]) -> Iterator[Obstacle]:
    """A new pod can wait for a claim that is applied after the manifest. A running one is not given up for that."""
    exists = cache(seen.has_any_claim)
    for verdict in starting:
        built = verdict.objects.stateful_set
        replaced = {name_of(each) for each in mappings_at(built, "spec", "volumeClaimTemplates")}
        made = set(map(name_of, verdict.objects.claims))
        for volume in mappings_at(built, "spec", "template", "spec", "volumes"):
            name, claim = volume.get("name"), at(volume, "persistentVolumeClaim", "claimName")
            if not claim or name in replaced or claim in made or exists(claim):
                continue
            message = f"The volume {name} needs the claim {claim}, which does not exist. No pod starts without it."
            if hides_template := name in goal.installation.claim_templates:
                message += f" Create it, or remove the volume so that the claim template {name} is used."
            yield Obstacle(built, message, hides_template or is_ready(seen.pod(verdict.host.stateful_set)))


def _in_the_schema(goal: Goal, seen: Live, starting: Sequence[Verdict]) -> Iterator[Obstacle]:
    """A host that is empty already is never refused: what it lacks can be made on it by hand once it runs."""
    empty = [each for each in starting if each.action in (ADD, REBUILD) or each.leaves_volume]
    if not (empty and servers.has_sql()):
        return
    server_of, read = cache(lambda name: servers.of(seen, name)), cache(catalogue.read)
    accounts = _accounts(goal, seen)

    def among(names: Sequence[str]) -> list[Server]:
        return [server for name in names if (server := server_of(name))]

    for verdict in empty:
        host, name, built = verdict.host, verdict.host.stateful_set, verdict.objects.stateful_set
        cluster, found = goal.installation.cluster_of(host), donors.of(seen, host, goal.siblings(seen, name))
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
            for each in prerequisites.unmet(goal.installation, host, copied, accounts):
                yield Obstacle(built, each.message, each.is_certain and is_untouched)
        except SqlFailed as failure:  # asking again for each host could take minutes
            yield Obstacle(built, f"Whether the schema can be copied to new hosts is unknown. {failure}", False)
            return


def _accounts(goal: Goal, seen: Live) -> Accounts:
    _, config_map = goal.config_maps(goal.final_config)
    live = mapping_at(seen.get(CONFIG_MAP, name_of(config_map)), "data")
    return Accounts(now=users.names_in(live), afterwards=users.names_in(config_map["data"]))
