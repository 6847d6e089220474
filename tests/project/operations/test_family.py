"""Parents that own their children."""

import pytest

from project.accounts import confinement
from project.accounts.roles import Actor, Role
from project.clusters.models import Cluster
from project.common.errors import Forbidden, Invalid
from project.common.targets import Target
from project.controls import approvals, freezes, reach
from project.operations import family, service, steering, upkeep, waking
from project.operations.answers import StaleAnswer
from project.operations.kinds import Done, Wait
from project.operations.models import Operation
from project.operations.planning import ObjectChange, Plan
from project.operations.stored import Request
from tests.project.controls.support import BOB, ROOT, submit
from tests.support.engine import ADA, done, fresh, scripted, step_states, sure

HOLD = Wait("Holding.", keep_lanes=True)


def start(run, kind, place, name="db"):
    cluster, _, namespace = place.rpartition("/")
    target = Target.release(cluster or "default", namespace, name)
    with run.writing():
        return service.submit(
            kind, target=target, title="Part", plan=Plan(), parent=run.operation, child_key=target.key
        )


def rollout(engine, *later, waits=True, cleanup=None, **parts):
    """A parent in `shop` that starts an operation of each kind in the namespace of that name."""

    def step(run):
        run.require_cleanup()
        children = [start(run, kind, place) for place, kind in parts.items()]
        return (waits and family.wait_for(run, children)) or Done()

    return engine.kind(step, *later, children=family.JOIN, cleanup=cleanup)


def children(parent):
    return list(parent.owned.order_by("id"))


def states(parent):
    return [each.status for each in (fresh(parent), *children(parent))]


def test_a_step_starts_each_child_once_and_waits_for_all(engine):
    kind = rollout(engine, engine.step("then"), blog=engine.kind(), bank=engine.kind(scripted(HOLD, Done())))
    parent = engine.settled(submit(kind, ADA))
    _, slow = children(parent)
    assert (parent.reason, slow.requested_by, "then" in engine.calls) == (
        f"Waiting for operation {slow.id}.",
        "ada",
        False,
    )

    waking.wake(slow.topic)
    assert (states(engine.settled(parent)), engine.calls[-1]) == (["succeeded"] * 3, "then")


@pytest.mark.parametrize(("ending", "state"), [(Done(), "succeeded"), (Invalid("Broken."), "failed")])
def test_a_parent_that_did_not_wait_still_ends_only_as_its_children_did(engine, ending, state):
    parent = engine.settled(submit(rollout(engine, waits=False, bank=engine.kind(scripted(HOLD, ending)))))
    assert states(parent) == ["waiting", "waiting"]

    waking.wake(children(parent)[0].topic)
    assert states(engine.settled(parent)) == [state, state]
    assert ("Broken." in fresh(parent).error) == (state == "failed")


def test_a_failure_starts_nothing_new_and_the_clean_up_waits_for_what_is_under_way(engine):
    freezes.start(ROOT, "Audit", "default/late")
    parts = {"bank": engine.kind(scripted(HOLD, Done())), "blog": engine.kind(scripted(Invalid("Broken.")))}
    parent = engine.settled(submit(rollout(engine, cleanup=done, **parts, late=engine.kind())))
    assert (states(parent), "cleanup" in engine.calls) == (["waiting", "waiting", "failed", "cancelled"], False)

    waking.wake(children(parent)[0].topic)
    assert states(engine.settled(parent)) == ["failed", "succeeded", "failed", "cancelled"]
    assert engine.calls.count("cleanup") == 1 and "Broken." in fresh(parent).error


def test_a_cancel_reaches_grandchildren_and_ends_after_their_clean_up(engine):
    messy = engine.kind(lambda run: run.require_cleanup() or HOLD, cleanup=scripted(HOLD, Done()))
    parent = engine.settled(submit(rollout(engine, bank=rollout(engine, blog=messy)), ADA))
    follower = engine.run(engine.kind(scripted(Wait("Later."))), parent=parent)
    (grandchild,) = children(children(parent)[0])

    assert states(engine.settled(steering.cancel(ADA, parent.id))) == ["cancelling", "cancelling"]
    waking.wake(grandchild.topic)
    assert states(engine.settled(parent)) == ["cancelled", "cancelled"]
    assert (fresh(grandchild).reason, fresh(follower).state) == ("Cancelled by ada.", "waiting")


