import uuid

import pytest
from django.utils import timezone

from project.common.errors import StalePlan
from project.operations import plans, service, upkeep
from project.operations.kinds import Wait
from project.operations.models import Operation, Plan
from tests.operations.support import scripted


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
    plan_id = plans.keep(kind, "thing", {"size": 1}, {"the release": "1"}, {})["id"]
    assert plans.find(plan_id, kind, "thing").request == {"size": 1, plans.SHOWN_LOSSES: []}
    for wrong in [(uuid.uuid4(), kind, "thing"), (plan_id, engine.kind(), "thing"), (plan_id, kind, "other")]:
        with pytest.raises(StalePlan):
            plans.find(*wrong)
    Plan.objects.update(created_at=timezone.now() - plans.LIFETIME)
    with pytest.raises(StalePlan, match="expired"):
        plans.find(plan_id, kind, "thing")
    upkeep.tidy()
    assert not Plan.objects.exists()


def test_a_stale_plan_names_what_changed():
    plans.require_fresh({"the chart": "1"}, {"the chart": "1"})
    with pytest.raises(StalePlan, match="stale: the release changed"):
        plans.require_fresh({"the chart": "1", "the release": "1"}, {"the chart": "1", "the release": "2"})


def test_a_search_needs_every_word(engine):
    wanted = engine.submit(engine.kind(), cause="The ConfigMap changed")
    engine.submit(engine.kind(), cause="The folder changed")
    assert list(service.search(q="changed configmap", target="thing")) == [wanted]
