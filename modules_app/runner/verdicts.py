"""The readiness hook and the settings check of a module-sdk executable, which answer a question about their module."""

from collections.abc import Callable

from modules_app.hooks.config import SCHEDULE
from modules_app.hooks.module_sdk import output
from modules_app.hooks.module_sdk.output import Verdict
from modules_app.hooks.process import SettingsRejected
from modules_app.models import Binding, Hook, Module, Scope
from modules_app.runner import module_resource, queues, records, scripts
from modules_app.runner.invocation import Invocation
from modules_app.values.layers import Layers
from project.common.errors import Problem
from project.common.masking import Masker
from project.operations.run import Run
from project.processes import children
from project.storage.transactions import storable


def probe(run: Run, scope: Scope, invocation: Invocation, apply: Callable[[], None]) -> None:
    """Runs a readiness hook. Its verdict counts even if its patch cannot be applied, as during a freeze."""
    hook, obstacle = invocation.hook, module_resource.Obstacle()
    try:
        obstacle = module_resource.prepare(run, hook.owner_name)
        invocation.call(run, scripts.QUESTION_TIMEOUT, run.log).checked()
        verdict = output.of_readiness(invocation.read_outputs(scope.key).objects)
    except Problem as problem:
        hint = f"\n{module_resource.UNSERVED}" if obstacle.is_unserved and "module resource" in str(problem) else ""
        _note(run, hook, Verdict(False, f"{problem}{hint}"))
        raise
    _note(run, hook, verdict or Verdict(not obstacle.silences, obstacle.silences))
    apply()


def probe_soon(module: Module) -> None:
    """After a run, since a `ready` from before it may be about the old release. Inside a transaction."""
    for hook in module.hooks.all():
        if hook.is_readiness:
            Hook.objects.filter(id=hook.id, passed=True).update(passed=None)
            if binding := hook.bindings.filter(family=SCHEDULE, state=Binding.State.ACTIVE).first():
                queues.tick(binding, "The module has run")


def check_settings(run: Run, invocation: Invocation) -> None:
    result = invocation.call(run, scripts.QUESTION_TIMEOUT, run.log)
    _note(run, invocation.hook, Verdict(not result.problem, result.warnings))
    result.checked()


def settings_checks(scope: Scope) -> list[Hook]:
    hooks = scope.hooks.all() if isinstance(scope, Module) else ()
    return [hook for hook in hooks if hook.is_settings_check and hook.may_run]


def on_unsaved(scope: Scope, layers: Layers, masker: Masker) -> list[str]:
    """Notes for a plan. Raises if a check rejects the settings, but not if it is broken: they may be the cure."""
    notes = []
    masker.learn_values(layers.unpatched).learn_secrets(scope.secrets_in(layers.unpatched))
    for hook in settings_checks(scope):
        try:
            script = scripts.for_hook(hook, children.Unconditional(), scripts.QUESTION_TIMEOUT)
            (result := script.exchange({"SETTINGS_PATH": layers.unpatched}, ())).checked()
        except SettingsRejected as rejection:
            raise SettingsRejected(masker.text(str(rejection))) from None
        except Problem as problem:
            notes.append(f"The settings could not be checked, and are applied only once they are. {problem}")
        else:
            notes += [f"{hook.name} warns: {result.warnings}"] if result.warnings else []
    return [masker.text(note) for note in notes]


def _note(run: Run, hook: Hook, verdict: Verdict) -> None:
    remark = storable(run.masker.text(verdict.remark))
    with run.writing():
        same = Hook.objects.filter(id=hook.id)
        if same.values_list("passed", "remark").first() != (verdict.passed, remark):
            same.update(passed=verdict.passed, remark=remark)
            records.announce(hook.owner)
