import pytest

from project.accounts.roles import Actor, Role
from project.clusters.models import Cluster
from project.common.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from project.common.targets import Target
from project.operations import service, steering, waking
from project.operations.kinds import Done, Wait
from tests.support.engine import ADA, done, fresh, scripted, step_states, sure
from tests.support.waiting import eventually


def leaves_a_mess(outcome):
    def step(run):
        run.require_cleanup()
        return scripted(outcome)(run)

    return step


def cancelled_meanwhile(run):
    steering.cancel(ADA, run.operation.id)
    eventually(run.check)


def test_only_an_approval_ends_a_wait_for_approval(engine):
    kind = engine.kind(lambda run: Done() if run.approver_of("q") else sure())
    operation = engine.run(kind)
    waking.wake(operation.topic)
    assert engine.after_timers(operation).status == "needs approval"
    steering.pause(ADA, operation.id)
    assert engine.settled(steering.resume(ADA, operation.id)).status == "needs approval"
    operation = engine.settled(steering.approve(ADA, operation.id))
    assert (operation.state, operation.approved_by) == ("succeeded", "ada")


@pytest.mark.parametrize("keep_lanes", [False, True])
@pytest.mark.parametrize("moment", ["waiting", "woken", "woken while it runs"])
def test_a_pause_in_a_wait_keeps_the_lanes_only_if_the_wait_did(engine, moment, keep_lanes):
    def step(run):
        if moment == "woken while it runs":
            waking.wake(run.operation.topic)
            steering.pause(ADA, run.operation.id)
        return Wait("For pods.", keep_lanes=keep_lanes)

    operation = engine.run(engine.kind(step))
    if moment == "woken":
        waking.wake(operation.topic)
    operation = engine.settled(steering.pause(ADA, operation.id))

    assert (operation.state, operation.holds_lanes, engine.calls) == ("paused", keep_lanes, ["a"])


def test_a_no_to_a_question_does_not_cancel_what_was_approved_since(engine):
    kind = engine.kind(lambda run: Done() if run.approver_of("q") else sure(), scripted(Wait("For pods.")))
    asking = engine.run(kind)
    engine.settled(steering.approve(ADA, asking.id))

    with pytest.raises(Conflict, match="no longer waits"):
        steering.steer(ADA, asking.id, "cancel", asking.wait_id)
    another = engine.run(kind)

    assert fresh(asking).state == "waiting"
    assert steering.steer(ADA, another.id, "cancel", another.wait_id).state == "cancelled"


def test_a_pause_lets_the_running_step_finish_and_holds_the_next(engine):
    operation = engine.run(engine.kind(lambda run: steering.pause(ADA, run.operation.id) and Done(), done))
    assert (operation.state, step_states(operation)) == ("paused", ["succeeded", "pending"])
    assert engine.settled(steering.resume(ADA, operation.id)).state == "succeeded"
    assert engine.calls == ["a", "b"]


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_message_on_its_way_does_not_start_what_was_stopped(engine, action, state):
    operation = steering.ACTIONS[action](ADA, engine.submit(engine.kind()).id)
    assert (engine.settled(operation).state, engine.calls) == (state, [])


def test_a_cancel_stops_the_running_step_and_a_retry_goes_on_from_it(engine):
    operation = engine.run(engine.kind(done, scripted(cancelled_meanwhile, Done()), done))
    assert (operation.reason, step_states(operation)) == ("Cancelled by ada.", ["succeeded", "cancelled", "pending"])
    assert engine.settled(steering.retry(ADA, operation.id)).state == "succeeded"
    assert "".join(engine.calls) == "abbc"


def test_withdrawing_an_operation_frees_its_lane(engine):
    holder = engine.run(engine.kind(scripted(Wait("Holding.", keep_lanes=True))))
    behind = engine.run(engine.kind())
    steering.withdraw("the controller", holder)
    assert (engine.settled(behind).state, fresh(holder).state) == ("succeeded", "cancelled")


def test_a_retry_ends_a_back_off(engine):
    operation = engine.run(engine.kind(scripted(Unavailable("down"), Done())))
    assert engine.settled(steering.retry(ADA, operation.id)).state == "succeeded"


