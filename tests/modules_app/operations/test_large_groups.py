"""A converge over many modules with one number, inside the test process. They have no chart, so no cluster is asked."""

from dataclasses import replace

import pytest

from modules_app.models import Global, Module, Phase
from modules_app.operations import converge, not_applied, steps
from modules_app.operations.requests import ConvergeMemo
from project.common.targets import Target
from project.operations import service, upkeep, worker
from project.operations.membership import Membership
from project.operations.models import Operation
from tests.support.engine import Engine, fresh

COUNT = steps.MOST_NAMED + 2


@pytest.mark.django_db(transaction=True)
def test_they_are_started_in_batches_and_the_converge_sleeps_until_few_are_left(tmp_path, settings, monkeypatch):
    settings.MODULES_NAMESPACE = "modules"
    monkeypatch.setattr(converge, "REQUESTS_PER_TRANSACTION", COUNT - 1)
    monkeypatch.setattr(worker, "membership", Membership())
    monkeypatch.setattr(not_applied, "left_without_a_chart", lambda module: "")  # it would ask a cluster
    Global.objects.create(id=1, is_settled=True)
    for number in range(COUNT):
        Module.objects.create(name=f"m{number}", order=10, path=str(tmp_path), enabled=True, config_is_known=True)
    engine, runs = Engine(), Operation.objects.filter(kind=steps.RUN).order_by("id")
    only_running = replace(converge.KIND, steps=(converge.KIND.step("run"),))
    operation = service.submit(
        only_running, target=Target("modules"), title="Converge", lanes={steps.CONVERGE_LANE: True}
    )
    Operation.objects.update(memo=ConvergeMemo(reloading=True).stored())

    assert (engine.deliver(operation).reason, runs.count()) == ("Starting the modules with number 10.", COUNT - 1)
    upkeep.tick()
    assert (engine.deliver(operation).reason, runs.count()) == ("Waiting for the modules with number 10.", COUNT)

    assert engine.deliver(runs[0]).state == "succeeded"
    assert fresh(operation).state == "waiting"
    engine.deliver(runs[1])
    assert engine.deliver(operation).reason == "Waiting for m2, m3, m4, m5, m6."
    assert engine.settled(operation).state == "succeeded"
    assert set(Module.objects.values_list("phase", flat=True)) == {Phase.READY}
