"""The upgrades and installs that would bring every version in range for a blocked one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cmp_to_key
from itertools import islice

from project.common.errors import Invalid, Problem
from releases_app.guards.premises import App, Need, Versions, needs_from, needs_on, violation

MAX_STEPS = 25
MAX_TRIES = 500
MAX_VERSIONS = 500

_Apps = Mapping[str, App]


def upgrades_for(
    target: App, others: _Apps, available: Callable[[str], Iterable[App]], versions: Versions
) -> list[tuple[str, str]]:
    """Names and versions, in order. Empty if none is needed, or no way was found within the limits.

    `others` should hold the installed version of the target too, since the steps are taken while that still runs.
    Health is left aside: no version is known to cure it.
    """
    steps = next(_Search(available, versions).ways(target, others, {}, MAX_STEPS), [])
    return [(step.name, step.version) for step in steps]


class _Search:
    """Depth first, lowest version first."""

    def __init__(self, available: Callable[[str], Iterable[App]], versions: Versions) -> None:
        self._available, self._versions = available, versions
        self._offers: dict[str, list[App]] = {}
        self._tries_left = MAX_TRIES

    def ways(self, app: App, apps: _Apps, waiting: _Apps, room: int) -> Iterator[list[App]]:
        """Sequences of at most `room` steps after which `app` fits. `waiting` are the steps that wait for it."""
        if not (obstacle := self._obstacle(app, apps)):
            yield []
            return
        waiting = {**waiting, app.name: app}
        for step in self._remedies(app, *obstacle, apps, waiting) if room else ():
            if self._tries_left <= 0:
                return
            self._tries_left -= 1
            for before in self.ways(step, apps, waiting, room - 1):
                taken = [*before, step]
                then = {**apps, **{each.name: each for each in taken}}
                yield from ([*taken, *after] for after in self.ways(app, then, waiting, room - len(taken)))

    def _obstacle(self, app: App, apps: _Apps) -> tuple[App, Need] | None:
        unmet = (pair for pair in needs_from(app, apps) if violation(*pair, apps.get(pair[1].name), self._versions))
        outgrown = (pair for pair in needs_on(app.name, apps) if violation(*pair, app, self._versions))
        return next(unmet, None) or next(outgrown, None)

    def _remedies(self, app: App, holder: App, need: Need, apps: _Apps, waiting: _Apps) -> Iterator[App]:
        name = holder.name if need.name == app.name else need.name
        for offer in self._offered(name):
            is_sufficient = self._suits(holder, offer) and self._suits(app, offer) and self._suits(offer, app)
            # Something that waits may take a smaller step first, which is how two apps leapfrog.
            is_early = name not in waiting or self._is_upgrade(offer, waiting[name])
            if is_sufficient and is_early and (name not in apps or self._is_upgrade(apps[name], offer)):
                yield offer

    def _suits(self, holder: App, found: App) -> bool:
        return not any(
            violation(holder, need, found, self._versions) for need in holder.needs if need.name == found.name
        )

    def _is_upgrade(self, old: App, new: App) -> bool:
        if old.application != new.application or (old.source and new.source and old.source != new.source):
            return False
        return self._is_version(old) and self._is_version(new) and self._versions.compare(new.version, old.version) > 0

    def _is_version(self, app: App) -> bool:
        try:
            return self._versions.compare(app.version, app.version) == 0
        except Invalid:
            return False

    def _offered(self, name: str) -> list[App]:
        if name not in self._offers:
            offers: list[App] = []
            with suppress(Problem):  # advice must not take the checklist away
                offers.extend(filter(self._is_version, islice(self._available(name), MAX_VERSIONS)))
            order = cmp_to_key(self._versions.compare)
            self._offers[name] = sorted(offers, key=lambda offer: order(offer.version))
        return self._offers[name]