def test_a_retry_goes_back_to_the_step_that_the_failed_one_names(engine):
    operation = engine.run(engine.kind(done, engine.step("b", scripted(Invalid("no"), Done()), retry_from="a")))
    assert engine.settled(steering.retry(ADA, operation.id)).state == "succeeded"
    assert "".join(engine.calls) == "abab"


@pytest.mark.parametrize("action", steering.ACTIONS)
def test_steering_needs_an_operator_and_an_operation_that_allows_it(engine, action):
    operation = engine.run(engine.kind())
    with pytest.raises(Forbidden):
        steering.ACTIONS[action](Actor("vi", Role.VIEWER), operation.id)
    with pytest.raises(Conflict, match="succeeded"):
        steering.ACTIONS[action](ADA, operation.id)
    with pytest.raises(NotFound):
        steering.ACTIONS[action](ADA, 10**30)


@pytest.mark.parametrize(
    ("step", "state", "calls"),
    [
        (leaves_a_mess(Invalid("no")), "failed", ["a", "cleanup"]),
        (leaves_a_mess(cancelled_meanwhile), "cancelled", ["a", "cleanup"]),
        (leaves_a_mess(Done()), "succeeded", ["a"]),
        (scripted(Invalid("no")), "failed", ["a"]),
    ],
)
def test_the_clean_up_runs_only_after_a_step_that_asked_for_it_fell_short(engine, step, state, calls):
    assert (engine.run(engine.kind(step, cleanup=done)).state, engine.calls) == (state, calls)


def test_a_failed_clean_up_is_reported_beside_the_first_failure_and_a_retry_drops_it(engine):
    kind = engine.kind(scripted(leaves_a_mess(Invalid("First.")), Done()), cleanup=scripted(Invalid("Second.")))
    operation = engine.run(kind)
    assert operation.error == "First. The clean-up failed: Second."
    operation = engine.settled(steering.retry(ADA, operation.id))
    assert (operation.error, step_states(operation)) == ("", ["succeeded"])


def test_a_clean_up_that_waits_keeps_its_lane_and_the_first_failure(engine):
    kind = engine.kind(leaves_a_mess(Invalid("First.")), cleanup=scripted(Wait("For Helm."), Done()))
    operation = engine.run(kind, supersede_key="run")
    assert engine.run(engine.kind(), supersede_key="run").state == "queued"
    waking.wake(operation.topic)
    assert (engine.settled(operation).state, fresh(operation).error) == ("failed", "First.")


def test_the_clean_up_after_a_cancel_backs_off_like_any_step(engine):
    kind = engine.kind(leaves_a_mess(Wait("Later.")), cleanup=scripted(Unavailable("down"), Done()))
    operation = engine.settled(steering.cancel(ADA, engine.run(kind).id))
    waking.wake(operation.topic)
    assert engine.settled(operation).state == "waiting"
    assert engine.after_timers(operation).state == "cancelled"


@pytest.mark.parametrize(
    ("clusters", "target", "title"),
    [
        (["default"], "release:default/shop/web", "Test"),
        (["staging"], "release:staging/shop/web", "Test in the cluster staging"),
        (["default", "staging"], "release:default/shop/web", "Test in the cluster default"),
        (["default", "staging"], "installation:shop/db", "Test in the cluster default"),
        (["default", "staging"], "module:gateway", "Test"),
    ],
)
def test_a_title_names_the_cluster_unless_there_is_only_the_default_one(engine, clusters, target, title):
    Cluster.objects.bulk_create(Cluster(name=name) for name in clusters)
    assert service.submit(engine.kind(), target=Target.parse(target), title="Test", lanes={}).title == title


@pytest.mark.parametrize("outcome", [Wait("For pods."), Invalid("No.")])
def test_a_cancel_that_comes_just_before_the_lanes_are_lent_out_still_gets_its_clean_up(engine, outcome):
    def step(run):
        steering.cancel(ADA, run.operation.id)
        return leaves_a_mess(outcome)(run)

    operation = engine.submit(engine.kind(step, cleanup=done, converges=True))
    behind = engine.run(engine.kind(engine.step("behind")))

    assert (fresh(operation).state, behind.state) == ("cancelled", "succeeded")
    assert engine.calls == ["a", "cleanup", "behind"]
