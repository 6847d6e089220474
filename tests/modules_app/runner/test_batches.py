import pytest

from modules_app.hooks import pacing
from modules_app.models import HookRun, Task
from modules_app.runner import batches, queues
from project.operations import upkeep
from project.operations.interruptions import LeaseLost
from tests.modules_app.runner.support import WatchingHook


def head_of(hook):
    return queues.head(hook.binding.lane)


def test_snapshots_that_every_item_repeats_make_for_small_batches(engine, tmp_path, settings, monkeypatch):
    monkeypatch.setattr(pacing, "MAX_BATCH_BYTES", 600_000)
    hook = WatchingHook(tmp_path, settings, kind="Secret", includeSnapshotsFrom=["things"])
    for number in range(24):
        hook.hears(f"login-{number % 8}", number=str(number), filling="x" * 10_000)
    engine.settled(head_of(hook))
    assert hook.batches == [list(range(first, first + 4)) for first in range(0, 24, 4)]
    assert max(map(len, hook.contexts)) < 600_000
    assert {tuple(run.secret_bindings) for run in HookRun.objects.all()} == {("things",)}


def test_large_events_make_for_small_batches(engine, tmp_path, settings, monkeypatch):
    monkeypatch.setattr(pacing, "MAX_BATCH_BYTES", 30_000)
    hook = WatchingHook(tmp_path, settings)
    for number, size in enumerate([10_000, 10_000, 50_000, 10, 10]):
        hook.hears("thing", number=str(number), filling="x" * size)
    engine.settled(head_of(hook))
    assert hook.batches == [[0, 1], [2], [3, 4]]


def test_a_batch_halves_each_time_that_it_takes_its_worker_down(engine, tmp_path, settings, monkeypatch):
    def begin(batch):
        tried.append(len(batch.tasks))
        if len(batch.tasks) > 1:
            engine.expire_leases()
            raise LeaseLost  # nothing that this worker does from here on is stored
        return really_begin(batch)

    hook, tried, really_begin = WatchingHook(tmp_path, settings), [], batches.Batch.begin
    monkeypatch.setattr(batches.Batch, "begin", begin)
    monkeypatch.setattr(batches, "SMALL_BYTES", 0)
    for number in range(70):
        hook.hears("thing", number=str(number))
    operation = head_of(hook)
    while not (operation := engine.deliver(operation)).is_finished:
        upkeep.tick()
        operation.refresh_from_db()
        if operation.is_backing_off:
            type(operation).objects.update(wake_at=operation.created_at)
            upkeep.tick()
    assert tried == [70, 35, 17, 8, 4, 4, 2, 1]  # the fifth crash counts as a failure
    assert (operation.state, hook.batches, Task.objects.count()) == ("succeeded", [[0]], 69)


@pytest.mark.parametrize("dies", ["kill -9 $$", "exit 137"])
def test_a_batch_halves_when_its_hook_is_killed(engine, tmp_path, settings, dies):
    hook = WatchingHook(
        tmp_path, settings, f'[ $(grep -o watchEvent "$BINDING_CONTEXT_PATH" | wc -l) -le 3 ] || {dies}'
    )
    for number in range(6):
        hook.hears("thing", number=str(number))
    assert engine.after_timers(engine.settled(head_of(hook))).state == "succeeded"
    assert hook.batches == [[0, 1, 2], [3, 4, 5]]
