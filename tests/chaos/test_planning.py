from dataclasses import replace

from project.operations import kinds
from tests.chaos import faults, planning, scenarios
from tests.chaos.moments import Boundary


def test_every_step_of_every_kind_has_a_scenario_and_no_scenario_is_stale():
    covered = {(each.kind, step) for each in scenarios.ALL for step in each.steps.split()}

    assert covered == set(planning.registered_steps())


def test_a_new_step_is_noticed(monkeypatch):
    planning.registered_steps()
    kind = kinds.named("release.test")
    monkeypatch.setitem(kinds._kinds, kind.name, replace(kind, steps=(*kind.steps, replace(kind.steps[0], name="new"))))

    assert planning.steps_without_scenario() == ["release.test/new"]


def test_a_lap_kills_at_every_boundary_and_has_every_fault():
    lap = planning.rounds(seed=5)
    killed_at = {moment for each in lap if each.fault in faults.KILLS for _, moment in each.cases}

    assert killed_at >= {Boundary(*step, edge) for step in planning.registered_steps() for edge in ("before", "after")}
    assert {each.fault for each in lap} == set(faults.ALL)


def test_a_seed_gives_one_plan_of_the_size_and_the_kinds_asked_for():
    arguments = (["dogu", "api-500"], 30)
    plan = planning.rounds(5, *arguments)

    assert plan == planning.rounds(5, *arguments) != planning.rounds(6, *arguments)
    assert [(each.fault, scenario.kind[:5]) for each in plan for scenario, _ in each.cases] == [
        ("api-500", "dogu.")
    ] * 30