@pytest.mark.parametrize(("action", "expected"), [("cancel", ["cancelled"]), ("pause", ["paused", "paused"])])
def test_a_child_does_not_slip_past_what_was_asked_while_its_parents_step_ran(engine, action, expected):
    def step(run):
        steering.ACTIONS[action](ADA, run.operation.id)
        return family.wait_for(run, [start(run, engine.kind(engine.step("part")), "bank")])

    parent = engine.settled(submit(engine.kind(step, children=family.JOIN)))
    assert (states(parent), engine.calls) == (expected, ["a"])


def test_pause_and_resume_reach_children_but_leave_anothers_pause(engine):
    parts = {name: engine.kind(scripted(Wait("Later."), Done())) for name in ("bank", "blog")}
    parent = engine.settled(submit(rollout(engine, **parts), ADA))
    steering.pause(BOB, (bobs := children(parent)[1]).id)

    assert states(engine.settled(steering.pause(ADA, parent.id))) == ["paused"] * 3
    assert states(engine.settled(steering.resume(ADA, parent.id))) == ["waiting", "succeeded", "paused"]
    assert fresh(parent).reason == f"Waiting for operation {bobs.id} (paused)."


def test_a_retry_takes_up_the_children_that_fell_short_and_drops_those_of_the_clean_up(engine):
    def undo(run):
        start(run, engine.kind(engine.step("undo")), "bank")
        return Done()

    parts = {"blog": engine.kind(engine.step("once")), "bank": engine.kind(scripted(Invalid("Broken."), Done()))}
    parent = engine.settled(submit(rollout(engine, cleanup=undo, **parts), ADA))
    assert states(parent) == ["failed", "succeeded", "failed", "succeeded"]

    assert states(engine.settled(steering.retry(ADA, parent.id))) == ["succeeded"] * 3
    assert (engine.calls.count("once"), engine.calls.count("undo"), step_states(parent)) == (1, 1, ["succeeded"])


def test_a_parent_may_deal_with_a_failed_child(engine):
    def step(run):
        child = start(run, engine.kind(scripted(Invalid("Broken."))), "bank")
        try:
            return family.wait_for(run, [child])
        except family.ChildFailed:
            family.disown(run, [child])
            return Done()

    assert engine.settled(submit(engine.kind(step, children=family.JOIN))).state == "succeeded"


def test_a_newer_request_starts_only_once_the_older_ones_children_have_ended(engine):
    older = engine.settled(submit(rollout(engine, bank=engine.kind(scripted(HOLD, Done()))), supersede_key="x"))
    newer = engine.settled(submit(engine.kind(), supersede_key="x"))
    assert (newer.state, fresh(older).is_finished) == ("queued", False)

    waking.wake(children(older)[0].topic)
    assert (engine.settled(newer).state, states(older)) == ("succeeded", ["superseded", "succeeded"])


def test_a_childs_question_is_answered_at_its_parent(engine):
    parent = engine.settled(
        submit(rollout(engine, bank=engine.kind(lambda run: Done() if run.approver_of("q") else sure())))
    )
    assert states(parent) == ["needs approval"] * 2 and parent.reason.endswith("asks: Sure?")

    assert states(engine.settled(steering.approve(BOB, parent.id, parent.wait_id))) == ["succeeded"] * 2
    assert children(parent)[0].approved_by == "bob"


def test_a_late_answer_does_not_count_for_the_same_question_of_the_next_child(engine):
    asking = engine.kind(lambda run: Done() if run.approver_of("q") else sure())
    parent = engine.settled(submit(rollout(engine, blog=asking, bank=asking)))
    engine.settled(steering.approve(BOB, parent.id, parent.wait_id))
    with pytest.raises(StaleAnswer):
        steering.approve(ADA, parent.id, parent.wait_id)
    assert states(parent) == ["needs approval", "succeeded", "needs approval"]


