import uuid

import pytest
from django.utils import timezone

from project.common.errors import StalePlan
from project.common.targets import Target
from project.operations import previews, queries, upkeep
from project.operations.kinds import Wait
from project.operations.models import Operation, Preview
from project.operations.planning import Plan
from project.operations.stored import Request
from tests.support.engine import scripted


def test_tidying_keeps_the_newest_operations_of_each_kind_and_all_unfinished_ones(engine, settings, monkeypatch):
    settings.KEEP_OPERATIONS = 2
    monkeypatch.setattr(upkeep, "DELETE_BATCH", 2)
    waiting = engine.run(engine.kind(scripted(Wait("Later."))))
    rare, frequent = engine.run(engine.kind()), engine.kind()
    finished = [engine.run(frequent) for _ in range(5)]
    child = engine.run(frequent, parent=finished[0])
    upkeep.tidy()
    assert list(Operation.objects.all()) == [child, finished[-1], rare, waiting]


def test_a_plan_is_found_only_for_its_own_change_and_until_it_expires(engine):
    kind = engine.kind()
    thing, other = Target("thing"), Target("other")
    plan_id = previews.keep(kind, thing, Request(size=1), Plan(inputs={"the release": "1"})).id
    assert previews.find(plan_id, thing, kind) == previews.Kept(Request(size=1, shown_losses=[]), {"the release": "1"})
    for wrong in [(uuid.uuid4(), thing, kind), (plan_id, thing, engine.kind()), (plan_id, other, kind)]:
        with pytest.raises(StalePlan):
            previews.find(*wrong)
    Preview.objects.update(created_at=timezone.now() - previews.LIFETIME)
    with pytest.raises(StalePlan, match="expired"):
        previews.find(plan_id, thing, kind)
    upkeep.tidy()
    assert not Preview.objects.exists()


def test_a_stale_plan_names_what_changed():
    previews.require_fresh({"the chart": "1"}, {"the chart": "1"})
    with pytest.raises(StalePlan, match="stale: the release changed"):
        previews.require_fresh({"the chart": "1", "the release": "1"}, {"the chart": "1", "the release": "2"})


def test_a_search_needs_every_word(engine):
    wanted = engine.submit(engine.kind(), cause="The ConfigMap changed")
    engine.submit(engine.kind(), cause="The folder changed")
    assert list(queries.search(q="changed configmap", target="thing")) == [wanted]
