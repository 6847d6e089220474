"""Running hooks inside a step."""

from functools import partial

from django.conf import settings

from modules_app.config import inputs
from modules_app.hooks import contexts
from modules_app.hooks.config import ON_STARTUP
from modules_app.models import Global, Hook, Module, Owner, Scope
from modules_app.runner import registry, verdicts
from modules_app.runner.effects import Effects, OnChange
from modules_app.runner.invocation import Invocation
from modules_app.runner.records import Trigger
from modules_app.runner.snapshots import Reader
from project.controls import reach
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.run import Run

SETTINGS_CHECK = "settingsCheck"


def prepare(run: Run, owner: Owner, hook: Hook, trigger: Trigger) -> Invocation:
    """The owner has just been read."""
    values = {}
    if isinstance(owner, Scope):
        shared = owner if isinstance(owner, Global) else Global.get()
        values = {"values": inputs.values(shared, owner), "config_values": inputs.config_values(shared, owner)}
        values |= {"settings": owner.layers.unpatched} if hook.is_settings_check else {}
        run.masker.learn_secrets(inputs.secrets(shared, owner))
    return Invocation(hook, trigger, values, run.masker)


def call(run: Run, owner: Owner, invocation: Invocation, on_change: OnChange | None = None) -> None:
    """Runs the hook and applies what it wrote."""
    hook, scope = invocation.hook, owner if isinstance(owner, Scope) else None
    run.log(f"$ {hook.name}")
    effects = Effects(run, invocation, scope, on_change, partial(reach.require_unfrozen, run))
    if hook.is_settings_check:
        verdicts.check_settings(run, invocation)
    elif scope and hook.is_readiness:
        verdicts.probe(run, scope, invocation, effects.apply)
    else:
        invocation.call(run, settings.HOOK_TIMEOUT, run.log)
        effects.apply()


def execute(run: Run, owner: Owner, hook: Hook, trigger: Trigger) -> None:
    if isinstance(owner, Scope):
        owner.refresh_from_db()
    with (invocation := prepare(run, owner, hook, trigger)).recorded(run.writing, run.operation):
        call(run, owner, invocation)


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
