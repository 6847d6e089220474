"""An operation's logs as a person may read them: masked with all that is known now, and for viewers, only ours."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from project.accounts.roles import Actor
from project.common.errors import Problem
from project.common.masking import Masker
from project.common.targets import Target
from project.operations import kinds
from project.operations.models import Operation, Step
from project.storage import keys

FOR_OPERATORS = "What hooks and scripts print is shown to operators and admins only, since it may hold a secret."
SCRIPT_STEPS = ("pre-upgrade", "post-upgrade")


@dataclass(frozen=True)
class Subject:
    teach: Callable[[Operation, Masker], object]  # the secrets that it has now
    runs_hooks: bool = False  # in any step outside the Helm pool


_subjects: dict[str, Subject] = {}


def register(subject: Subject, *targets: str) -> None:
    """Each of `targets` is a `Target.kind`."""
    _subjects.update(dict.fromkeys(targets, subject))


@dataclass(frozen=True)
class ShownStep:
    """A step, with the log that its reader gets."""

    step: Step
    log: str

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)


def of(actor: Actor, operation: Operation, steps: Iterable[Step]) -> list[ShownStep]:
    logs = {step: step.log for step in steps}
    subject, masker = _subjects.get(Target.parse(operation.target).kind), keys.new_masker()
    if subject and any(logs.values()):
        with suppress(Problem):  # a log was masked when it was written, and is needed most when the cluster is away
            subject.teach(operation, masker)
    # These come first, since a secret that a hook made up may be quoted in another step.
    raw = {step: masker.output(log) for step, log in logs.items() if log and _is_raw(operation, step, subject)}
    shown = raw if actor.is_operator else dict.fromkeys(raw, FOR_OPERATORS)
    return [ShownStep(step, shown.get(step) or masker.text(log)) for step, log in logs.items()]


def _is_raw(operation: Operation, step: Step, subject: Subject | None) -> bool:
    runs_hooks = bool(subject and subject.runs_hooks) and kinds.of(operation).step(step.name).pool != kinds.HELM_POOL
    return runs_hooks or step.name in SCRIPT_STEPS
