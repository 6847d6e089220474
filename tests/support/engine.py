"""Drives the engine inside the test process, through the real queue."""

import itertools
from datetime import timedelta

import pytest
from django.utils import timezone

from project.accounts.roles import Actor, Role
from project.common.targets import Target
from project.operations import kinds, service, upkeep, worker
from project.operations.membership import Membership
from project.operations.models import Operation
from project.operations.questions import Choice, Question, Type
from project.operations.stored import Request

ADA = Actor("ada", Role.OPERATOR)
_numbers = itertools.count()


def done(run):
    return kinds.Done()


def scripted(*outcomes):
    """A step that returns, raises or calls these in turn, and then repeats the last."""
    remaining = list(outcomes)

    def step(run):
        outcome = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome(run) if callable(outcome) else outcome

    return step


def fresh(operation):
    return Operation.objects.get(id=operation.id)


def step_states(operation):
    return [step.state for step in operation.steps.all()]


def sure(name="q", seconds=None):
    return kinds.ask(Question(Type.RISK, name, "Sure?", Choice("Go on")), seconds)


class Engine:
    def __init__(self):
        self.calls = []

    def step(self, name, function=done, **options):
        def recorded(run):
            self.calls.append(name)
            return function(run)

        return kinds.StepKind(name, name, recorded, **options)

    def kind(self, *steps, cleanup=None, request=Request, **options):
        """Steps given as plain functions are named a, b, c."""
        steps = [
            self.step(name, step) if callable(step) else step
            for name, step in zip("abcdef", steps or [done], strict=False)
        ]
        cleanup = cleanup and self.step("cleanup", cleanup)
        return kinds.register(kinds.Kind(f"test-{next(_numbers)}", tuple(steps), request, cleanup=cleanup, **options))

    def submit(self, kind, lanes=None, **options):
        return service.submit(kind, target=Target("thing"), title="Test", lanes=lanes or {"lane": True}, **options)

    def run(self, kind, **options):
        return self.settled(self.submit(kind, **options))

    def deliver(self, operation, pool=kinds.HOOKS_POOL):
        worker.membership.pool = pool
        worker.execute(operation.id)
        return fresh(operation)

    def settled(self, operation):
        """The operation, once nothing waits for a worker any more."""
        for _ in range(100):
            if not (offered := Operation.objects.exclude(pool="").order_by("offered_at").first()):
                return fresh(operation)
            self.deliver(offered, offered.pool)
        raise AssertionError("the queue never empties")

    def after_timers(self, operation):
        Operation.objects.exclude(wake_at=None).update(wake_at=timezone.now() - timedelta(seconds=1))
        upkeep.tick()
        return self.settled(operation)

    def expire_leases(self):
        Operation.objects.exclude(lease=None).update(lease_until=timezone.now() - timedelta(seconds=1))


@pytest.fixture
def engine(transactional_db, monkeypatch):
    monkeypatch.setattr(kinds, "_kinds", dict(kinds._kinds))
    monkeypatch.setattr(worker, "membership", Membership())
    return Engine()
