"""The operation that runs an enabled module: its hooks, and its chart."""

from modules_app.folders.chart import has_chart
from modules_app.hooks.config import AFTER_HELM, BEFORE_HELM, ON_STARTUP
from modules_app.lifecycle import deployment, hook_runs, inputs, steps
from modules_app.models import Global, Module, Phase
from project.accounts.roles import Actor
from project.common.errors import Problem
from project.common.trees import changed_paths
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm.commands import CHANGE_TIMEOUT

MAX_VALUE_LOOPS = 5


def request(
    shared: Global, module: Module, cause: str, *, actor: Actor | None = None, parent: Operation | None = None
) -> Operation:
    """A person's request applies the chart even if nothing changed, which restores missing and edited objects."""
    module.requested_with = inputs.of_run(shared, module)
    module.phase = Phase.CAN_RUN_HELM if module.started_in == shared.epoch else Phase.STARTUP
    title, force = f"Run module {module.name}", {"force": actor is not None}
    return steps.submit(KIND, module, title=title, cause=cause, request=force, actor=actor, parent=parent)


def require_settling(run: Run, changed: list[str], binding: str) -> None:
    """Bounds the loop in which hooks change values, which runs them again."""
    run.remember(loops=run.memo.get("loops", 0) + 1)
    if run.memo["loops"] >= MAX_VALUE_LOOPS:
        raise Problem(f"The {binding} hooks changed values in {run.memo['loops']} runs in a row: {', '.join(changed)}")


def _prepare(run: Run, module: Module) -> Outcome:
    ready = Module.objects.filter(name__in=module.requires, enabled=True, phase=Phase.READY)
    if missing := sorted(set(module.requires) - set(ready.values_list("name", flat=True))):
        return Wait(f"Waiting for {', '.join(missing)}, which it requires, to be enabled and ready.")
    hook_runs.load_all(run, module)
    epoch = Global.get().epoch
    skipped = [name for name in (ON_STARTUP, BEFORE_HELM, AFTER_HELM) if not hook_runs.bound_to(module, name)]
    if ON_STARTUP in skipped or module.started_in == epoch:
        skipped.append(ON_STARTUP)
        steps.set_phase(run, module, Phase.CAN_RUN_HELM, started_in=epoch)
    if not has_chart(module.folder):
        skipped.append("helm")
    count = module.hooks.count()
    return Done(f"{count} hook{'' if count == 1 else 's'}.", skip=tuple(skipped))


def _start(run: Run, module: Module) -> Outcome:
    if module.started_in == (epoch := Global.get().epoch):
        return Skipped("They have run already.")
    outcome = hook_runs.run_binding(run, module, ON_STARTUP)
    steps.set_phase(run, module, Phase.CAN_RUN_HELM, started_in=epoch)
    return outcome


def _deploy(run: Run, module: Module) -> Outcome:
    return deployment.deploy(run, module, force=run.request["force"])


def _after_helm(run: Run, module: Module) -> Outcome:
    before = {module.key: module.values}
    outcome = hook_runs.run_binding(run, module, AFTER_HELM)
    if changed := list(changed_paths(before, {module.key: module.values})):
        require_settling(run, changed, AFTER_HELM)
        return Repeat(BEFORE_HELM, f"They changed {', '.join(changed)}.")
    return outcome


def _finish(run: Run, module: Module) -> Outcome:
    with run.writing():
        if (
            Operation.objects.unfinished()
            .filter(kind=steps.RUN, target=module.target, id__gt=run.operation.id)
            .exists()
        ):
            return Skipped("Another run follows.")
        steps.set_phase(run, module, Phase.READY)
        operations.wake(kind=steps.RUN)  # those that require it
    return Done()


def _step(name: str, title: str, step: steps.ModuleStep) -> kinds.StepKind:
    guarded = steps.while_wanted(step, lambda module: bool(module.enabled), "The module was disabled meanwhile.")
    if step is _deploy:
        return kinds.StepKind(name, title, guarded, kinds.HELM_POOL, 2 * CHANGE_TIMEOUT, retry_from="prepare")
    return kinds.StepKind(name, title, guarded, kinds.HOOKS_POOL, hook_runs.STEP_TIMEOUT, retry_from="prepare")


KIND = kinds.register(
    kinds.Kind(
        steps.RUN,
        steps=(
            _step("prepare", "Load hooks", _prepare),
            _step(ON_STARTUP, "onStartup hooks", _start),
            _step(BEFORE_HELM, "beforeHelm hooks", steps.hooks(BEFORE_HELM)),
            _step("helm", "Apply the chart with Helm", _deploy),
            _step(AFTER_HELM, "afterHelm hooks", _after_helm),
            _step("finish", "Mark it ready", _finish),
        ),
        page=steps.page,
        converges=True,
        cleanup=steps.UNLOCK,
        on_settled=steps.on_settled,
    )
)
