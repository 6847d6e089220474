import re
from importlib import import_module

from django.apps import apps
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from project.common.errors import Unavailable
from project.common.targets import Target
from project.operations import service, steering, upkeep, waking
from project.operations.kinds import Done, Wait
from project.operations.lanes import EXCLUSIVE, SHARED, SLOW_AFTER
from project.operations.models import Claim, Operation, Step
from project.storage.transactions import writing
from tests.support.engine import ADA, fresh, scripted, sure

HOLD = Wait("Holding.", keep_lanes=True)


def conflict(one, other):
    return any(lane in other.lanes and (exclusive or other.lanes[lane]) for lane, exclusive in one.lanes.items())


def behind(operation):
    found = re.fullmatch(r"Behind operation (\d+), which needs the same lane.", fresh(operation).waits_because)
    return found and int(found[1])


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.dictionaries(st.sampled_from("xyz"), st.booleans()), max_size=8), st.randoms(use_true_random=False))
def test_every_claim_starts_without_meeting_or_overtaking_a_conflicting_one(engine, wishes, random):
    kind = engine.kind()
    with writing():  # one commit, for speed
        submitted = [service.submit(kind, target=Target("thing"), title="Test", lanes=lanes) for lanes in wishes]
    while left := list(Operation.objects.unfinished()):
        for operation in left:
            ahead = [other.id for other in left if other.id < operation.id and conflict(operation, other)]
            assert behind(operation) in (ahead or [None])
            assert operation.holds_lanes == (not ahead)
        steering.withdraw("the test", random.choice(left))
    assert all(fresh(operation).is_finished for operation in submitted) and not Claim.objects.exists()


def test_shared_holders_run_together_and_cannot_starve_an_exclusive_one(engine):
    readers = [engine.run(engine.kind(scripted(HOLD, Done())), lanes={"all": SHARED}) for _ in range(2)]
    writer = engine.run(engine.kind(engine.step("writer")), lanes={"all": EXCLUSIVE})
    late = engine.run(engine.kind(engine.step("late")), lanes={"all": SHARED})
    assert [operation.state for operation in (*readers, writer, late)] == ["waiting", "waiting", "queued", "queued"]
    assert behind(late) == writer.id
    assert engine.run(engine.kind(), lanes={"other": EXCLUSIVE}).state == "succeeded"
    waking.wake("thing")
    assert (engine.settled(late).state, engine.calls[-2:]) == ("succeeded", ["writer", "late"])


def test_the_migration_puts_unfinished_operations_back_in_their_lanes(engine):
    holder = engine.run(engine.kind(scripted(HOLD, Done())))
    lending = engine.run(engine.kind(scripted(Wait("Later."), Done())), lanes={"other": True})
    second, third = (engine.submit(engine.kind()) for _ in range(2))
    Claim.objects.all().delete()
    Operation.objects.filter(state="queued").update(reason=f"Behind operation {holder.id}, which needs the same lane.")

    import_module("project.operations.migrations.0009_fill_claims").fill(apps, None)

    assert (behind(second), behind(third), lending.claims.count()) == (holder.id, holder.id, 0)
    assert {engine.after_timers(each).state for each in (holder, lending, second, third)} == {"succeeded"}


def test_a_back_off_keeps_the_lane_unless_the_operation_converges(engine):
    engine.run(engine.kind(scripted(Unavailable("down")), converges=True))
    assert engine.run(engine.kind(scripted(Unavailable("down")))).status == "retrying"
    assert engine.run(engine.kind()).state == "queued"


def test_a_newer_request_supersedes_those_that_wait_but_not_one_under_way(engine):
    under_way = engine.run(engine.kind(scripted(HOLD, Done())), supersede_key="run")
    queued, unrelated, newest = (engine.run(engine.kind(), supersede_key=key) for key in ("run", "other", "run"))
    assert (fresh(queued).status, fresh(queued).superseded_by, fresh(queued).can_retry) == ("superseded", newest, False)
    waking.wake(under_way.topic)
    assert {engine.settled(operation).state for operation in (under_way, unrelated, newest)} == {"succeeded"}


def test_an_operation_that_starts_to_wait_gives_way_to_a_newer_request(engine):
    kind = engine.kind(scripted(sure(), Done()))
    older, newer = (engine.submit(kind, supersede_key="run") for _ in range(2))
    assert (engine.settled(older).status, fresh(newer).state) == ("superseded", "succeeded")


def test_a_pause_passes_to_the_request_that_supersedes(engine):
    older = engine.run(engine.kind(scripted(Wait("Later."))), supersede_key="run")
    steering.pause(ADA, older.id)
    newer = engine.run(engine.kind(), supersede_key="run")
    assert (fresh(older).status, newer.reason) == ("superseded", "Paused by ada.")
    assert engine.settled(steering.resume(ADA, newer.id)).state == "succeeded"


def test_a_pause_asked_for_during_a_step_also_passes_to_the_newer_request(engine):
    def paused_meanwhile(run):
        steering.pause(ADA, run.operation.id)
        return Wait("Later.")

    older = engine.submit(engine.kind(paused_meanwhile), supersede_key="run")
    newer = engine.run(engine.kind(), supersede_key="run")
    assert (fresh(older).status, newer.state) == ("superseded", "paused")


def test_shared_claims_pass_an_exclusive_one_only_while_a_shared_holder_is_slow(engine):
    holder, sole, sharing, last = (
        engine.run(engine.kind(scripted(HOLD)), lanes={"all": how}) for how in (SHARED, EXCLUSIVE, SHARED, EXCLUSIVE)
    )
    upkeep.tick()
    assert [behind(each) for each in (sole, sharing, last)] == [holder.id, sole.id, holder.id]

    Step.objects.filter(operation=holder).update(started_at=timezone.now() - SLOW_AFTER)
    upkeep.tick()
    newcomer = engine.submit(engine.kind(), {"all": SHARED})
    assert [fresh(each).holds_lanes for each in (sole, sharing, last, newcomer)] == [False, True, False, True]
