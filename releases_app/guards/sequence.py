"""The steps around a guarded change, in their order. Releases, modules and dogus each bring the work of each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from project.common.trees import Tree
from project.operations.kinds import Done, M, Outcome, R, StepKind, Wait
from project.operations.run import Run
from releases_app.guards.declarations import COMMIT, GATE, POST, PRE
from releases_app.guards.scripts import upgrade_scripts
from releases_app.guards.scripts.journal import Journal

Work = TypeVar("Work")


def around(
    apply: StepKind[R, M],
    adapt: Callable[[Work], Callable[[Run[R, M]], Outcome]],
    *,
    pre: Work | None = None,
    post: Work | None = None,
    gate: Work,
    commit: Work,
    gate_title: str = "Pass the health gate",
) -> tuple[StepKind[R, M], ...]:
    """They run in the pool of `apply`, and are retried from where it is. An install has no scripts."""

    def step(name: str, title: str, work: Work | None, timeout: float = StepKind.timeout) -> list[StepKind[R, M]]:
        return [StepKind(name, title, adapt(work), apply.pool, timeout, apply.retry_from)] if work else []

    return (
        *step(PRE, "Run the pre-upgrade script", pre, upgrade_scripts.STEP_TIMEOUT),
        apply,
        *step(POST, "Run the post-upgrade script", post, upgrade_scripts.STEP_TIMEOUT),
        *step(GATE, gate_title, gate),
        *step(COMMIT, "Record the installed version", commit),
    )


@dataclass(frozen=True)
class Scripts:
    """Those of one upgrade. Each runs once between two versions, however often the upgrade is tried."""

    journal: Journal
    versions: Sequence[str]  # the installed one and the target
    basis: str  # changes whenever the old version is installed anew

    def has_started(self, *phases: str) -> bool:
        return any(upgrade_scripts.has_started(self.journal, self._key(phase), self.basis) for phase in phases)

    def is_due(self, phase: str) -> bool:
        return upgrade_scripts.is_due(self.journal, self._key(phase), self.basis)

    def run(self, run: Run, script: upgrade_scripts.Script, find_pod: Callable[[], Tree | Wait]) -> Done | Wait:
        return upgrade_scripts.run_once(run, self.journal, self._key(script.phase), script, find_pod, self.basis)

    def _key(self, phase: str) -> str:
        return f"{phase} from {' to '.join(self.versions)}"
