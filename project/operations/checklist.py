"""The part of a plan that says what has to hold before the change, and what guards it afterwards."""

from collections import Counter
from dataclasses import dataclass, field

MET, FAILED, WARNING, OVERRIDDEN = "met", "failed", "warning", "overridden"


@dataclass(frozen=True)
class Premise:
    name: str
    title: str
    state: str
    detail: str
    override_reason: str = ""


@dataclass(frozen=True)
class Unblocking:
    name: str
    version: str


@dataclass(frozen=True)
class GuardScript:
    phase: str
    path: str
    workload: str


@dataclass(frozen=True)
class Guard:
    installed_version: str
    target_version: str
    scripts: list[GuardScript]
    workloads: list[str]  # that the health gate watches
    timeout: float
    stable_for: float
    good_revision: int | None
    on_failure: str
    because: str


@dataclass(frozen=True)
class Checklist:
    premises: list[Premise] = field(default_factory=list)
    unblocked_by: list[Unblocking] = field(default_factory=list)  # what to install or upgrade first, in order
    beyond: list[str] = field(default_factory=list)  # the other namespaces that its premises speak of
    guard: Guard | None = None

    @property
    def failed(self) -> list[Premise]:
        return self._in(FAILED)

    @property
    def warnings(self) -> list[str]:
        return [each.name for each in self._in(WARNING)]

    @property
    def overridable(self) -> list[Premise]:
        return self._in(FAILED, OVERRIDDEN)

    @property
    def counts(self) -> list[tuple[str, int]]:
        return sorted(Counter(each.state for each in self.premises).items())

    def _in(self, *states: str) -> list[Premise]:
        return [each for each in self.premises if each.state in states]
