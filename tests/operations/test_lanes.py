from hypothesis import given, settings
from hypothesis import strategies as st

from project.common.errors import Unavailable
from project.operations import service
from project.operations.kinds import Done, Wait
from project.operations.lanes import EXCLUSIVE, SHARED, Claim, blockers
from tests.operations.support import ADA, fresh, scripted, sure

HOLD = Wait("Holding.", keep_lanes=True)


def conflict(one, other):
    return any(lane in other.lanes and (exclusive or other.lanes[lane]) for lane, exclusive in one.lanes.items())


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.dictionaries(st.sampled_from("xyz"), st.booleans()), max_size=8), st.randoms(use_true_random=False))
def test_every_claim_starts_without_meeting_or_overtaking_a_conflicting_one(wishes, random):
    queued, holding = [Claim(number, lanes) for number, lanes in enumerate(wishes)], []
    while queued:
        verdicts = blockers(holding, random.sample(queued, len(queued)))
        for claim in queued:
            ahead = holding + [other for other in queued if other.operation < claim.operation]
            assert verdicts[claim.operation] in ([o.operation for o in ahead if conflict(claim, o)] or [None])
        holding += [claim for claim in queued if verdicts[claim.operation] is None]
        queued = [claim for claim in queued if claim not in holding]
        assert holding
        holding.remove(random.choice(holding))


def test_shared_holders_run_together_and_cannot_starve_an_exclusive_one(engine):
    readers = [engine.run(engine.kind(scripted(HOLD, Done())), lanes={"all": SHARED}) for _ in range(2)]
    writer = engine.run(engine.kind(engine.step("writer")), lanes={"all": EXCLUSIVE})
    late = engine.run(engine.kind(engine.step("late")), lanes={"all": SHARED})
    assert [operation.state for operation in (*readers, writer, late)] == ["waiting", "waiting", "queued", "queued"]
    assert f"Behind operation {writer.id}" in late.reason
    assert engine.run(engine.kind(), lanes={"other": EXCLUSIVE}).state == "succeeded"
    service.wake(target="thing")
    assert (engine.settled(late).state, engine.calls[-2:]) == ("succeeded", ["writer", "late"])


def test_a_back_off_keeps_the_lane_unless_the_operation_converges(engine):
    engine.run(engine.kind(scripted(Unavailable("down")), converges=True))
    assert engine.run(engine.kind(scripted(Unavailable("down")))).status == "retrying"
    assert engine.run(engine.kind()).state == "queued"


def test_a_newer_request_supersedes_those_that_wait_but_not_one_under_way(engine):
    under_way = engine.run(engine.kind(scripted(HOLD, Done())), supersede_key="run")
    queued, unrelated, newest = (engine.run(engine.kind(), supersede_key=key) for key in ("run", "other", "run"))
    assert (fresh(queued).status, fresh(queued).superseded_by, fresh(queued).can_retry) == ("superseded", newest, False)
    service.wake(id=under_way.id)
    assert {engine.settled(operation).state for operation in (under_way, unrelated, newest)} == {"succeeded"}


def test_an_operation_that_starts_to_wait_gives_way_to_a_newer_request(engine):
    kind = engine.kind(scripted(sure(), Done()))
    older, newer = (engine.submit(kind, supersede_key="run") for _ in range(2))
    assert (engine.settled(older).status, fresh(newer).state) == ("superseded", "succeeded")


def test_a_pause_passes_to_the_request_that_supersedes(engine):
    older = engine.run(engine.kind(scripted(Wait("Later."))), supersede_key="run")
    service.pause(ADA, older.id)
    newer = engine.run(engine.kind(), supersede_key="run")
    assert (fresh(older).status, newer.reason) == ("superseded", "Paused by ada.")
    assert engine.settled(service.resume(ADA, newer.id)).state == "succeeded"


def test_a_pause_asked_for_during_a_step_also_passes_to_the_newer_request(engine):
    def paused_meanwhile(run):
        service.pause(ADA, run.operation.id)
        return Wait("Later.")

    older = engine.submit(engine.kind(paused_meanwhile), supersede_key="run")
    newer = engine.run(engine.kind(), supersede_key="run")
    assert (fresh(older).status, newer.state) == ("superseded", "paused")


def test_shared_claims_pass_an_exclusive_one_only_while_a_shared_holder_is_slow():
    queued = [Claim(2, {"all": True}), Claim(3, {"all": False}), Claim(4, {"all": True})]
    assert blockers([Claim(1, {"all": False})], queued) == {2: 1, 3: 2, 4: 1}
    assert blockers([Claim(1, {"all": False}, is_slow=True)], queued) == {2: 1, 3: None, 4: 1}
