"""The operation that uninstalls a disabled module."""

from modules_app.hooks.config import AFTER_DELETE_HELM, BEFORE_DELETE_HELM
from modules_app.lifecycle import deployment, hook_runs, inputs, places, steps
from modules_app.models import Global, Module, Phase
from project.live import feed
from project.operations import kinds
from project.operations.kinds import Done, Outcome, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm.commands import CHANGE_TIMEOUT


def inputs_of(shared: Global, module: Module) -> dict[str, str]:
    """A removal that someone cancelled comes back only when one of these changes."""
    return {inputs.START: str(shared.epoch), "asked": str(module.removal_is_asked)}


def request(shared: Global, module: Module, parent: Operation) -> Operation:
    module.requested_with = inputs_of(shared, module)
    return steps.submit(KIND, module, title=f"Remove module {module.name}", cause=module.reason, parent=parent)


def _prepare(run: Run, module: Module) -> Outcome:
    if plan := deployment.removal_plan(module.name, run.masker):
        run.record_plan(plan)
    if not module.removal_is_asked and not run.operation.approved_by:
        return Wait(
            "Nobody asked for this: the module was found disabled, or the ConfigMap lost keys. "
            f"Approve to uninstall it, or set {module.key}Enabled to true to keep it.",
            for_approval=True,
        )
    # Disabling is how people get rid of a broken module, so a hook that cannot even be loaded does not stop it.
    for problem in hook_runs.load(run, module):
        run.log(str(problem))
    approval = f"Approved by {run.operation.approved_by}." if run.operation.approved_by else ""
    return Done(approval, skip=() if plan else (BEFORE_DELETE_HELM,))


def _forget(run: Run, module: Module) -> Outcome:
    with run.writing():
        module.hooks.all().delete()
        same = Module.objects.filter(id=module.id)
        same.update(patches=[], started_in=0, removal_is_asked=False)
        same.filter(phase=Phase.DELETING).update(phase=Phase.DISABLED)
        feed.publish(places.TOPIC, module.target)
    return Done()


def _step(name: str, title: str, step: steps.ModuleStep, *, is_final: bool = False) -> kinds.StepKind:
    """Once the release is gone the rest is final: a module that was enabled again meanwhile starts afresh."""
    guarded = steps.while_wanted(
        step, lambda module: is_final or module.phase == Phase.DELETING, "The module is no longer to be removed."
    )
    if name == "helm":
        return kinds.StepKind(name, title, guarded, kinds.HELM_POOL, CHANGE_TIMEOUT + 60)
    return kinds.StepKind(name, title, guarded, kinds.HOOKS_POOL, hook_runs.STEP_TIMEOUT)


KIND = kinds.register(
    kinds.Kind(
        "module.remove",
        steps=(
            _step("prepare", "Check that it is wanted", _prepare),
            _step(BEFORE_DELETE_HELM, "beforeDeleteHelm hooks", steps.hooks(BEFORE_DELETE_HELM)),
            _step("helm", "Uninstall with Helm", lambda run, module: deployment.uninstall(run, module.name)),
            _step(AFTER_DELETE_HELM, "afterDeleteHelm hooks", steps.hooks(AFTER_DELETE_HELM), is_final=True),
            _step("forget", "Forget its patches and hooks", _forget, is_final=True),
        ),
        page=steps.page,
        converges=True,
        on_settled=steps.on_settled,
    )
)
