"""One seeded round of `python -m tests.chaos`, and then proof that each of its invariants can fail."""

import subprocess
from random import Random

import pytest

from releases_app.installations import crd
from tests.chaos import invariants, scenarios
from tests.chaos.moments import Boundary
from tests.chaos.planning import Round
from tests.chaos.rounds import Play, Trial
from tests.chaos.world import MARK, SQLITE, World
from tests.support.waiting import eventually

STEPS = [("release.upgrade", "pre-upgrade"), ("installation.repair", "hosts"), ("module.run", "helm")]


@pytest.fixture(scope="module")
def world(real_cluster, migrated_data, tmp_path_factory):
    api = real_cluster.api
    api.create("/api/v1/namespaces", {"metadata": {"name": "chaos"}})
    with World(real_cluster, "chaos", tmp_path_factory.mktemp("chaos"), migrated_data=migrated_data) as world:
        yield world
    for each in api.items(crd.path("chaos")):
        api.patch(crd.path("chaos", each["metadata"]["name"]), {"metadata": {"finalizers": None}})
    api.delete("/api/v1/namespaces/chaos")


@pytest.fixture(scope="module")
def trials(world):
    cases = tuple((scenarios.of(*step), Boundary(*step, "after")) for step in STEPS)
    return Play(world, Round(1, "worker", SQLITE, cases), Random(1)).run()


@pytest.fixture
def release(trials):
    return trials[0].subject


def finds(invariant, world, text, trials=()):
    return eventually(lambda: [each for each in invariant(world, trials) if text in each], 20)


def test_workers_die_with_their_work_done_but_not_recorded(trials):
    assert [(each.was_struck, each.findings) for each in trials] == [(True, [])] * len(STEPS)


def test_a_lost_operation_is_found(world, trials):
    lost = Trial(trials[0].subject, trials[0].scenario, accepted={**trials[0].accepted, "id": 10**6})
    assert finds(invariants.no_operation_lost, world, "is gone", [lost])


def test_a_process_that_is_left_is_found(world, trials):
    with subprocess.Popen(["sleep", "60"], env={MARK: str(world.socket)}) as stray:
        try:
            assert finds(invariants.no_child_left, world, f"process {stray.pid} is left")
        finally:
            stray.kill()


def test_a_second_run_of_a_script_is_found(world, release):
    world.cluster.kubectl(
        "exec", "-n", "chaos", f"deployment/{release.name}", "--", "sh", "-c", "echo pre 2.0.0 >> /traces/$NAME"
    )
    assert finds(invariants.no_script_twice, world, "ran 2 times")


def test_a_wrong_state_is_found(world, release):
    world.cluster.api.patch(world.path("configmaps", release.name), {"data": {"edition": "0"}})
    assert finds(invariants.desired_state, world, f"{release.name} is not as desired")


def test_a_pending_release_is_found(world, release):
    release.recover()  # which leaves the lock, since nobody asks
    assert finds(invariants.no_release_pending, world, f"{release.name} stays pending-upgrade")


def test_a_deleted_volume_is_found(world, release):
    world.cluster.api.delete(world.path("persistentvolumeclaims", release.name))
    assert finds(invariants.no_volume_deleted, world, release.name)


def test_a_shard_without_hosts_is_found(world, trials):
    name = trials[1].subject.name
    for replica in (0, 1):
        world.cluster.api.delete(world.path("pods", f"chi-{name}-main-0-{replica}-0"))
    assert finds(invariants.no_shard_down, world, name)
