"""The operation that starts the plain shell-operator hooks, and takes up edits to them."""

from django.urls import reverse

from modules_app.hooks.config import ON_STARTUP
from modules_app.models import ShellFolder
from modules_app.operations import steps
from modules_app.runner import records, registry, scripts
from modules_app.runner.execution import run_bound
from project.common.errors import Problem
from project.common.targets import Target
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.models import Operation
from project.operations.run import Run
from project.operations.stored import Memo, Request
from project.storage import bells

LOADED_BELL = "shell_hooks"


class StartMemo(Memo):
    problems: list[str] = []  # of the hooks that could not be loaded or started


def request(cause: str) -> Operation:
    title = "Start shell-operator hooks"
    return operations.submit(KIND, target=Target(ShellFolder.target), title=title, cause=cause, supersede_key="start")


def _load(run: Run[Request, StartMemo]) -> Outcome:
    """A hook that cannot be loaded or started holds up no other. The last step fails for it."""
    run.memo.problems = [str(problem) for problem in registry.load(run, ShellFolder()).values()]
    with run.writing():
        bells.ring(LOADED_BELL)
    count = ShellFolder().hooks.count()
    return Done(f"{count} hook{'' if count == 1 else 's'}.")


def _start(run: Run[Request, StartMemo]) -> Outcome:
    hooks = [hook for hook in registry.bound_to(ShellFolder(), ON_STARTUP) if hook.may_run]
    for hook in hooks:
        try:
            run_bound(run, ShellFolder(), hook, ON_STARTUP)
        except Problem as problem:
            run.memo.problems.append(str(problem))
            run.remember()
    return Done(", ".join(hook.name for hook in hooks)) if hooks else Skipped("No hook is left to run.")


def _synchronize(run: Run[Request, StartMemo]) -> Outcome:
    outcome = steps.synchronize(run, ShellFolder())
    return Done(outcome.reason) if isinstance(outcome, Wait) and run.memo.problems else outcome


def _check(run: Run[Request, StartMemo]) -> Outcome:
    if run.memo.problems:
        raise Problem("\n".join(run.memo.problems))
    return Done()


KIND = kinds.register(
    kinds.Kind(
        "shell.start",
        steps=(
            kinds.StepKind("load", "Load hooks", _load, timeout=scripts.STEP_TIMEOUT),
            kinds.StepKind(ON_STARTUP, "onStartup hooks", _start, timeout=scripts.STEP_TIMEOUT, retry_from="load"),
            kinds.StepKind(steps.SYNCHRONIZE, steps.SYNCHRONIZE_TITLE, _synchronize),
            kinds.StepKind("check", "Check that every hook has started", _check, retry_from="load"),
        ),
        request=Request,
        memo=StartMemo,
        page=lambda operation: reverse("hooks"),
        converges=True,
        on_settled=lambda operation: records.mark_abandoned(operation.id),
    )
)
