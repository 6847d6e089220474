"""What the steps around Helm have to do, as the plan has found it. It is stored in the operation's memo."""

from dataclasses import dataclass

from project.operations.checklist import Guard, GuardScript
from project.operations.planning import Entry
from project.operations.stored import Stored
from releases_app.guards import declarations
from releases_app.guards.declarations import GATE, POST, PRE


@dataclass(frozen=True)
class PlannedScript:
    path: str
    content: str | None  # in base64; None if `path` is in the image
    workload: Entry
    container: str
    timeout: float


class GuardPlan(Stored):
    versions: tuple[str, str] = ("", "")  # the one that counts as installed, and the target
    running_version: str = ""
    basis: str = ""  # the uid of the installed version's record
    scripts: dict[str, PlannedScript] = {}  # by phase
    # The health gate.
    workloads: list[Entry]
    timeout: float
    stable_for: float = 0
    skips_gate: bool = False
    frees_pods: bool = False
    # What `policy` goes by.
    on_failure: str = ""
    good_revision: int | None = None
    is_strict: bool = False
    is_rollback: bool = False
    adds_data: bool = False
    was_held: bool = False
    was_healthy: bool = False

    @property
    def needless(self) -> tuple[str, ...]:
        """The steps that have nothing to do."""
        return (*(phase for phase in (PRE, POST) if phase not in self.scripts), *[GATE] * self.skips_gate)

    def policy(self, *, after_script: bool) -> tuple[str, str]:
        """What happens on failure, and why."""
        if self.is_rollback:
            return declarations.HOLD, "a rollback is never undone unasked"
        if not self.good_revision:
            return declarations.HOLD, "there is no good revision to go back to"
        if self.adds_data:
            return declarations.HOLD, "a rollback would delete a volume"
        doubt = "" if self.was_healthy else "it was not healthy before either"
        doubt = "the revision before it never passed its gate either" if self.was_held else doubt
        return declarations.policy(self.on_failure, after_script=after_script, doubt=doubt)

    def shown(self) -> Guard:
        scripts = [GuardScript(phase, each.path, each.workload.label) for phase, each in self.scripts.items()]
        workloads, policy = [each.label for each in self.workloads], self.policy(after_script=bool(scripts))
        return Guard(*self.versions, scripts, workloads, self.timeout, self.stable_for, self.good_revision, *policy)
