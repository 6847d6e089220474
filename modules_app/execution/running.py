"""Running hooks inside a step."""

from functools import partial

from django.conf import settings

from modules_app.bindings.snapshots import Reader
from modules_app.execution import registry, verdicts
from modules_app.execution.effects import Effects, OnChange
from modules_app.execution.invocation import Invocation
from modules_app.execution.records import Trigger
from modules_app.hooks import contexts
from modules_app.hooks.config import ON_STARTUP
from modules_app.lifecycle import inputs
from modules_app.models import Global, Hook, Module, Owner, Scope
from project.controls import reach
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.run import Run

SETTINGS_CHECK = "settingsCheck"


def execute(run: Run, owner: Owner, hook: Hook, trigger: Trigger, on_change: OnChange | None = None) -> None:
    scope, values = owner if isinstance(owner, Scope) else None, {}
    if scope:
        scope.refresh_from_db()
        shared = Global.get()
        values = {"values": inputs.values(shared, scope), "config_values": inputs.config_values(shared, scope)}
        values |= {"settings": scope.layers.unpatched} if hook.is_settings_check else {}
        run.masker.learn_secrets(inputs.secrets(shared, scope))
    invocation = Invocation(hook, trigger, values, run.masker)
    run.log(f"$ {hook.name}")
    effects = Effects(run, invocation, scope, on_change, partial(reach.require_unfrozen, run))
    with invocation.recorded(run.writing, run.operation):
        if hook.is_settings_check:
            verdicts.check_settings(run, invocation)
        elif scope and hook.is_readiness:
            verdicts.probe(run, scope, invocation, effects.apply)
        else:
            invocation.call(run, settings.HOOK_TIMEOUT, run.log)
            effects.apply()


def check_settings(run: Run, module: Module) -> None:
    for hook in verdicts.settings_checks(module):
        execute(run, module, hook, Trigger(SETTINGS_CHECK, [{"binding": SETTINGS_CHECK}]))


def run_binding(run: Run, owner: Owner, binding: str) -> Outcome:
    """In order, stopping at the first that fails."""
    bound = registry.bound_to(owner, binding)
    if not (hooks := [hook for hook in bound if hook.may_run]):
        return Skipped("Its hooks are not run while observing." if bound else "No hook is left to run.")
    for hook in hooks:
        run_bound(run, owner, hook, binding)
    return Done(", ".join(hook.short_name for hook in hooks))


def run_bound(run: Run, owner: Owner, hook: Hook, binding: str) -> None:
    epoch, snapshots = Global.current_epoch(), Reader(hook)
    context = contexts.for_lifecycle(hook.config, binding, snapshots.read)
    execute(run, owner, hook, Trigger(binding, context, secret_bindings=snapshots.secret_bindings))
    if binding == ON_STARTUP:
        with run.writing():
            Hook.objects.filter(id=hook.id).update(started_as=hook.incarnation(epoch))
