"""From a seed to rounds. In a round, scenarios with subjects of their own run side by side and meet the same fault."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from importlib import import_module
from random import Random

from django.conf import settings

from project.operations import kinds
from tests.chaos import faults, scenarios
from tests.chaos.moments import Boundary, Delay, Write
from tests.chaos.world import POSTGRESQL, SQLITE

WIDTH = 12
WIDTH_PER_FAMILY = 4
_NEEDED_DATABASE = {"database-stop": POSTGRESQL, "disk-full": SQLITE}


@dataclass(frozen=True)
class Round:
    number: int
    fault: str
    database: str
    cases: tuple  # of a scenario and a moment


def registered_steps():
    """As (kind, step), from the product's registry."""
    import_module(settings.ROOT_URLCONF)
    return [
        (kind.name, step.name)
        for kind in map(kinds.named, kinds.names())
        for step in (*kind.steps, kind.cleanup, *kind.other_cleanups, kind.children)
        if step and not kind.name.startswith("test-")  # those are the engine's tests'
    ]


def steps_without_scenario():
    return [f"{kind}/{step}" for kind, step in registered_steps() if not scenarios.of(kind, step)]


def rounds(seed, only=(), count=None):
    """One lap, or as many as `count` faults take. `only` has names of faults and of kinds of operation."""
    random, numbers, planned = Random(seed), itertools.count(1), []
    wanted_faults = [name for name in faults.ALL if name in only] or [*faults.ALL]
    wanted_kinds = {kind for kind, _ in registered_steps() if kind in only or kind.partition(".")[0] in only}
    while not planned or (count and sum(len(each.cases) for each in planned) < count):
        lap = [*_lap(random, wanted_faults, wanted_kinds or {kind for kind, _ in registered_steps()})]
        random.shuffle(lap)
        for fault, cases in lap:
            database = _NEEDED_DATABASE.get(fault) or random.choice([SQLITE, SQLITE, SQLITE, POSTGRESQL])
            planned.append(Round(next(numbers), fault, database, tuple(cases)))
    return [*_first(planned, count)] if count else planned


def _lap(random, wanted_faults, wanted_kinds):
    """A kill at every boundary, and each fault at other moments."""
    if kills := [name for name in ("worker", "everything", "worker", "controller") if name in wanted_faults]:
        boundaries = [
            (scenarios.of(kind, step), Boundary(kind, step, edge))
            for kind, step in registered_steps()
            for edge in ("before", "after")
            if kind in wanted_kinds
        ]
        yield from zip(itertools.cycle(kills), _packed(random, boundaries))
    plain = [each for each in scenarios.ALL if each.kind in wanted_kinds and not each.interlude_at]
    for fault in wanted_faults:
        yield fault, _packed(random, [(each, _some_moment(random, each)) for each in plain])[0]
        if fault in faults.KILLS:
            delay = Delay(random.uniform(0, 6))
            yield fault, _packed(random, [(each, delay) for each in plain])[0]


def _some_moment(random, scenario):
    if scenario.writes:
        return Write(random.randint(1, scenario.writes))
    return Boundary(scenario.kind, random.choice(scenario.steps.split()), random.choice(["before", "after"]))


def _packed(random, cases):
    random.shuffle(cases)
    packs = []
    for case in sorted(cases, key=lambda case: not case[0].family.is_single):  # these set the number of rounds
        if not (fitting := [pack for pack in packs if _has_room(pack, case[0].family)]):
            packs.append(pack := [])
            fitting = [pack]
        min(fitting, key=len).append(case)
    return packs


def _has_room(pack, family):
    taken = Counter(scenario.family for scenario, _ in pack)[family]
    return len(pack) < WIDTH and taken < (1 if family.is_single else WIDTH_PER_FAMILY)


def _first(planned, count):
    for each in planned:
        if count > 0:
            yield replace(each, cases=each.cases[:count])
        count -= len(each.cases)
