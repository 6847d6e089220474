import threading

import pytest
from django.db import OperationalError

from project.common.errors import Invalid, StalePlan, Unavailable
from project.operations import backoff, kinds, logs, upkeep, waking
from project.operations.kinds import Done, Repeat, Skipped, Wait
from project.operations.models import Operation
from project.operations.stored import Request
from project.storage.transactions import gather, writing
from tests.support.engine import done, fresh, scripted, step_states


def test_steps_run_in_order_and_pass_notes_on(engine):
    def first(run):
        run.memo.sum = run.request.number + 1
        return Done()

    operation = engine.run(engine.kind(first, lambda run: Done(str(run.memo.sum))), request=Request(number=1))
    assert (operation.state, engine.calls, operation.steps.last().note) == ("succeeded", ["a", "b"], "2")
    assert (operation.lease, operation.holds_lanes) == (None, False)


def test_a_step_runs_only_in_its_own_pool(engine):
    operation = engine.submit(engine.kind(done, engine.step("b", pool=kinds.HELM_POOL)))
    engine.deliver(operation)
    engine.deliver(operation)
    assert engine.calls == ["a"]
    assert engine.deliver(operation, kinds.HELM_POOL).state == "succeeded"


def test_a_brief_step_stays_with_the_worker_of_the_step_before(engine):
    operation = engine.submit(engine.kind(done, engine.step("b", pool=kinds.HELM_POOL, is_brief=True)))
    assert (engine.deliver(operation).state, engine.calls) == ("succeeded", ["a", "b"])


def test_a_step_can_skip_itself_and_later_ones(engine):
    operation = engine.run(engine.kind(scripted(Done(skip=("b",))), done, scripted(Skipped("No need."))))
    assert (step_states(operation), engine.calls) == (["succeeded", "skipped", "skipped"], ["a", "c"])


def test_a_step_can_go_back_to_an_earlier_one(engine):
    operation = engine.run(engine.kind(done, done, scripted(Repeat("b", "Changed."), Done())))
    assert (operation.state, "".join(engine.calls)) == ("succeeded", "abcbc")


def test_a_lasting_failure_ends_the_operation_at_once(engine):
    operation = engine.run(engine.kind(scripted(Invalid("Bad values.")), done))
    assert (operation.state, operation.error) == ("failed", "Bad values.")
    assert step_states(operation) == ["failed", "pending"]


@pytest.mark.parametrize("error", [Unavailable("down"), OSError("down"), OperationalError("down")])
def test_a_transient_failure_is_tried_again_after_a_back_off(engine, error):
    operation = engine.run(engine.kind(scripted(error, Done())))
    assert operation.status == "retrying" and "down" in operation.error
    waking.wake(operation.topic)
    assert engine.settled(operation).status == "retrying"
    operation = engine.after_timers(operation)
    assert (operation.state, operation.error, operation.steps.get().attempts) == ("succeeded", "", 2)


def test_an_error_goes_once_its_step_has_succeeded(engine):
    errors = []
    kind = engine.kind(
        scripted(Unavailable("down"), Done()), lambda run: errors.append(fresh(run.operation).error) or Done()
    )
    engine.after_timers(engine.run(kind))
    assert errors == [""]


def test_the_first_cause_outlasts_later_ones(engine):
    operation = engine.run(engine.kind(scripted(*map(Unavailable, ("first", "second", "third"))), attempts=3))
    engine.after_timers(operation)
    assert engine.after_timers(operation).error == "third\nThe first attempt failed differently: first"


def test_attempts_are_bounded(engine):
    operation = engine.run(engine.kind(scripted(Unavailable("down")), attempts=3))
    assert [engine.after_timers(operation).state for _ in range(3)] == ["waiting", "failed", "failed"]
    assert len(engine.calls) == 3


def test_a_converging_operation_retries_any_failure_from_the_step_it_names(engine):
    failing = engine.step("b", scripted(Invalid("1"), Invalid("2"), Done()), retry_from="a")
    operation = engine.run(engine.kind(done, failing, converges=True, attempts=1))
    assert [engine.after_timers(operation).state for _ in range(2)] == ["waiting", "succeeded"]
    assert "".join(engine.calls) == "ababab"


@pytest.mark.parametrize(("failures", "longest"), [(1, 2), (2, 4), (5, 32), (10_000, 32)])
def test_the_back_off_doubles_up_to_a_limit(failures, longest):
    assert 0.85 * longest <= backoff.delay(failures) <= longest


def test_a_step_is_stopped_at_its_deadline(engine):
    operation = engine.run(engine.kind(engine.step("a", lambda run: threading.Event().wait(), timeout=1)))
    assert (operation.state, operation.error) == ("failed", "The step was stopped at its deadline of 1 s.")


def test_a_bug_in_a_step_fails_it_and_names_the_place(engine):
    operation = engine.run(engine.kind(lambda run: 1 / 0))
    assert "ZeroDivisionError at test_steps.py:" in operation.error


def test_a_bug_in_a_kinds_callback_does_not_hold_up_its_lane(engine, caplog):
    first = engine.submit(engine.kind(on_settled=lambda operation: 1 / 0))
    assert engine.run(engine.kind()).state == "succeeded"
    assert fresh(first).state == "succeeded" and "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("forgotten", ["kind", "step"])
def test_an_operation_from_another_version_fails_alone(engine, forgotten):
    old = engine.run(engine.kind(scripted(Wait("Later.", 60))))
    if forgotten == "kind":
        Operation.objects.update(kind="gone")
    else:
        old.steps.update(name="gone")
    other = engine.run(engine.kind(scripted(Wait("Later.", 60), Done())))
    assert engine.after_timers(other).state == "succeeded"
    assert fresh(old).state == "failed" and "another version of Quarterdeck" in fresh(old).error


