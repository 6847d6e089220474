"""The hand-made statements do what the ORM would, on either database."""

import pytest
from django.db import OperationalError, connection
from django.db.models import F, Model, Sum

from modules_app.models import Series
from project.operations.kinds import Done
from project.operations.models import Step
from project.storage import prepared
from project.storage.sqlite import base as sqlite
from project.storage.transactions import limit_waiting

pytestmark = pytest.mark.django_db(transaction=True)


def series(key, value=0):
    return Series(key, name=f"name {value}", type="gauge", labels={}, value=value)


def test_a_row_that_exists_takes_over_only_the_changing_fields():
    prepared.insert([series("0", 1)])

    prepared.insert((series(str(number), 2) for number in range(1200)), ["key"], ["value"])

    assert Series.objects.values_list("name", "value").get(key="0") == ("name 1", 2)
    assert Series.objects.aggregate(all=Sum("value")) == {"all": 2400}


@pytest.mark.parametrize("changes", [{}, {"labels": {"a": "b"}}])
@pytest.mark.parametrize(("above", "matches"), [(0, True), (1, False)])
def test_an_update_tells_whether_a_row_matched(changes, above, matches):
    prepared.insert([series("a", 1), series("b", 5)])

    assert prepared.update(Series, {"key": "a", "value__gt": above}, changes) == matches

    labels = changes.get("labels", {}) if matches else {}
    assert dict(Series.objects.values_list("key", "labels")) == {"a": labels, "b": {}}


@pytest.mark.parametrize("keys", [set(), {"1"}, {"1", 'it\'s {"ü", %s}', "NULL"}])
def test_one_statement_serves_sets_of_any_size(keys):
    prepared.insert(map(series, {"01", *keys}))
    among = prepared.prepared(lambda some: Series.objects.filter(key__in=prepared.one_of(some)))

    assert {row.key for row in among(keys)} == keys


@pytest.mark.parametrize(
    "shape",
    [
        lambda steps: steps,
        lambda steps: steps.only("name", "operation"),
        lambda steps: steps.prefetch_related("operation"),
        lambda steps: steps.select_related("operation").annotate(next=F("position") + 1),
        lambda steps: steps.values_list("operation__uid", "operation__request", "operation__created_at"),
        lambda steps: steps.values_list("operation__lanes", flat=True),
        lambda steps: steps.values_list("name").distinct().order_by("position"),
    ],
)
def test_a_prepared_query_yields_what_the_orm_does(engine, shape):
    operation = engine.submit(engine.kind(Done, Done))

    def steps_of(id):
        return shape(Step.objects.filter(operation=id))

    def contents(row):
        if not isinstance(row, Model):
            return row
        related = {name: contents(each) for name, each in row._state.fields_cache.items()}
        return {**vars(row), "_state": (row._state.db, row._state.adding, related)}

    expected = [*map(contents, steps_of(operation.id))]
    assert [*map(contents, prepared.prepared(steps_of)(operation.id))] == expected and len(expected) == 2


def test_a_kept_sqlite_connection_carries_nothing_over(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite, "_idle", [])
    options = {"NAME": tmp_path / "kept", "OPTIONS": {"timeout": 30}}
    own = sqlite.DatabaseWrapper({**connection.settings_dict, **options}, "kept")
    monkeypatch.setattr("project.storage.transactions.connection", own)

    def reconnected():
        own.close()
        own.ensure_connection()
        return own.connection

    first = reconnected()
    limit_waiting(1)
    assert reconnected() is first
    assert first.execute("PRAGMA busy_timeout").fetchone() == (30_000,)

    first.execute("BEGIN")
    assert (second := reconnected()) is not first

    with pytest.raises(OperationalError):
        own.cursor().execute("SELECT * FROM absent")
    assert reconnected() is not second
    own.connection.close()
