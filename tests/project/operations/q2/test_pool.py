"""Real django-q2 pools. The test process stands in for the controller's timer."""

import sys

import psutil
import pytest
from django.conf import settings
from django.db import connection

from project.common.targets import Target
from project.operations import service, steering, upkeep
from project.operations.models import Operation
from project.operations.stored import Request
from tests.project.operations.q2 import pool_host
from tests.support.engine import ADA, fresh
from tests.support.processes import command_line, is_gone, pids_in
from tests.support.server import REPOSITORY, Server
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]


@pytest.fixture(scope="module")
def pool(tmp_path_factory, django_db_setup):
    environment = {
        "QUARTERDECK_DATA_DIR": settings.DATA_DIR,
        "QUARTERDECK_SHUTDOWN_GRACE": "100ms",
        "TEST_DATABASE": connection.settings_dict["NAME"],
        "PYTHONPATH": REPOSITORY,
    }
    program = (sys.executable, "-m", pool_host.__name__)
    with Server(tmp_path_factory.mktemp("pool"), ["--role", "worker"], environment, program) as server:
        yield server


def submit(folder, lane="lane"):
    request = Request(folder=str(folder))
    return service.submit(
        pool_host.register(), target=Target("thing"), title="Test", lanes={lane: True}, request=request
    )


def attempts(folder, count):
    return eventually(lambda: upkeep.tick() and len(pids := pids_in(folder / "pids")) >= count and pids)


def started(folder):
    """An operation in the middle of its step, and its worker."""
    operation = submit(folder)
    attempts(folder, 1)
    return operation, psutil.Process(int(fresh(operation).worker.rpartition(":")[2]))


def finish(folder, *operations):
    (folder / "go").touch()
    eventually(lambda: upkeep.tick() and all(fresh(operation).is_finished for operation in operations))
    assert {fresh(operation).state for operation in operations} == {"succeeded"}
    assert not (folder / "overlap").exists()


def members(pool, title, count):
    def found():
        titled = [process for process in pool.processes("qcluster") if title in " ".join(command_line(process))]
        return len(titled) == count and titled

    return eventually(found)


def test_a_burst_runs_each_operation_once_and_one_at_a_time_in_its_lane(pool, tmp_path):
    finish(tmp_path, *[submit(tmp_path) for _ in range(10)])
    assert len(pids_in(tmp_path / "pids")) == 10
    assert not Operation.objects.exclude(pool="").exists()


@pytest.mark.parametrize(("title", "count"), [("idle", 2), ("pusher", 1), ("monitor", 1)])
def test_the_pool_goes_on_when_an_idle_member_is_killed(pool, tmp_path, title, count):
    for process in members(pool, title, count):
        process.kill()
    finish(tmp_path, submit(tmp_path))
    assert not Operation.objects.exclude(pool="").exists()


def test_a_worker_that_has_been_idle_since_its_work_is_replaced_quietly(pool, tmp_path):
    (tmp_path / "impatient").touch()
    operation, worker = started(tmp_path)
    logged = pool.output
    finish(tmp_path, operation)
    eventually(lambda: is_gone(worker))
    members(pool, "idle", 2)
    assert pool.output == logged


def test_a_killed_workers_step_runs_again_once_its_child_is_gone(pool, tmp_path):
    operation, worker = started(tmp_path)
    worker.kill()
    attempts(tmp_path, 2)
    finish(tmp_path, operation)


def test_a_killed_sentinel_takes_its_members_along_and_its_work_goes_on(pool, tmp_path):
    operation, worker = started(tmp_path)
    old_members = worker.parent().children()
    worker.parent().kill()
    attempts(tmp_path, 2)
    assert all(map(is_gone, old_members))
    finish(tmp_path, operation)


def test_a_frozen_worker_is_replaced_but_its_lease_runs_its_length(pool, tmp_path):
    operation, worker = started(tmp_path)
    worker.suspend()
    eventually(lambda: is_gone(worker))
    lease_until = fresh(operation).lease_until
    attempts(tmp_path, 2)
    finish(tmp_path, operation)
    assert operation.steps.get().started_at >= lease_until
    members(pool, "idle", 2)


def test_a_worker_frozen_in_a_transaction_is_ended_so_that_others_can_write(pool, engine, tmp_path):
    (tmp_path / "freeze").touch()
    operation = submit(tmp_path)
    eventually((tmp_path / "frozen").exists)
    engine.expire_leases()  # waits for the write lock
    finish(tmp_path, operation)


@pytest.mark.parametrize("title", ["pusher", "quarterdeck worker"])
def test_the_pool_goes_on_when_another_member_is_frozen(pool, tmp_path, title):
    (process,) = members(pool, title, 1) if title == "pusher" else pool.processes(title)
    process.suspend()
    eventually(lambda: is_gone(process))
    finish(tmp_path, submit(tmp_path))


def test_a_cancel_ends_the_child_before_the_operation(pool, tmp_path):
    operation, _ = started(tmp_path)
    steering.cancel(ADA, operation.id)
    eventually(lambda: fresh(operation).state == "cancelled")
    assert is_gone(*pids_in(tmp_path / "pids"))


def test_a_shutdown_hands_the_running_step_to_the_next_start(pool, tmp_path):
    operation, _ = started(tmp_path)
    everything = pool.processes()
    assert pool.stop() == 0
    assert all(map(is_gone, everything))
    assert (fresh(operation).lease, fresh(operation).crashes) == (None, 0)
    pool.start()
    finish(tmp_path, operation)


def test_a_spare_worker_comes_while_all_are_busy_and_goes_again(pool, tmp_path):
    folders = [tmp_path / name for name in "ab"]
    operations = []
    for folder in folders:
        folder.mkdir()
        (folder / "impatient").touch()
        request = Request(folder=str(folder))
        operations.append(service.submit(pool_host.register(), target=Target(folder.name), title="", request=request))
        attempts(folder, 1)
    members(pool, "idle", 1)

    for folder, operation in zip(folders, operations, strict=True):
        finish(folder, operation)
    members(pool, "idle", 2)
