"""Who gets a worker. test_overload.py has real pools."""

import pytest
from django.utils import timezone

from project.common.errors import Invalid
from project.common.targets import Target
from project.live.models import Notice
from project.operations import fairness, offers, registry, service, upkeep, worker
from project.operations.fairness import Seat
from project.operations.kinds import HOOKS_POOL, Done
from project.operations.lanes import SLOW_AFTER
from project.operations.models import Operation, Step
from project.site.overview import Situation
from tests.support.engine import done, fresh, scripted


@pytest.mark.parametrize(
    ("size", "taken", "wanted", "in_the_way"),
    [
        (4, "a b c", "d", []),
        (4, "a b c d", "e", [0, 1, 2, 3]),
        (4, "a a a", "a", [0, 1, 2]),
        (4, "a a a", "b", []),
        (4, "a a a b", "remedy:a", []),
        (4, "remedy:a remedy:a remedy:a", "remedy:b", []),
        (4, "a b c d remedy:a remedy:b remedy:c remedy:d", "brief:a", []),
        (4, "remedy:a remedy:b brief:c brief:d", "a", []),
        (1, "", "a", []),
        (1, "a", "b", [0]),
        (1, "a brief:a", "brief:b", []),
    ],
)
def test_what_stands_between_an_operation_and_a_seat(size, taken, wanted, in_the_way):
    def seat(text):
        tier, _, share = text.rpartition(":")
        return Seat(tier or "work", share)

    assert fairness.in_the_way(seat(wanted), dict(enumerate(map(seat, taken.split()))), size) == in_the_way


def submit(kind, target, lanes=None):
    return service.submit(kind, target=Target.parse(target), title=f"Test {target}", lanes=lanes or {})


def hanging(kind, *targets, lanes=None):
    """Operations that a worker has had for long."""
    worker.membership.pool = HOOKS_POOL
    operations = [submit(kind, target, lanes) for target in targets]
    assert all(worker._claim(each.id) for each in operations)
    Step.objects.filter(state="running").update(started_at=timezone.now() - SLOW_AFTER)
    return operations


def due():
    return [operation for operation, _ in offers.due(HOOKS_POOL, worker.membership.seats.taken())]


def test_modules_fill_the_pool_although_they_share_a_namespace(engine):
    runs = [submit(engine.kind(), f"module:m{number}").id for number in range(6)]
    assert due() == runs[:4]


def test_a_crowd_from_one_namespace_hides_nobody_behind_it(engine):
    kind = engine.kind()
    crowd = [submit(kind, f"release:default/shop/r{number}").id for number in range(40)]
    other, remedy = submit(kind, "release:default/blog/web"), submit(engine.kind(is_remedy=True), "dogu:shop/cas")
    assert due() == [*crowd[:3], other.id, remedy.id]


def test_a_full_pool_takes_remedies_clean_ups_and_bookkeeping_and_says_what_holds_it(engine):
    failing = submit(engine.kind(lambda run: run.require_cleanup() or scripted(Invalid("No."))(run), cleanup=done), "x")
    engine.deliver(failing)
    holders = hanging(engine.kind(), *(f"module:{name}" for name in "abcd"))
    remedy = submit(engine.kind(is_remedy=True), "module:a")
    mixed = submit(engine.kind(engine.step("brief", is_brief=True), engine.step("slow")), "module:e")

    assert [engine.deliver(each).state for each in (failing, remedy, mixed, mixed)] == ["failed", "succeeded"] + [
        "running"
    ] * 2
    assert "brief" in engine.calls and "slow" not in engine.calls
    ids = ", ".join(str(each.id) for each in holders)
    assert fresh(mixed).waits_because == f"Waiting for a free worker in the hooks pool. It is held by operations {ids}."

    upkeep.tick()
    assert not Notice.objects.exists()
    Operation.objects.update(offered_at=timezone.now() - SLOW_AFTER)
    upkeep.tick()
    assert f"operation {holders[0].id} (Test module:a)" in Notice.objects.get(title="The hooks pool is full").detail
    assert [each.url for each in Situation().troubles() if each.kind == "Workers"] == ["/operations?state=running"]

    worker.membership.seats.leave(None, holders[0].id)
    assert engine.deliver(mixed).state == "succeeded"
    upkeep.tick()
    assert not Notice.objects.exists()


def test_a_worker_passes_its_seat_on(engine):
    operations = [submit(engine.kind(), "module:a") for _ in range(5)]
    worker.membership.pool = HOOKS_POOL
    worker.work(operations[0].id)
    assert {fresh(each).state for each in operations} == {"succeeded"}


def test_a_busy_worker_ends_its_task_and_rings_for_what_is_left(engine, monkeypatch):
    kind, rung = engine.kind(), []
    first, *_, last = (submit(kind, "module:a") for _ in range(21))
    monkeypatch.setattr(registry, "broker", lambda pool, count: rung.append(pool))
    worker.membership.pool = HOOKS_POOL
    worker.work(first.id)
    assert (list(Operation.objects.unfinished()), rung) == ([last], [HOOKS_POOL])


@pytest.mark.parametrize("is_slow", [True, False])
def test_an_operation_displaces_only_what_it_names_and_only_once_that_is_slow(engine, is_slow):
    hook, other, shared = engine.kind(), engine.kind(), {"hooks": False}
    (running,), (spared,) = hanging(hook, "module:a", lanes=shared), hanging(other, "module:a", lanes=shared)
    unstarted = submit(hook, "module:a", shared)
    if not is_slow:
        running.steps.update(started_at=timezone.now())
    removal = engine.kind(scripted(Done()), displaces=lambda removal, ahead: ahead.kind == hook.name)
    waiter = submit(removal, "module:a", {"hooks": True})

    upkeep.tick()

    by = f"the controller, to make way for operation {waiter.id}" * is_slow
    assert [fresh(each).cancelled_by for each in (running, unstarted, spared)] == [by, by, ""]
