"""The operation that compares what is wanted with what was last requested, and starts module operations in order.

It keeps no list of changes. Each module remembers the inputs that it was last run with, so a converge that is replaced
or interrupted at any point loses nothing.
"""

from itertools import groupby

from django.conf import settings
from django.db.models import F

from modules_app.hooks.config import AFTER_ALL, BEFORE_ALL, ON_STARTUP
from modules_app.lifecycle import global_hooks, hook_runs, inputs, loading, places, removing, running, settling, steps
from modules_app.models import Global, Module, Phase
from project.accounts.roles import Actor
from project.common.errors import Problem
from project.common.trees import changed_paths
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.operations.run import Run


def request(cause: str, actor: Actor | None = None) -> Operation:
    return operations.submit(
        KIND,
        target=places.TOPIC,
        title="Converge modules",
        lanes={"converge": EXCLUSIVE},
        cause=cause,
        actor=actor,
        supersede_key="converge",
    )


def _start(run: Run) -> Outcome:
    shared = Global.get()
    if shared.started_in == shared.epoch and not run.memo.get(ON_STARTUP):
        return Skipped("They have run already.")
    outcome = global_hooks.await_binding(run, ON_STARTUP)
    if isinstance(outcome, Skipped):
        with run.writing():
            Global.objects.update(started_in=shared.epoch)
    return outcome


def _needs_reload() -> bool:
    shared = Global.get()
    return inputs.of_global(shared) != shared.reloaded_with


def _before_all(run: Run) -> Outcome:
    if not run.memo.get(BEFORE_ALL):
        run.remember(reloading=_needs_reload())
    return global_hooks.await_binding(run, BEFORE_ALL) if run.memo["reloading"] else Skipped("Nothing global changed.")


def _settle(run: Run) -> Outcome:
    enabled = settling.settle(run)
    if not run.memo["reloading"] and _needs_reload():
        if hook_runs.bound_to(Global.get(), BEFORE_ALL):
            return Repeat(BEFORE_ALL, "The set of enabled modules changed.")
        run.remember(reloading=True)
    return Done(f"{len(enabled)} enabled.")


def _holds_back(module: Module) -> bool:
    """Whether the modules after it have to wait."""
    if settings.STRICT_ORDER:
        return module.is_held or module.phase not in (Phase.READY, Phase.DISABLED)
    return bool(module.operation and not module.operation.is_finished and not module.operation.has_waited)


def _in_order(run: Run, modules: list[Module], verb: str) -> Outcome:
    """Requests what is due for one order number at a time. The caller is inside a transaction."""
    shared = Global.get()
    for _, same_order in groupby(modules, lambda module: module.order):
        group = list(same_order)
        for module in group:
            if not module.is_held:
                (_request_run if module.enabled else _request_removal)(run, shared, module)
        if waited_for := [module.name for module in group if _holds_back(module)]:
            return Wait(f"Waiting for {', '.join(waited_for)}.")
    kind = running.KIND if verb == "Ran" else removing.KIND
    started = run.operation.children.filter(kind=kind.name).order_by("id").values_list("target", flat=True)
    names = dict.fromkeys(target.removeprefix("module:") for target in started)
    return Done(f"{verb} {', '.join(names)}.") if names else Skipped("Nothing to do.")


def _request_run(run: Run, shared: Global, module: Module) -> None:
    wanted, last = inputs.of_run(shared, module), module.requested_with
    if changed := [cause for cause, fingerprint in wanted.items() if last.get(cause) != fingerprint]:
        if inputs.START in changed:
            changed = [inputs.START]
        elif module.phase in (Phase.DISABLED, Phase.DELETING):
            changed = [module.reason.removesuffix(".")]
        running.request(shared, module, f"{'. '.join(changed)}.", parent=run.operation)


def _request_removal(run: Run, shared: Global, module: Module) -> None:
    if module.requested_with != removing.inputs_of(shared, module):
        removing.request(shared, module, run.operation)


def _modules(**which: object) -> list[Module]:
    modules = Module.objects.exclude(path="").filter(**which).select_related("operation")
    return list(modules.defer("operation__request", "operation__plan", "operation__memo"))


def _remove(run: Run) -> Outcome:
    with run.writing():
        return _in_order(run, _modules(enabled=False, phase=Phase.DELETING)[::-1], "Removed")


def _run(run: Run) -> Outcome:
    with run.writing():
        return _in_order(run, [module for module in _modules() if module.enabled is not False], "Ran")


def _after_all(run: Run) -> Outcome:
    if not run.memo["reloading"]:
        return Skipped("Nothing global changed.")
    if not run.memo.get(AFTER_ALL):
        shared = Global.get()
        run.remember(global_values=shared.patched, reloaded_with=inputs.of_global(shared))
    if isinstance(outcome := global_hooks.await_binding(run, AFTER_ALL), Wait):
        return outcome
    if changed := list(changed_paths(run.memo["global_values"], Global.get().patched)):
        running.require_settling(run, changed, AFTER_ALL)
        with run.writing():
            Global.objects.update(reloads=F("reloads") + 1)
        return Repeat(BEFORE_ALL, f"They changed {', '.join(changed)}.")
    with run.writing():
        Global.objects.update(reloaded_with=run.memo["reloaded_with"])
    return outcome


def _check(run: Run) -> Outcome:
    """Failing here is what has `enabled` scripts tried again."""
    if errors := [module.script_error for module in _modules() if module.script_error and not module.problem]:
        raise Problem("\n".join(errors))
    return Done()


KIND = kinds.register(
    kinds.Kind(
        steps.CONVERGE,
        steps=(
            kinds.StepKind("load", "Read the folders and the ConfigMap", loading.load),
            kinds.StepKind(ON_STARTUP, "Global onStartup hooks", _start),
            kinds.StepKind(BEFORE_ALL, "Global beforeAll hooks", _before_all),
            kinds.StepKind("settle", "Settle which modules are enabled", _settle, timeout=hook_runs.STEP_TIMEOUT),
            kinds.StepKind("remove", "Remove disabled modules", _remove),
            kinds.StepKind("run", "Run changed modules in order", _run),
            kinds.StepKind(AFTER_ALL, "Global afterAll hooks", _after_all, retry_from=BEFORE_ALL),
            kinds.StepKind("check", "Check that every script answered", _check, retry_from=BEFORE_ALL),
        ),
        page=steps.page,
        converges=True,
    )
)
