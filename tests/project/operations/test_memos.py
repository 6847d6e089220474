"""What a step assigns to its memo, and when that is stored."""

from contextlib import suppress

import pytest

from project.common.errors import Problem
from project.operations.kinds import Done, Wait
from project.operations.stored import Memo, Request


class Counting(Request):
    start: int = 0


class Counted(Memo):
    seen: list[int] = []


def returns(run):
    run.memo.seen.append(1)
    return Done()


def waits(run):
    run.memo.seen.append(1)
    return Wait("Not yet.")


def fails(run):
    run.memo.seen.append(1)
    run.remember()
    run.memo.seen.append(2)
    raise Problem("No.")


def gets_over_a_rollback(run):
    run.memo.seen.append(1)
    with suppress(Problem), run.writing():
        run.memo.seen.append(2)
        run.remember()
        raise Problem("No.")
    return Done()


@pytest.mark.parametrize("step", [returns, waits, fails, gets_over_a_rollback])
def test_only_what_holds_is_stored(engine, step):
    assert Counted.read(engine.run(engine.kind(step, memo=Counted)).memo).seen == [1]


@pytest.mark.parametrize("converges", [False, True])
def test_unreadable_data_fails_its_operation_and_is_not_quoted(engine, converges):
    kind = engine.kind(lambda run: Done(f"{run.request.start}"), request=Counting, converges=converges)
    broken = engine.submit(kind)
    type(broken).objects.filter(id=broken.id).update(request={"start": "hunter2"})
    sound = engine.run(kind)
    broken.refresh_from_db()
    assert (broken.state, sound.state) == ("failed", "succeeded")
    assert broken.error == "What was stored for this change cannot be read (at start). Request the change again."


def test_a_base_class_keeps_what_it_does_not_know_and_shows_nothing():
    memo = Memo.read({"password": "hunter2", "lent_lanes": True})
    assert memo.stored() == {"password": "hunter2", "lent_lanes": True}
    assert "hunter2" not in f"{memo} {memo!r}"
