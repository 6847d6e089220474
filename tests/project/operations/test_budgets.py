"""How many statements the engine spends."""

import re
from contextlib import contextmanager

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from project.controls import freezes
from project.live.models import Change
from project.operations import queries, worker
from project.operations.kinds import HOOKS_POOL, Done, Skipped, Wait
from project.operations.lanes import EXCLUSIVE, SHARED
from project.operations.models import Operation
from project.storage.transactions import writing
from tests.project.controls.support import ROOT, submit
from tests.support.engine import done, fresh, scripted, step_states


class Spent:
    statements = transactions = rows = 0


@contextmanager
def spending():
    """`rows` counts those that were read or written. PostgreSQL's lock and bells are left out, and counted apart."""
    spent, is_sqlite = Spent(), connection.vendor == "sqlite"

    def count_row(cursor, row):
        spent.rows += 1
        return row

    def count_rows(execute, sql, parameters, many, context):
        if is_sqlite:  # whose `rowcount` leaves out what is read
            context["cursor"].cursor.row_factory = count_row
        result = execute(sql, parameters, many, context)
        spent.rows += max(context["cursor"].rowcount, 0)
        return result

    with CaptureQueriesContext(connection) as captured, connection.execute_wrapper(count_rows):
        yield spent
    everything = [each["sql"] for each in captured]
    spent.sql = [sql for sql in everything if not re.search("^BEGIN|^COMMIT|pg_advisory|pg_notify", sql)]
    spent.statements, spent.transactions = len(spent.sql), everything.count("COMMIT")
    assert max(sum(name in sql for sql in everything) for name in ("pg_advisory", "pg_notify")) <= spent.transactions


def whole(engine, kind):
    worker.membership.pool = HOOKS_POOL
    with spending() as spent:
        worker.execute((operation := engine.submit(kind)).id)
    assert fresh(operation).state == "succeeded"
    return spent


def test_a_routine_operation_of_one_step_takes_twelve_statements(engine):
    spent = whole(engine, engine.kind(lambda run: run.check() or Done(), is_routine=True, converges=True))
    assert (spent.statements, spent.transactions) == (12, 3), spent.sql


def test_a_step_can_open_in_the_claim_and_close_in_the_conclusion(engine):
    def opening(run):
        Change.objects.create(topics=["opened"])
        run.closings.append(lambda now: Change.objects.create(topics=["closed"]))

    spent = whole(engine, engine.kind(engine.step("a", opening=opening), is_routine=True, converges=True))
    assert (spent.statements, spent.transactions) == (12 + 2, 3), spent.sql


def test_an_empty_step_costs_one_read(engine):
    one, six = (whole(engine, engine.kind(*[scripted(Skipped("No need."))] * count)) for count in (1, 6))
    assert (six.statements - one.statements, six.transactions) == (5, 3), six.sql


def test_earlier_steps_are_stored_before_an_effect(engine):
    def acts(run):
        run.check()
        return Done(" ".join(step_states(run.operation)))

    assert engine.run(engine.kind(done, done, acts)).steps.last().note == "succeeded succeeded running"


def test_a_transaction_updates_its_operation_once_and_writes_one_change(engine):
    def step(run):
        run.check()
        with spending() as spent, run.writing():
            run.require_cleanup()
            run.note_namespaces(["shop"])
            for lane in "xyz":
                engine.submit(engine.kind(), {lane: True})
        return Done(" ".join(re.match(r"(\w+)", sql)[1] for sql in spent.sql if re.search("^UPDATE|live_change", sql)))

    operation = engine.run(engine.kind(step))
    assert (operation.steps.get().note, operation.other_namespaces) == ("UPDATE INSERT", ["shop"])


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_finish_costs_the_same_however_many_wait(engine, is_frozen):
    kind, lanes, costs = engine.kind(), {"lane": EXCLUSIVE, "all": SHARED}, []
    if is_frozen:
        freezes.start(ROOT, "Audit", "default/bank")
    for count in (10, 1000):
        Operation.objects.all().delete()
        with writing():
            first, second = submit(kind, lanes=lanes), submit(kind, lanes=lanes)
            for _ in range(count):
                submit(kind, namespace="bank", lanes=lanes)
        worker.membership.pool = HOOKS_POOL
        with spending() as spent:
            worker.execute(first.id)
        assert (fresh(first).state, fresh(second).holds_lanes) == ("succeeded", True)
        costs.append((spent.statements, spent.rows))
    assert costs[0] == costs[1]


def test_a_list_says_what_each_waits_behind_without_a_query_for_each(engine):
    holders = [engine.run(engine.kind(scripted(Wait("Holding.", keep_lanes=True))), lanes={x: True}) for x in "xyz"]
    for lane in "xyz":
        engine.submit(engine.kind(), {lane: True})
    listed = list(queries.search(state="queued"))
    with spending() as spent:
        reasons = [operation.waits_because for operation in reversed(listed)]
    assert reasons == [f"Behind operation {each.id}, which needs the same lane." for each in holders]
    assert spent.statements == 1
