"""The operation that runs the global hooks of one binding, while no module runs."""

from modules_app.execution import registry, scripts
from modules_app.execution.running import run_binding
from modules_app.lifecycle import places, steps
from modules_app.models import Global
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation, State
from project.operations.run import Run


def await_binding(run: Run, binding: str) -> Outcome:
    """For a step of the parent: starts the operation, and is called again until that has succeeded."""
    if child := Operation.objects.filter(id=run.memo.get(binding) or 0).first():
        if child.state != State.SUCCEEDED:
            trouble = " It is failing." if child.error else " It was cancelled." if child.is_finished else ""
            return Wait(f"Waiting for the global {binding} hooks, in operation {child.id}.{trouble}")
        run.remember(**{binding: None})
        return Done(f"Ran as operation {child.id}.")
    shared = Global.get()
    if not shared.hook_files or (registry.is_loaded(shared) and not registry.bound_to(shared, binding)):
        return Skipped("No hook is left to run.")
    with run.writing():
        child = operations.submit(
            KIND,
            target=Global.target,
            title=f"Run global {binding} hooks",
            lanes={places.ALL_MODULES_LANE: EXCLUSIVE},
            request={"binding": binding},
            cause=run.operation.cause,
            parent=run.operation,
            supersede_key="lifecycle",
        )
        run.remember(**{binding: child.id})
    return Wait(f"Waiting for the global {binding} hooks, in operation {child.id}.")


def _load(run: Run) -> Outcome:
    """A hook that has never answered may set what every module needs, so at a start all wait for it."""
    shared = Global.get()
    for hook, problem in registry.load(run, shared).items():
        if not hook.config and not shared.has_converged:
            raise problem
        run.log(f"{problem} The last good state stays in force.")
    return Done()


def _run(run: Run) -> Outcome:
    return run_binding(run, Global.get(), run.request["binding"])


KIND = kinds.register(
    kinds.Kind(
        "global.hooks",
        steps=(
            kinds.StepKind("load", "Load hooks", _load, timeout=scripts.STEP_TIMEOUT),
            kinds.StepKind("run", "Run them", _run, timeout=scripts.STEP_TIMEOUT, retry_from="load"),
        ),
        page=steps.page,
        converges=True,
        on_settled=steps.on_settled,
    )
)
