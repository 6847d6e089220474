"""The operation that uninstalls a disabled module."""

from modules_app.config import inputs, places
from modules_app.hooks.config import AFTER_DELETE_HELM, BEFORE_DELETE_HELM
from modules_app.models import Global, Module, Phase
from modules_app.operations import consent, failed_upgrades, helm_steps, steps
from modules_app.operations.requests import ModuleRequest, RemoveMemo, RemoveRun
from modules_app.plan import one_module
from modules_app.runner import activation, module_resource, registry, scripts
from modules_app.runner.execution import run_binding
from project.clusters import observing
from project.controls import reach
from project.live import feed
from project.operations import kinds, losses
from project.operations.kinds import Done, Outcome, Wait
from project.operations.models import Operation
from project.operations.questions import Choice, Question, Type
from releases_app.plans import clearance
from releases_app.releases.operations.steps import APPLY_TIMEOUT


def inputs_of(shared: Global, module: Module) -> dict[str, str]:
    """A removal that someone cancelled comes back only when one of these changes."""
    return {
        inputs.START: str(shared.epoch),
        "asked": str(module.removal_is_asked),
        "maintenance": str(module.in_maintenance),
    }


def request(shared: Global, module: Module, parent: Operation) -> Operation:
    module.requested_with = inputs_of(shared, module)
    return steps.submit(KIND, module, title=f"Remove module {module.name}", cause=module.reason, parent=parent)


def _prepare(run: RemoveRun, module: Module) -> Outcome:
    plan = draft.plan if (draft := one_module.of_removal(module.name, run.masker)) else None
    if observing.is_on() and plan:
        if skipped := [hook.name for hook in Global.get().hooks if not hook.may_run]:
            plan.unknowns.append(f"These global hooks were not run, and might enable it: {', '.join(skipped)}.")
        helm_steps.note_observed(run, module, plan)
        return Done("Only planned, since Quarterdeck is observing.", skip=steps.remaining(run))
    if plan:
        clearance.record(run, plan)
    if waiting := _for_maintenance(run, module, is_installed=bool(plan)):
        return waiting
    if plan and (waiting := reach.clear(run, plan)):
        return waiting
    # An `enabled` script or a hook may decide otherwise than it did for the preview.
    if plan and module.config_flag is not False and consent.was_left_out(module.name):
        run.memo.was_left_out = True
        run.remember()
    if run.memo.was_left_out and not run.approver_of("unshown"):
        text = f"The plan did not show that this module goes too. {module.reason}"
        return kinds.ask(Question(Type.REMOVAL, "unshown", text, Choice(f"Uninstall {module.name} too")))
    approver = run.approver_of("unasked")
    if not module.removal_is_asked and not approver and not observing.is_on():
        text = "Nobody asked for this: the module was found disabled, or something that enabled it is gone."
        uninstall = Choice(f"Uninstall {module.name}")
        return kinds.ask(Question(Type.REMOVAL, "unasked", f"{text} {_how_to_keep(module)}", uninstall))
    if plan and (waiting := _for_dependants(run, module)):
        return waiting
    # Refusals are left to Helm's step, since a hook may remove their cause.
    if plan and (waiting := losses.question(run, plan.losses, consent.given().losses)):
        return waiting
    with run.writing():
        activation.suspend(module)
    # Disabling is how people get rid of a broken module, so a hook that cannot even be loaded does not stop it.
    for problem in registry.load(run, module).values():
        run.log(str(problem))
    approval = f"Approved by {approver}." if approver else ""
    return Done(approval, skip=() if plan else (BEFORE_DELETE_HELM,))


def _for_maintenance(run: RemoveRun, module: Module, *, is_installed: bool) -> Wait | None:
    why = f"It is disabled, but still installed. {helm_steps.IN_MAINTENANCE}" * (is_installed and module.in_maintenance)
    steps.show(run, module, not_applied=why)
    return Wait(why) if why else None


def _uninstall(run: RemoveRun, module: Module) -> Outcome:
    is_installed = module.in_maintenance and bool(places.release_of(module.name).history())
    return _for_maintenance(run, module, is_installed=is_installed) or helm_steps.uninstall(run, module.name)


def _for_dependants(run: RemoveRun, module: Module) -> Wait | None:
    if not (question := one_module.dependants(module.name)):  # so an approval covers only those that it names
        return None
    if answer := run.answer_to(question):
        run.log(f"{answer.by} approved it, although: {question}")
        return None
    uninstall = Choice(f"Uninstall {module.name} all the same")
    return kinds.ask(
        Question(Type.RISK, question, f"{question} {_how_to_keep(module)}", uninstall), steps.RECHECK_SECONDS
    )


def _how_to_keep(module: Module) -> str:
    if module.dropped_by:
        return f"To keep it, roll the source {module.source} back."
    return f"To keep it, set {module.key}Enabled to true."


def _forget(run: RemoveRun, module: Module) -> Outcome:
    if (module.is_guarded or module.setback) and not observing.is_on():
        failed_upgrades.clear(run, module.name)
    if module.readiness:
        module_resource.remove(run, module.name)
    with run.writing():
        registry.forget(module)
        same = Module.objects.filter(id=module.id)
        same.update(patches=[], removal_is_asked=False, crds_installed_with="", drift=[], would_change=None)
        same.update(overridden=[], not_applied="")
        same.filter(phase=Phase.DELETING).update(phase=Phase.DISABLED)
        if module.dropped_by:
            same.filter(phase=Phase.DISABLED).exclude(dropped_by="").delete()
        feed.publish(places.TOPIC, module.target)
    return Done()


def _step(
    name: str, title: str, step: steps.ModuleStep[ModuleRequest, RemoveMemo], *, is_final: bool = False
) -> kinds.StepKind:
    """Once the release is gone the rest is final: a module that was enabled again meanwhile starts afresh."""
    guarded = steps.while_wanted(
        step, lambda module: is_final or module.phase == Phase.DELETING, "The module is no longer to be removed."
    )
    if name == "helm":
        return kinds.StepKind(name, title, guarded, kinds.HELM_POOL, APPLY_TIMEOUT)
    return kinds.StepKind(name, title, guarded, kinds.HOOKS_POOL, scripts.STEP_TIMEOUT)


def _hooks(binding: str) -> steps.ModuleStep[ModuleRequest, RemoveMemo]:
    def step(run: RemoveRun, module: Module) -> Outcome:
        if run.operation.failures:  # the hook may have been mended or deleted since
            registry.load(run, module)
        return run_binding(run, module, binding)

    return step


def _displaces(removal: Operation, other: Operation) -> bool:
    """Disabling is how people end a module's hooks that hang. Helm and upgrade scripts are left to finish."""
    asked = Module.objects.filter(operation=removal, removal_is_asked=True)
    return steps.is_in_hooks(other) and other.target == removal.target and asked.exists() and not observing.is_on()


KIND = kinds.register(
    kinds.Kind(
        steps.REMOVE,
        steps=(
            _step("prepare", "Check that it is wanted", _prepare),
            _step(BEFORE_DELETE_HELM, "beforeDeleteHelm hooks", _hooks(BEFORE_DELETE_HELM)),
            _step("helm", "Uninstall with Helm", _uninstall),
            _step(AFTER_DELETE_HELM, "afterDeleteHelm hooks", _hooks(AFTER_DELETE_HELM), is_final=True),
            _step("forget", "Forget its patches and hooks", _forget, is_final=True),
        ),
        request=ModuleRequest,
        memo=RemoveMemo,
        page=steps.page,
        converges=True,
        is_remedy=True,
        displaces=_displaces,
        on_settled=steps.on_settled,
    )
)
