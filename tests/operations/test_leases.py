import time
from types import SimpleNamespace

import pytest

from project.operations import transitions, upkeep, worker
from project.operations.kinds import Done
from project.operations.models import Operation
from project.operations.run import LeaseLost
from tests.operations.support import done, fresh, scripted, step_states
from tests.support.waiting import eventually

WRITES = {
    "remember": lambda run: run.remember(late=True),
    "record_plan": lambda run: run.record_plan({"late": True}),
    "require_cleanup": lambda run: run.require_cleanup(),
    "writing": lambda run: run.writing().__enter__(),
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
        eventually(lambda: fresh(run.operation).lease_until > run.operation.lease_until and run.step.log == "Working")
        return Done()

    assert engine.run(engine.kind(long)).state == "succeeded"


def test_a_second_delivery_does_nothing_during_a_step_or_after_the_end(engine):
    operation = engine.run(engine.kind(lambda run: worker.execute(run.operation.id) or Done()))
    assert engine.deliver(operation).finished_at == operation.finished_at
    worker.execute(operation.id + 1000)
    assert (operation.state, engine.calls) == ("succeeded", ["a"])


def test_an_abandoned_step_runs_again_but_not_those_before_it(engine):
    operation = engine.run(engine.kind(done, scripted(lambda run: engine.expire_leases() or Done(), Done())))
    assert step_states(operation) == ["succeeded", "running"]
    assert (engine.after_timers(operation).state, "".join(engine.calls)) == ("succeeded", "abb")
    assert "was lost in the middle of this step" in operation.steps.last().log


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
