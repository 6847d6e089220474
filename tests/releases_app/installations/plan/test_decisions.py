"""What is done to which host, and in which order, from objects that no cluster holds."""

import json

import pytest

from project.common import waves
from releases_app.installations.observed import ledger
from releases_app.installations.observed.live import Live
from releases_app.installations.plan import donors, order, snapshots, topology, verdicts
from releases_app.installations.plan.differences import Difference
from tests.releases_app.installations.site import PREFIX, manifest


def full(host):
    return f"chi-db-main-{host}"


def short(names):
    return " ".join(name.removeprefix(full("")) for name in names)


def running(shards=2, traits=None, **spec):
    """Two replicas in each shard, which serve unless `traits` has words for them. Gives the goal and what is seen."""
    found, notes = {"StatefulSet": [], "Pod": [], "PersistentVolumeClaim": []}, {}
    for host in (f"{shard}-{replica}" for shard in range(shards) for replica in (0, 1)):
        name, its = full(host), (traits or {}).get(host, "").split()
        if "new" in its:
            continue
        labels = {
            f"{PREFIX}cluster": "main",
            f"{PREFIX}shard": host[0],
            f"{PREFIX}ready": "no" if "out" in its else "yes",
        }
        scale = {"replicas": int("stopped" not in its), "serviceName": name}
        found["StatefulSet"].append({"metadata": {"name": name, "labels": labels}, "spec": scale})
        if not {"podless", "stopped"}.intersection(its):
            ready = {"conditions": [{"type": "Ready", "status": str("unready" not in its)}]}
            found["Pod"].append({"metadata": {"name": f"{name}-0", "uid": "2", "labels": labels}, "status": ready})
        if "lost" not in its:
            found["PersistentVolumeClaim"].append({"metadata": {"name": f"data-{name}-0", "uid": "1"}})
        record = {
            "has_joined": True,
            "volume": f"data-{name}-0/1",
            "is_out": "out" in its,
            "is_starting": "starting" in its,
        }
        notes[ledger.PREFIX + ledger.HOST + name] = json.dumps(record)
    found["ConfigMap"] = [{"metadata": {"name": ledger.name_of("db")}, "data": notes}]
    seen = Live.of(None, "data", "db", None, found)
    return snapshots.resolve(ledger.Snapshot("", manifest(shards, **spec)), seen), seen


@pytest.mark.parametrize(
    ("traits", "spec", "expected"),
    [
        ({}, {}, ["0-0", "0-1", "1-0 2-0", "1-1 2-1"]),
        ({"0-1": "unready"}, {}, ["0-1", "0-0", "1-0 2-0", "1-1 2-1"]),
        ({"1-1": "lost"}, {}, ["0-0", "0-1", "1-1 2-0", "1-0 2-1"]),
        ({"1-0": "lost", "1-1": "unready"}, {}, ["0-0", "0-1", "1-1 2-0", "1-0 2-1"]),
        ({"2-1": "starting"}, {}, ["2-1", "2-0", "0-0 1-0", "0-1 1-1"]),
        ({}, {"stop": "yes"}, ["0-0 0-1 1-0 1-1 2-0 2-1"]),
        ({f"{s}-{r}": "stopped" for s in "012" for r in "01"}, {}, ["0-0 0-1 1-0 1-1 2-0 2-1"]),
    ],
)
def test_the_order_of_hosts(traits, spec, expected):
    goal, seen = running(3, traits, **spec)
    stages = order.stages(goal.installation, seen, dict.fromkeys(goal.hosts, True))
    assert [short(wave) for wave in waves.ahead(stages)] == expected


@pytest.mark.parametrize(
    ("traits", "restarts", "spec", "action"),
    [
        ("", [], {}, "keep"),
        ("unready", [], {}, "keep"),
        ("", ["Its pod changes."], {}, "restart"),
        ("new", [], {}, "add"),
        ("lost", ["Its pod changes."], {}, "rebuild"),
        ("stopped", [], {}, "start"),
        ("out", [], {}, "start"),
        ("starting", [], {}, "start"),
        ("", [], {"stop": "yes"}, "stop"),
        ("stopped", [], {"stop": "yes"}, "keep"),
    ],
)
def test_what_is_done_to_a_host(traits, restarts, spec, action):
    goal, seen = running(1, {"0-0": traits}, **spec)
    host, live = goal.installation.hosts[0], seen.get("StatefulSet", full("0-0"))
    objects = goal.of(host, seen)
    verdict = verdicts.decide(goal, seen, host, objects, [Difference("", objects.stateful_set, live, live)], restarts)
    assert (verdict.action, verdict.replaces_pod, verdict.leaves_volume) == (action, bool(restarts), False)


@pytest.mark.parametrize(
    ("traits", "is_enough"),
    [
        ({}, True),
        ({"0-0": "podless"}, True),
        ({"1-0": "lost", "1-1": "new"}, True),
        *(({"0-1": trait}, False) for trait in ("podless", "lost", "new", "stopped")),
    ],
)
def test_whatever_is_missing_from_a_shard_is_looked_for_everywhere(traits, is_enough):
    goal, seen = running(2, traits)
    seen.unread_shards = ["1"]
    assert verdicts.is_in_order(goal, seen, starting=[full("0-0")]) == is_enough


def test_nothing_that_spans_shards_is_concluded_from_some_of_them():
    goal, seen = running()
    seen.unread_shards = ["1"]
    for conclude in (
        goal.config_now,
        goal.shared_objects,
        lambda seen: donors.of(seen, goal.installation.hosts[0], []),
    ):
        with pytest.raises(AssertionError):
            conclude(seen)


@pytest.mark.parametrize(
    ("traits", "absent", "sidelined"),
    [
        ({}, "", ""),
        ({"0-0": "out", "1-1": "lost"}, "1-1", "0-0"),
        ({"1-0": "new", "1-1": "new"}, "1-0 1-1", ""),
        ({"1-0": "lost", "1-1": "lost"}, "", ""),
    ],
)
def test_which_hosts_the_servers_are_told_of(traits, absent, sidelined):
    goal, seen = running(2, traits)
    _, *found = topology.as_it_stands(goal.installation, seen)
    assert [*map(short, found)] == [absent, sidelined]


@pytest.mark.parametrize(
    ("traits", "siblings", "others", "awaited"),
    [
        ({}, "0-1", "1-1", ""),
        ({"0-1": "unready"}, "", "1-1", "0-1"),
        ({"0-1": "new", "1-1": "lost"}, "", "1-0", ""),
        ({"0-1": "lost"}, "0-1", "1-1", ""),
    ],
)
def test_which_hosts_give_a_new_one_its_schema(traits, siblings, others, awaited):
    goal, seen = running(2, {"0-0": "new", **traits})
    found = donors.of(seen, goal.installation.hosts[0], goal.siblings(seen, full("0-0")))
    assert (short(found.siblings), short(found.others), short([found.awaited])) == (siblings, others, awaited)
