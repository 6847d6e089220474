"""Plays one round: sets the subjects up, makes the changes, strikes, acts as the person, and checks the invariants."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from project.common.errors import Problem
from tests.chaos import faults, invariants, scenarios
from tests.chaos.moments import Delay, Trap
from tests.support.waiting import eventually

LOOK_SECONDS = 0.5
PATIENCE_SECONDS = 150  # since the last strike
IDLE_PATIENCE_SECONDS = 25  # with no operation under way, only a timer or a watch can still bring something about
# A strike waits for all traps, unless some operation stands behind one that is held.
STANDSTILL_SECONDS, GATHERING_SECONDS = 6, 20
INTERLUDE_SECONDS = 1.5
OUTAGE_SECONDS = (3, 8, 20)  # the last outlasts a lease
_AWAY = (AssertionError, httpx.HTTPError, Problem)


@dataclass
class Trial:
    subject: object
    scenario: scenarios.Scenario | None = None
    trap: Trap | None = None
    interlude: Trap | None = None
    ask: object = None
    accepted: dict | None = None  # the API's answer
    cancelled: dict | None = None
    was_struck: bool = False
    is_forgotten: bool = False  # by a wipe
    findings: list = field(default_factory=list)

    def act(self, action):
        self.ask = getattr(self.subject, action)()


class Play:
    def __init__(self, world, planned, random):
        self.world, self.planned, self.random = world, planned, random
        self.strikes = 0
        self._began_at = self._struck_at = 0

    def run(self):
        world = self.world
        world.serve_on(self.planned.database)
        trials = self._arrange()
        try:
            for trial, (scenario, moment) in zip(trials, self.planned.cases, strict=True):
                trial.trap = world.traps.arm(moment, trial.subject)
                trial.interlude = scenario.interlude_at and world.traps.arm(scenario.interlude_at, trial.subject)
            self._carry_out(trials, [each.scenario.action for each in trials])
        finally:
            world.traps.disarm()
        self._judge(trials)
        return trials

    def _arrange(self):
        world, trials, new = self.world, [], []
        for scenario, _ in self.planned.cases:
            free = (each for each in world.subjects if each not in [trial.subject for trial in trials])
            subject = next((each for each in free if type(each) is scenario.family), None)
            if not subject or scenario.needs_new_subject:
                subject = scenario.family(world)
                new += [] if scenario.needs_new_subject else [subject]
            trials.append(Trial(subject, scenario))
        world.subjects += new
        self._set_up(dict.fromkeys(new, "create"))
        if preparations := {each.subject: each.scenario.prepare for each in trials if each.scenario.prepare}:
            self._set_up(preparations)
        world.subjects += [each.subject for each in trials if each.subject not in world.subjects]
        return trials

    def _set_up(self, actions):
        self._carry_out([Trial(subject) for subject in actions], actions.values())
        amiss = [*invariants.desired_state(self.world, [])]
        assert not amiss, f"The round could not be set up. {amiss} {self.world.unfinished_operations()}"

    def _carry_out(self, trials, actions):
        for trial, action in zip(trials, actions, strict=True):
            trial.act(action)
        asking = [each for each in trials if each.ask]
        with ThreadPoolExecutor(4) as pool:
            for trial, accepted in zip(asking, pool.map(lambda each: each.ask(), asking), strict=True):
                trial.accepted = accepted
        self._began_at = self._struck_at = busy_at = time.monotonic()
        while (now := time.monotonic()) < min(self._struck_at + PATIENCE_SECONDS, busy_at + IDLE_PATIENCE_SECONDS):
            self._step_in(trials)
            if due := self._due(trials):
                self._strike(due, trials)
            with suppress(*_AWAY):
                if not self._attend(trials):
                    if self._is_through(trials):
                        return
                    now = busy_at
            busy_at = max(now, self._struck_at)
            time.sleep(LOOK_SECONDS)

    def _step_in(self, trials):
        for trial in (each for each in trials if each.interlude and each.interlude.is_holding):
            interlude, trial.interlude = trial.interlude, None
            with suppress(*_AWAY):
                answer = trial.scenario.interlude(self.world, trial.subject, interlude.sighting)
                trial.cancelled = answer if trial.scenario.interlude is scenarios.cancel else None
                time.sleep(INTERLUDE_SECONDS)  # the hold goes on meanwhile, so that the person gets there first
            interlude.released.set()

    def _due(self, trials):
        """Those whose fault is to strike now."""
        now, waiting = time.monotonic(), [each for each in trials if each.trap and not each.was_struck]
        if waiting and isinstance(moment := waiting[0].trap.moment, Delay) and now > self._began_at + moment.seconds:
            for trial in waiting:
                trial.trap.spring(self.world.traps.step_of(trial.subject))
        if not (held := [each for each in waiting if each.trap.is_holding]):
            return []
        first = min(each.trap.sprung_at for each in held)
        stands_still = now > max(first, self.world.traps.progressed_at) + STANDSTILL_SECONDS
        is_due = len(held) == len(waiting) or stands_still or now > first + GATHERING_SECONDS
        return held if is_due or self.planned.fault == "worker" else []

    def _strike(self, due, trials):
        self.world.note_children()
        with faults.ALL[self.planned.fault](self.world, due, self.random):
            for trial in due:
                trial.was_struck = True
                trial.trap.released.set()
            if self.planned.fault in faults.OUTAGES:
                time.sleep(self.random.choice(OUTAGE_SECONDS))
        if self.planned.fault == "database-wipe":
            for trial in trials:
                trial.accepted, trial.is_forgotten = None, True
        self.strikes, self._struck_at = self.strikes + 1, time.monotonic()

    def _attend(self, trials):
        """Approves, recovers and retries as a person would. True while operations go on."""
        api, unfinished = self.world.api, self.world.unfinished_operations()
        for operation in (each for each in unfinished if each["needs_approval"]):
            asked = (each for each in self.world.subjects if operation["target"] in each.targets)
            if any(each.approves(operation["question"]) for each in asked):
                api.post(f"/operations/{operation['id']}/approve", wait=operation["wait_id"])
        locked_out = {each["target"] for each in unfinished if "when someone recovers" in each["reason"]}
        for trial in (each for each in trials if each.is_forgotten and locked_out & each.subject.targets):
            trial.subject.recover_from_wipe()
        for trial in (each for each in trials if each.cancelled):
            if (operation := api.get(f"/operations/{trial.cancelled['id']}"))["finished_at"]:
                trial.cancelled = None
                if operation["state"] == "cancelled" and not operation["superseded_by_id"]:
                    unfinished.append(api.post(f"/operations/{operation['id']}/retry"))
        return bool(unfinished or any(each.cancelled for each in trials))

    def _is_through(self, trials):
        behind = [each for each in self.world.subjects if invariants.shortfall_of(each)]
        for trial in (each for each in trials if each.is_forgotten and each.subject in behind):
            with suppress(*_AWAY):  # refused while the mirror is still empty, or since it is under way by itself
                trial.subject.recover_from_wipe()
                trial.accepted, trial.is_forgotten = trial.ask and trial.ask(), False
        # The controller needs a few seconds to notice an edited file.
        is_early = time.monotonic() < self._began_at + 8 and any(each.trap and not each.was_struck for each in trials)
        return not (behind or is_early or self.world.unfinished_operations())

    def _judge(self, trials):
        world = self.world
        for invariant in invariants.ALL:
            if invariant is invariants.no_child_left:  # a watchdog idles a while, also after another invariant's look
                with suppress(AssertionError):
                    eventually(lambda: not [*invariants.no_child_left(world, trials)], 10)
            for finding in invariant(world, trials):
                about = [each for each in trials if any(word in finding for word in _names(each.subject))]
                for trial in about or trials:
                    trial.findings.append(f"{invariant.__name__}: {finding}")
        for subject in world.subjects:
            subject.tidy()
        world.subjects = [each for each in world.subjects if each.is_present]
        world.children = []
        world.traps.started.clear()


def _names(subject):
    return subject.name, *(f" on {target} " for target in subject.targets)