@pytest.mark.parametrize("outcome", [Invalid("Bad hunter2-secret"), Done("hunter2-secret"), Wait("hunter2-secret")])
def test_secrets_are_masked_in_all_that_a_step_says(engine, outcome):
    def step(run):
        run.masker.learn_values({"password": "hunter2-secret"})
        run.log("Using hunter2-secret")
        return scripted(outcome)(run)

    operation = engine.run(engine.kind(step))
    said = [operation.error, operation.reason, operation.steps.get().note, operation.steps.get().log]
    assert "Using" in said[-1] and "hunter2" not in str(said)


def test_an_operation_whose_plan_is_stale_offers_no_retry(engine):
    operation = engine.run(engine.kind(scripted(StalePlan("The plan is stale."))))

    assert (operation.state, operation.can_retry) == ("failed", False)


def test_a_long_log_keeps_its_end(engine):
    step = engine.submit(engine.kind()).steps.get()
    for number in range(logs.KEPT_CHUNKS + 5):
        logs.append(step, str(number))
    logs.append(step, "x" * 2 * logs.MAX_CHUNK_CHARACTERS + "the cause")
    assert step.chunks.count() == logs.KEPT_CHUNKS
    assert step.log.startswith("6\n") and "characters left out" in step.log and step.log.endswith("the cause")


def test_a_waiting_step_runs_again_when_woken_and_uses_no_attempt(engine):
    operation = engine.run(engine.kind(scripted(Wait("For pods."), Done())))
    assert (operation.state, operation.reason, operation.lease) == ("waiting", "For pods.", None)
    waking.wake("another")
    assert engine.after_timers(operation).state == "waiting"
    waking.wake("lane")
    assert (engine.settled(operation).state, operation.steps.get().attempts) == ("succeeded", 1)


def test_a_wake_up_just_before_a_wait_is_not_lost(engine):
    def looks_too_early(run):
        waking.wake(run.operation.topic)
        return Wait("For pods.")

    assert engine.run(engine.kind(scripted(looks_too_early, Done()))).state == "succeeded"


@pytest.mark.parametrize("give_up_after", [None, 3600])
def test_a_timer_wakes_a_step_when_it_is_due(engine, give_up_after):
    due = engine.run(engine.kind(scripted(Wait("Soon.", 0, give_up_after=give_up_after), Done())))
    later = engine.run(engine.kind(scripted(Wait("Later.", 3600, give_up_after=give_up_after), Done())))
    assert upkeep.tick() <= upkeep.LONGEST_SLEEP_SECONDS
    assert (engine.settled(due).state, fresh(later).state) == ("succeeded", "waiting")


def test_a_wait_gives_up_with_its_reason(engine):
    operation = engine.run(engine.kind(scripted(Wait("No pod is ready.", give_up_after=0.001))))
    assert engine.after_timers(operation).error == "Gave up after 0.001 s. No pod is ready."


def test_a_step_hears_the_topics_that_it_waits_on_also_if_they_come_just_before(engine):
    def looks_too_early(run):
        waking.wake("news")
        return Wait("For news.", on=("news",))

    assert engine.run(engine.kind(scripted(looks_too_early, Done()))).state == "succeeded"
    operation = engine.run(engine.kind(scripted(*[Wait("For news.", on=("news",))] * 2, Done()), scripted(Wait("."))))
    waking.wake("gossip", "thing/")
    assert step_states(engine.settled(operation)) == ["waiting", "pending"]
    engine.calls.clear()
    for _ in range(2):
        waking.wake("news")
        engine.settled(operation)
    assert (engine.calls, operation.steps.first().attempts) == (["a", "b"], 1)


@pytest.mark.parametrize("is_first", [True, False], ids=["in the claim", "after another step"])
@pytest.mark.parametrize(
    ("opened", "state", "ran"),
    [(None, "succeeded", 1), (Skipped("No."), "succeeded", 0), (Invalid("No."), "failed", 0)],
)
def test_an_opening_can_take_the_place_of_its_step(engine, is_first, opened, state, ran):
    steps = [engine.step("first")] * (not is_first) + [engine.step("main", opening=scripted(opened))]
    assert (engine.run(engine.kind(*steps)).state, engine.calls.count("main")) == (state, ran)


@pytest.mark.parametrize(
    ("outcome", "title", "state", "kept"),
    [
        (Done(), "Closed", "succeeded", "Closed"),
        (Invalid("No."), "Closed", "failed", "Closed"),
        (Done(), None, "failed", "Test"),
    ],
)
def test_a_closing_is_written_with_the_steps_end_or_fails_it(engine, outcome, title, state, kept):
    def step(run):
        run.closings.append(lambda now: Operation.objects.update(title=title))
        return scripted(outcome)(run)

    operation = engine.run(engine.kind(step))
    assert (operation.state, operation.title) == (state, kept)


def test_a_closing_that_fails_as_the_transaction_ends_fails_its_own_step(engine):
    def step(run):
        run.closings.append(lambda now: gather(scripted(Invalid("No.")), "item"))
        return Done()

    assert step_states(engine.run(engine.kind(step, done))) == ["failed", "pending"]


def test_a_callback_that_fails_in_the_database_is_undone_alone(engine):
    def on_settled(operation):
        Operation.objects.update(title="Half")
        with writing():
            Operation.objects.update(title=None)

    operation = engine.run(engine.kind(on_settled=on_settled))
    assert (operation.state, operation.title) == ("succeeded", "Test")
