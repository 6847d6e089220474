"""The operation that runs the global hooks of one binding, while no module runs."""

from modules_app.hooks.config import ON_STARTUP
from modules_app.lifecycle import hook_runs, places, steps
from modules_app.models import Global
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation, State
from project.operations.run import Run

TARGET = "global"


def await_binding(run: Run, binding: str) -> Outcome:
    """For a step of the parent: starts the operation, and is called again until that has succeeded."""
    if child := Operation.objects.filter(id=run.memo.get(binding) or 0).first():
        if child.state != State.SUCCEEDED:
            trouble = " It is failing." if child.error else " It was cancelled." if child.is_finished else ""
            return Wait(f"Waiting for the global {binding} hooks, in operation {child.id}.{trouble}")
        run.remember(**{binding: None})
        return Done(f"Ran as operation {child.id}.")
    shared = Global.get()
    if not shared.hook_files or (hook_runs.is_loaded(shared) and not hook_runs.bound_to(shared, binding)):
        return Skipped("No hook is bound to it.")
    with run.writing():
        child = operations.submit(
            KIND,
            target=TARGET,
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
    hook_runs.load_all(run, Global.get())
    return Done()


def _run(run: Run) -> Outcome:
    shared, binding = Global.get(), run.request["binding"]
    if binding == ON_STARTUP and shared.started_in == shared.epoch:
        return Skipped("They have run already.")
    epoch = shared.epoch
    outcome = hook_runs.run_binding(run, shared, binding)
    if binding == ON_STARTUP:
        with run.writing():
            Global.objects.update(started_in=epoch)
    return outcome


KIND = kinds.register(
    kinds.Kind(
        "global.hooks",
        steps=(
            kinds.StepKind("load", "Load hooks", _load, timeout=hook_runs.STEP_TIMEOUT),
            kinds.StepKind("run", "Run them", _run, timeout=hook_runs.STEP_TIMEOUT, retry_from="load"),
        ),
        page=steps.page,
        converges=True,
        on_settled=steps.on_settled,
    )
)
