"""The operation that starts the plain shell-operator hooks, and takes up edits to them."""

from django.urls import reverse

from modules_app.execution import records, registry, scripts
from modules_app.execution.running import run_bound
from modules_app.hooks.config import ON_STARTUP
from modules_app.lifecycle import steps, synchronizing
from modules_app.models import ShellFolder
from project.common.errors import Problem
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.operations.run import Run
from project.storage import bells

LOADED_BELL = "shell_hooks"


def request(cause: str) -> Operation:
    target = ShellFolder.target
    title = "Start shell-operator hooks"
    return operations.submit(
        KIND, target=target, title=title, lanes={target: EXCLUSIVE}, cause=cause, supersede_key="start"
    )


def _load(run: Run) -> Outcome:
    """A hook that cannot be loaded or started holds up no other. The last step fails for it."""
    problems = registry.load(run, ShellFolder())
    run.remember(problems=[str(problem) for problem in problems.values()])
    with run.writing():
        bells.ring(LOADED_BELL)
    count = ShellFolder().hooks.count()
    return Done(f"{count} hook{'' if count == 1 else 's'}.")


def _start(run: Run) -> Outcome:
    hooks = [hook for hook in registry.bound_to(ShellFolder(), ON_STARTUP) if hook.may_run]
    for hook in hooks:
        try:
            run_bound(run, ShellFolder(), hook, ON_STARTUP)
        except Problem as problem:
            run.remember(problems=[*run.memo["problems"], str(problem)])
    return Done(", ".join(hook.name for hook in hooks)) if hooks else Skipped("No hook is left to run.")


def _synchronize(run: Run) -> Outcome:
    outcome = synchronizing.step(run, ShellFolder())
    return Done(outcome.reason) if isinstance(outcome, Wait) and run.memo["problems"] else outcome


def _check(run: Run) -> Outcome:
    if run.memo["problems"]:
        raise Problem("\n".join(run.memo["problems"]))
    return Done()


KIND = kinds.register(
    kinds.Kind(
        "shell.start",
        steps=(
            kinds.StepKind("load", "Load hooks", _load, timeout=scripts.STEP_TIMEOUT),
            kinds.StepKind(
                ON_STARTUP,
                "onStartup hooks",
                _start,
                timeout=scripts.STEP_TIMEOUT,
                retry_from="load",
            ),
            kinds.StepKind(steps.SYNCHRONIZE, synchronizing.TITLE, _synchronize),
            kinds.StepKind("check", "Check that every hook has started", _check, retry_from="load"),
        ),
        page=lambda operation: reverse("hooks"),
        converges=True,
        on_settled=lambda operation: records.mark_abandoned(operation.id),
    )
)
