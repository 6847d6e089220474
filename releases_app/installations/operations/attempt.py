"""What every step of an installation's operation starts from."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import wraps

from django.conf import settings
from django.utils.functional import cached_property

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import Conflict, Problem
from project.operations.kinds import HELM_POOL, Final, Outcome, Repeat, StepKind, Wait
from project.storage import bells
from releases_app.installations import masking
from releases_app.installations.models import BELL, Installation
from releases_app.installations.observed import ledger
from releases_app.installations.observed.live import Live
from releases_app.installations.operations.requests import InstallationMemo, InstallationRun
from releases_app.installations.operations.writer import Writer
from releases_app.installations.plan import snapshots, verdicts
from releases_app.installations.plan.goal import Goal

LOOK_AGAIN_SECONDS = 1.0


class Attempt:
    def __init__(self, run: InstallationRun, unread_shards: Sequence[str] = ()) -> None:
        self.run, self.client, self._unread_shards = run, access.client(DEFAULT), unread_shards
        self.namespace, self.name = run.request.namespace, run.request.name

    @property
    def memo(self) -> InstallationMemo:
        return self.run.memo

    @cached_property
    def seen(self) -> Live:
        seen = Live.read(self.client, self.namespace, self.name, self._unread_shards)
        if not seen.resource or self.memo.uid not in ("", seen.uid):
            raise Conflict(f"The installation {self.namespace}/{self.name} is gone.")
        masking.teach(self.run.masker, seen.resource).learn_secrets([seen.ledger.password])
        return seen

    @cached_property
    def writer(self) -> Writer:
        self.run.check()  # a step's first may use the database, which the hosts' threads must not
        return Writer(self.seen, self.run.check, self.run.log)

    @cached_property
    def goal(self) -> Goal:
        """By the snapshot that this operation has accepted."""
        if not (accepted := self.seen.ledger.accepted):
            raise Conflict(f"The Secret {ledger.name_of(self.name)} is gone. Reconcile the installation.")
        return self.learnt(snapshots.resolve(accepted, self.seen))

    def learnt(self, goal: Goal) -> Goal:
        masking.teach(self.run.masker, *goal.snapshot.templates).learn_secrets(goal.secrets.values())
        return goal

    def show(self, **counts: float) -> None:
        """Stores the memo, adds to the installation's counters, and has the controller bring the pages up to date."""
        if counts or self.run.unstored_memo() is not None:
            with self.run.writing():
                self.run.remember()
                if counts:
                    Installation.count(self.namespace, self.name, counts)
                bells.ring(BELL)

    def emit_untold(self) -> None:
        if untold := self.memo.untold:
            self.memo.untold = []
            self.run.remember()
            for event in untold:
                self.writer.emit(*event)

    def plan_again(self, exempt: Collection[str] = ()) -> Repeat | None:
        if self.memo.planned_for != self.run.request_id:
            return Repeat("plan", "It was retried.")
        for name, host in self.goal.hosts.items():
            if name not in exempt and verdicts.is_broken(self.goal, self.seen, host):
                return Repeat("plan", f"The host {host.name} needs a repair.")
        return None

    def wait(self, reason: str) -> Wait:
        """The engine's own deadline would only lead to another attempt."""
        since = self.run.step.waiting_since
        if since and time.time() - since.timestamp() > settings.HOST_TIMEOUT:
            raise Problem(f"Gave up after {settings.HOST_TIMEOUT:g} s. {reason}")
        return Wait(reason, LOOK_AGAIN_SECONDS)


def step(
    name: str,
    title: str,
    work: Callable[[Attempt], Outcome],
) -> StepKind:
    """Passing trouble is retried for as long as it lasts. Anything else ends the operation."""

    @wraps(work)
    def run_step(run: InstallationRun) -> Outcome:
        try:
            return work(Attempt(run))
        except Problem as problem:
            if problem.transient or run.operation.ends_as:
                raise
            raise Final(str(problem)) from problem

    return StepKind(name, title, run_step, HELM_POOL, timeout=600)
