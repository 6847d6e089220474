import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from project.operations import kinds, leases, transitions, upkeep, worker
from project.operations.interruptions import LeaseLost
from project.operations.kinds import Done
from project.operations.models import Operation
from project.operations.planning import Plan
from project.runtime import controller
from project.runtime.models import Instance
from project.storage.transactions import writing
from tests.support.engine import done, fresh, scripted, step_states
from tests.support.waiting import eventually


def writes_another_table(run):
    with run.writing():
        run.operation.steps.update(note="late")


def remembers(run):
    run.memo.late = True
    run.remember()


WRITES = {
    "remember": remembers,
    "record_plan": lambda run: run.record_plan(Plan(notes=["Late."])),
    "require_cleanup": lambda run: run.require_cleanup(),
    "writing": writes_another_table,
    "log": lambda run: (run.log("late"), run.flush_log()),
    "renew": lambda run: run.renew(),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_holder_that_was_taken_over_can_write_nothing(engine, write):
    refused = []

    def overtaken(run):
        engine.expire_leases()
        upkeep.tick()
        assert worker._claim(run.operation.id)
        try:
            WRITES[write](run)
        except LeaseLost:
            refused.append(write)
        return Done("late")

    operation = engine.deliver(engine.submit(engine.kind(overtaken)))
    assert refused == [write]
    assert (operation.state, operation.memo, operation.plan, operation.needs_cleanup) == ("running", {}, {}, False)
    assert "late" not in operation.steps.get().log + operation.steps.get().note


def test_a_running_step_renews_its_lease_and_shows_its_log(engine):
    def long(run):
        run.log("Working")
        run.renewed_at -= 3
        lease, first_end = run.operation.lease, run.operation.lease_until
        eventually(lambda: leases.renewed_beyond(lease, first_end) and run.step.log == "Working")
        return Done()

    assert engine.run(engine.kind(long)).state == "succeeded"


@contextmanager
def another_writer(write):
    """It has written, and keeps its transaction open."""
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with writing():
            write()
            entered.set()
            while not leave.wait(0.5):
                Instance.objects.exists()  # PostgreSQL ends a transaction that idles
        connection.close()

    (thread := threading.Thread(target=hold)).start()
    entered.wait()
    try:
        yield
    finally:
        leave.set()
        thread.join()


def test_a_renewal_waits_for_no_other_write_and_keeps_a_takeover_away(engine):
    def long(run):
        with another_writer(lambda: Operation.objects.update(title="Changed")):
            run.log("Working")
            for _ in range(2):  # the second comes after an attempt to write the log
                run.renewed_at = earlier = time.monotonic() - 3
                eventually(lambda earlier=earlier: run.renewed_at > earlier, 10)
        engine.expire_leases()  # as when its first end has come
        upkeep.tick()
        return Done()

    operation = engine.run(engine.kind(long))
    assert (operation.state, engine.calls, operation.steps.get().log) == ("succeeded", ["a"], "Working")


def test_a_controllers_renewal_waits_for_no_other_write_and_keeps_a_standby_away(engine):
    Instance.objects.create()
    assert controller._hold_lease("leader", controller._take)
    with another_writer(lambda: Instance.objects.update(controller_until=timezone.now())):
        assert controller._hold_lease("leader", controller._renew)
    assert not controller._hold_lease("standby", controller._take)

    leases.forget("leader")
    assert controller._hold_lease("standby", controller._take)
    assert controller._hold_lease("leader", controller._renew) is False
    leases.forget("leader")


def test_a_second_delivery_does_nothing_during_a_step_or_after_the_end(engine):
    operation = engine.run(engine.kind(lambda run: worker.execute(run.operation.id) or Done()))
    assert engine.deliver(operation).finished_at == operation.finished_at
    worker.execute(operation.id + 1000)
    assert (operation.state, engine.calls) == ("succeeded", ["a"])


def test_an_abandoned_step_runs_again_but_not_those_before_it(engine):
    def abandoned(run):
        run.check()
        engine.expire_leases()
        return Done()

    operation = engine.run(engine.kind(done, scripted(abandoned, Done())))
    assert step_states(operation) == ["succeeded", "running"]
    assert (engine.after_timers(operation).state, "".join(engine.calls)) == ("succeeded", "abb")
    assert "was lost in the middle of this step" in operation.steps.last().log


@pytest.mark.parametrize("later_steps", [(), (done,)])
def test_the_heartbeat_stores_no_end_of_a_step_that_was_rolled_back(engine, monkeypatch, later_steps):
    runs = []

    def step(run):
        runs.append(run)
        run.memo.cleanup = "what the next step needs"
        return Done()

    steps = [engine.step("later", each, pool=kinds.HELM_POOL) for each in later_steps]
    operation = engine.submit(engine.kind(step, *steps))
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(transitions, "drop_lease", scripted(OperationalError("The disk is full.")))
        engine.deliver(operation)
    runs[0].flush_log()  # as a heartbeat that was waiting for the write lock
    engine.expire_leases()

    assert engine.after_timers(operation).state == "succeeded"
    assert engine.calls[:2] == ["a", "a"]


def test_a_step_that_always_loses_its_worker_fails_in_the_end(engine):
    operation = engine.run(engine.kind(lambda run: engine.expire_leases() or Done()))
    for _ in range(transitions.MAX_CRASHES + 1):
        operation = engine.after_timers(operation)
    assert (operation.state, len(engine.calls)) == ("failed", transitions.MAX_CRASHES)
    assert "That has happened 5 times" in operation.error


def test_a_dead_workers_lease_is_cut_short_but_not_ended(engine):
    operation = engine.submit(engine.kind())
    worker.membership.pool = "hooks"
    claimed = worker._claim(operation.id).operation
    upkeep.worker_died("another:1")
    assert fresh(operation).lease_until == claimed.lease_until
    upkeep.worker_died(claimed.worker)
    assert Operation.objects.filter(lease=claimed.lease, lease_until__lt=claimed.lease_until).exists()


def test_a_step_stopped_by_a_shutdown_goes_on_at_the_next_start(engine):
    def shut_down(run):
        worker.membership.stop_by = SimpleNamespace(value=time.monotonic() - 1)
        run.check()

    operation = engine.submit(engine.kind(scripted(shut_down, Done())))
    engine.deliver(operation)
    stopped = engine.deliver(operation)
    assert (engine.calls, stopped.crashes, stopped.failures) == (["a"], 0, 0)
    worker.membership.stop_by = None
    assert engine.settled(operation).state == "succeeded"