def test_children_have_their_requesters_limits(engine):
    limited, seen = Actor("lim", Role.OPERATOR, ("default/shop", "default/blog")), []
    part = engine.kind(lambda run: seen.append(confinement.current()) or Done())
    within, beyond = (
        engine.settled(submit(rollout(engine, **{name: part}), limited, request=Request(scopes=limited.scopes)))
        for name in ("blog", "bank")
    )
    assert (within.state, [(each.actor, each.place) for each in seen]) == (
        "succeeded",
        [(limited, ("default", "blog"))],
    )
    assert (states(beyond), "lim is limited to" in beyond.error) == (["failed"], True)


@pytest.mark.parametrize(
    ("rule", "named", "approvals_needed"),
    [
        ("default/bank", ["bank"], 1),
        ("default/bank", [], 1),
        ("default/*", ["bank"], 1),
        ("default/*", [], 2),
        ("default/*", ["*"], 2),
        ("default/shop", [], 1),
    ],
)
def test_a_child_takes_the_second_person_that_its_parent_did_not_get(engine, rule, named, approvals_needed):
    approvals.add_rule(ROOT, rule)
    parent = engine.settled(submit(rollout(engine, bank=engine.kind(engine.step("part"))), ADA, namespaces=named))
    for _ in range(approvals_needed):
        assert (fresh(parent).status, "part" in engine.calls) == ("needs approval", False)
        with pytest.raises(Forbidden):
            steering.approve(ADA, parent.id)
        engine.settled(steering.approve(BOB, parent.id))
    assert states(parent) == ["succeeded"] * 2


def test_an_approval_covers_another_cluster_only_where_the_parent_named_it(engine):
    Cluster.objects.create(name="prod")
    approvals.add_rule(ROOT, "prod/*")
    kind = rollout(engine, **{"prod/bank": engine.kind(), "prod/shop": engine.kind()})
    parent = engine.settled(steering.approve(BOB, submit(kind, ADA, namespaces=["prod/bank"]).id))
    assert states(parent) == ["needs approval", "succeeded", "needs approval"]


def test_a_child_stops_where_its_plan_goes_beyond_its_parents_approval(engine):
    approvals.add_rule(ROOT, "default/*")
    plan = Plan(changes=[ObjectChange("v1", "ConfigMap", "bank", "rates", "update")])
    kind = rollout(engine, shop=engine.kind(lambda run: reach.clear(run, plan) or Done()))
    parent = engine.settled(steering.approve(BOB, submit(kind, ADA).id))
    assert states(parent) == ["failed"] * 2 and "takes a second person there" in children(parent)[0].error


def test_after_a_retry_children_wait_for_the_parents_new_approval(engine):
    approvals.add_rule(ROOT, "default/shop")
    kind = rollout(engine, shop=engine.kind(scripted(Invalid("Broken."), Done())))
    parent = engine.settled(steering.approve(BOB, submit(kind, ADA).id))

    assert states(engine.settled(steering.retry(ADA, parent.id))) == ["needs approval", "failed"]
    assert states(engine.settled(steering.approve(BOB, parent.id))) == ["succeeded"] * 2


def test_an_emergency_takes_children_only_past_the_freezes_that_the_parent_met(engine):
    freezes.declare_emergency(ROOT, freezes.start(ROOT, "Audit", "default/shop").id, "Outage")
    other = freezes.start(ROOT, "Audit", "default/bank")
    parent = engine.settled(submit(rollout(engine, shop=engine.kind(), bank=engine.kind()), ROOT))
    assert states(parent) == ["waiting", "succeeded", "queued"]

    freezes.lift(ROOT, other.id)
    assert engine.settled(parent).state == "succeeded"


def test_tidying_keeps_the_children_of_an_unfinished_parent(engine, settings):
    settings.KEEP_OPERATIONS = 1
    part = engine.kind()
    parent = engine.settled(submit(rollout(engine, scripted(Wait("Soaking.")), blog=part, bank=part)))
    later = [engine.run(part) for _ in range(2)]
    upkeep.tidy()
    assert (states(parent), Operation.objects.filter(id=later[0].id).exists()) == (
        ["waiting", *["succeeded"] * 2],
        False,
    )
