"""The operation that runs the global hooks of one binding, while no module runs."""

from modules_app.config import places
from modules_app.models import Global
from modules_app.operations import steps
from modules_app.operations.requests import ConvergeRun
from modules_app.runner import registry, scripts
from modules_app.runner.execution import run_binding
from project.common.targets import Target
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation, State
from project.operations.run import Run
from project.operations.stored import Memo, Request


class BindingRequest(Request):
    binding: str


def await_binding(run: ConvergeRun, binding: str) -> Outcome:
    """For a step of the converge: starts the operation, and is called again until that has succeeded."""
    if (awaited := run.memo.awaited.get(binding)) and (child := Operation.objects.brief().filter(id=awaited).first()):
        if child.state != State.SUCCEEDED:
            trouble = " It is failing." if child.error else " It was cancelled." if child.is_finished else ""
            return Wait(f"Waiting for the global {binding} hooks, in operation {child.id}.{trouble}")
        del run.memo.awaited[binding]
        run.remember()
        return Done(f"Ran as operation {child.id}.")
    run.memo.awaited.pop(binding, None)
    shared = Global.get()
    if not shared.hook_files or (registry.is_loaded(shared) and not registry.bound_to(shared, binding)):
        return Skipped("No hook is left to run.")
    with run.writing():
        child = operations.submit(
            KIND,
            target=Target(Global.target),
            title=f"Run global {binding} hooks",
            lanes={places.ALL_MODULES_LANE: EXCLUSIVE},
            request=BindingRequest(binding=binding),
            cause=run.operation.cause,
            parent=run.operation,
            supersede_key="lifecycle",
        )
        run.memo.awaited[binding] = child.id
        run.remember()
    return Wait(f"Waiting for the global {binding} hooks, in operation {child.id}.")


def _load(run: Run) -> Outcome:
    """A hook that has never answered may set what every module needs, so at a start all wait for it."""
    shared = Global.get()
    for hook, problem in registry.load(run, shared).items():
        if not hook.config and not shared.has_converged:
            raise problem
        run.log(f"{problem} The last good state stays in force.")
    return Done()


def _run(run: Run[BindingRequest]) -> Outcome:
    return run_binding(run, Global.get(), run.request.binding)


KIND = kinds.register(
    kinds.Kind(
        "global.hooks",
        steps=(
            kinds.StepKind("load", "Load hooks", _load, timeout=scripts.STEP_TIMEOUT),
            kinds.StepKind("run", "Run them", _run, timeout=scripts.STEP_TIMEOUT, retry_from="load"),
        ),
        request=BindingRequest,
        memo=Memo,
        page=steps.page,
        converges=True,
        is_remedy=True,  # a converge waits for it, also one that disables a module
        on_settled=steps.on_settled,
    )
)
