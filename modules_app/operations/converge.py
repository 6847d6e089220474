"""The operation that compares what is wanted with what was last requested, and starts module operations in order.

It keeps no list of changes. Each module remembers the inputs that it was last run with, and stays due until a converge
has succeeded. So one that is replaced or interrupted at any point loses nothing. For the same reason what it starts are
no children of it: they go on when it is replaced.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from django.conf import settings
from django.db.models import F, Q

from modules_app.config import inputs, places
from modules_app.hooks.config import AFTER_ALL, BEFORE_ALL, ON_STARTUP
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Phase
from modules_app.operations import (
    crd_steps,
    enable_step,
    load_step,
    not_applied,
    remove_module,
    run_global_hooks,
    run_module,
    steps,
)
from modules_app.operations.requests import ConvergeMemo, ConvergeRequest, ConvergeRun
from modules_app.plan import unchanged
from modules_app.runner import registry, scripts
from project.accounts.roles import Actor
from project.clusters import observing
from project.common import waves
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import changed_paths
from project.operations import kinds, waking
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import UNFINISHED, Operation, State
from project.storage.transactions import writing

# Nobody else can write meanwhile.
REQUESTS_PER_TRANSACTION = 50


@writing()
def request(
    cause: str,
    actor: Actor | None = None,
    parent: Operation | None = None,
    agreed: ConvergeRequest | None = None,
    namespaces: Collection[str] = (),
    *,
    is_for_edits: bool = False,
) -> Operation:
    """With `is_for_edits` it looks only at what `journal.mark_due` has marked, in the same transaction."""
    if not is_for_edits:
        Global.objects.update(is_all_due=True)
    return operations.submit(
        KIND,
        target=Target(places.TOPIC),
        title="Converge modules",
        lanes={steps.CONVERGE_LANE: EXCLUSIVE},
        request=agreed,
        cause=cause,
        actor=actor,
        parent=parent,
        namespaces=namespaces,
        supersede_key="converge",
    )


def ask_for_reload() -> None:
    """The next converge runs `beforeAll`, every module and `afterAll`, whatever has changed."""
    Global.objects.update(reloads=F("reloads") + 1)


def _needs_reload(shared: Global) -> bool:
    return shared.reloads != shared.reloads_served or inputs.of_global(shared) != shared.reloaded_with


def _before_all(run: ConvergeRun) -> Outcome:
    """Here a pass begins. It asks each module once, and what changes after that waits for the next pass."""
    if BEFORE_ALL not in (memo := run.memo).awaited:
        shared = Global.get()
        memo.reloading, memo.reloads = _needs_reload(shared) or not shared.is_settled, shared.reloads
        memo.asked, memo.passed = [], []
        if memo.reloading and not shared.is_all_due:
            return load_step.widen(run, "Something global changed too.")
    return run_global_hooks.await_binding(run, BEFORE_ALL) if memo.reloading else Skipped("Nothing global changed.")


def _settle(run: ConvergeRun) -> Outcome:
    if not (shared := Global.get()).is_all_due:
        if not enable_step.settle_edited(run, shared):
            return load_step.widen(run, "The set of enabled modules changes.")
        return Done(f"{len(shared.enabled_modules)} enabled.")
    enable_step.settle_all(run, shared)
    shared = Global.get()
    if not run.memo.reloading and inputs.of_global(shared) != shared.reloaded_with:
        if registry.bound_to(shared, BEFORE_ALL):
            return Repeat(BEFORE_ALL, "The set of enabled modules changed.")
        run.memo.reloading = True
    with run.writing():
        run.memo.reloaded_with = inputs.of_global(shared)
        run.remember()
        Global.objects.update(is_settled=True)
    return Done(f"{len(shared.enabled_modules)} enabled.")


def _holds_back(module: Module) -> bool:
    """Whether the modules after it have to wait."""
    if settings.STRICT_ORDER and not observing.is_on():
        return module.is_held or module.phase not in (Phase.READY, Phase.DISABLED)
    operation = module.operation
    return bool(module.awaited_from and operation and not operation.is_finished and not operation.paused_by)


def _groups_left(run: ConvergeRun, modules: list[Module], kind: kinds.Kind) -> Iterator[tuple[int, list[Module]]]:
    named = {module.name: module for module in modules}
    orders = {order for name, order in run.memo.passed if name == kind.name}
    passed = (module.name for module in modules if module.order in orders)
    for wave in waves.ahead(waves.by_rank({module.name: module.order for module in modules}), passed):
        yield named[wave[0]].order, [named[name] for name in wave]


def _in_order(
    run: ConvergeRun, modules: list[Module], kind: kinds.Kind, ask: Callable[[Module], None], verb: str
) -> Outcome:
    """Requests what is due for one order number at a time. The caller is inside a transaction."""
    memo, requests = run.memo, 0
    for order, group in _groups_left(run, modules, kind):
        for module in _unasked(run, group):
            if requests == REQUESTS_PER_TRANSACTION:
                return Wait(f"Starting the modules with number {order}.", seconds=0)
            memo.asked.append(module.name)
            earlier = module.operation_id
            ask(module)
            requests += module.operation_id != earlier
        if waited_for := [module.name for module in group if _holds_back(module)]:
            is_crowd = len(waited_for) > steps.MOST_NAMED
            return Wait(f"Waiting for {f'the modules with number {order}' if is_crowd else ', '.join(waited_for)}.")
        memo.passed.append((kind.name, order))
    started = run.operation.children.filter(kind=kind.name).order_by("id").values_list("target", flat=True)
    names = dict.fromkeys(Target.parse(target).name for target in started)
    return Done(f"{verb} {', '.join(names)}.") if names else Skipped("Nothing to do.")


def _unasked(run: ConvergeRun, group: list[Module]) -> list[Module]:
    asked = set(run.memo.asked)
    return [module for module in group if module.name not in asked and not module.is_held]


def _request_run(up_to_date: unchanged.Verified, run: ConvergeRun, shared: Global, module: Module) -> None:
    if not module.enabled:
        _request_removal(run, shared, module)
    elif up_to_date.passes_over(shared, module):
        run.log(f"{module.name} is up to date, and has no hooks to run.")
    elif changed := inputs.changed_since_request(shared, module):
        if inputs.START in changed and module.requested_with:
            changed = [inputs.START]
        elif module.phase in (Phase.DISABLED, Phase.DELETING):
            changed = [module.reason.removesuffix(".")]
        cause = [each for each in changed if each != inputs.RELOAD] or changed
        run_module.request(shared, module, f"{cause[0]}.", parent=run.operation)
    elif module.operation and not module.operation.is_finished:  # it may wait for the global values
        waking.wake(module.operation.topic)


def _request_removal(run: ConvergeRun, shared: Global, module: Module) -> None:
    if module.requested_with != remove_module.inputs_of(shared, module):
        remove_module.request(shared, module, run.operation)


def _remove(run: ConvergeRun) -> Outcome:
    if not (run.memo.asked or Module.objects.filter(phase=Phase.DELETING).exists()):
        return Skipped("Nothing to do.")
    with run.writing():
        shared = Global.get()
        going = Module.objects.due(shared).with_operation().filter(enabled=False, phase=Phase.DELETING).reverse()
        ask = partial(_request_removal, run, shared)
        return _in_order(run, list(going), remove_module.KIND, ask, "Removed")


def _wanted(shared: Global) -> list[Module]:
    """In a strict order, one that is not due may still hold back one that is."""
    modules = Module.objects.present() if settings.STRICT_ORDER else Module.objects.due(shared)
    return list(modules.with_operation().exclude(enabled=False))


def _next_to_pass_over(run: ConvergeRun, shared: Global) -> Iterator[Module]:
    """No further than the first number that has work to do, since that may change what later modules find."""
    for _, group in _groups_left(run, _wanted(shared), run_module.KIND):
        due = [module for module in _unasked(run, group) if inputs.changed_since_request(shared, module)]
        yield from (eligible := unchanged.eligible_among(shared, due))
        if len(eligible) < len(due) or any(map(_holds_back, group)):
            return


def _run(run: ConvergeRun) -> Outcome:
    up_to_date = unchanged.Verified()
    if run.memo.reloading:
        up_to_date = unchanged.verify(shared := Global.get(), list(_next_to_pass_over(run, shared)))
    with run.writing():
        shared = Global.get()
        return _in_order(run, _wanted(shared), run_module.KIND, partial(_request_run, up_to_date, run, shared), "Ran")


def _after_all(run: ConvergeRun) -> Outcome:
    if not (memo := run.memo).reloading:
        return Skipped("Nothing global changed.")
    if AFTER_ALL not in memo.awaited:
        shared = Global.get()
        memo.global_values, memo.reloads_before = shared.layers.document, shared.reloads
    if isinstance(outcome := run_global_hooks.await_binding(run, AFTER_ALL), Wait):
        return outcome
    shared = Global.get()
    changed = list(changed_paths(memo.global_values, shared.layers.document))
    if changed and shared.reloads == memo.reloads_before:  # otherwise another hook has asked for a reload
        steps.require_settling(run, changed, AFTER_ALL)
        with run.writing():
            ask_for_reload()
        return Repeat(BEFORE_ALL, f"They changed {', '.join(changed)}.")
    with run.writing():
        Global.objects.update(reloaded_with=memo.reloaded_with, reloads_served=memo.reloads)
    return outcome


def _check(run: ConvergeRun) -> Outcome:
    """Failing here is what has `enabled` scripts tried again."""
    with run.writing():
        not_applied.note_overrides(shared := Global.get())
        Module.objects.filter(stopped_in__lte=run.operation.id).update(stopped_in=None)
    answered = Module.objects.due(shared).values_list("script_error", "problem")
    if errors := [error for error, problem in answered if error and not problem]:
        raise Problem("\n".join(errors))
    return Done()


def _on_settled(operation: Operation) -> None:
    if operation.state in (State.PAUSED, State.CANCELLED) and not operation.superseded_by_id:
        not_applied.note_stopped(operation)
    if operation.is_finished or operation.error:
        waking.wake(steps.OUTCOMES)
    if (seconds := steps.seconds_to_success(operation)) is None:
        return
    shared = Global.get()
    # What another converge was requested for may have come too late for this one. It stays due if that is cancelled.
    others = Operation.objects.filter(Q(id__gt=operation.id) | Q(state__in=UNFINISHED), kind=steps.CONVERGE)
    is_last = not others.exists()
    Global.objects.update(converged_in=shared.epoch, is_all_due=shared.is_all_due and not is_last)
    activation = "OperatorStartup" if not shared.has_converged else "ReloadAllModules"
    metrics.record(
        metrics.count(f"{metrics.ADDON}convergence_seconds", seconds, activation=activation),
        metrics.count(f"{metrics.ADDON}convergence_total", activation=activation),
    )
    if is_last:
        Module.objects.filter(is_edited=True).update(is_edited=False)
    if shared.reloads != shared.reloads_served and not others.unfinished().exists():
        request("A hook changed global values during the last converge.")


_STEPS: tuple[kinds.StepKind[ConvergeRequest, ConvergeMemo], ...] = (
    kinds.StepKind(load_step.LOAD, "Read the folders and the ConfigMap", load_step.load),
    kinds.StepKind(ON_STARTUP, "Global onStartup hooks", lambda run: run_global_hooks.await_binding(run, ON_STARTUP)),
    kinds.StepKind(steps.SYNCHRONIZE, steps.SYNCHRONIZE_TITLE, lambda run: steps.synchronize(run, Global.get())),
    kinds.StepKind(BEFORE_ALL, "Global beforeAll hooks", _before_all),
    kinds.StepKind("settle", "Settle which modules are enabled", _settle, timeout=scripts.STEP_TIMEOUT),
    kinds.StepKind("crds", "Install CRDs", crd_steps.install_all, timeout=scripts.STEP_TIMEOUT),
    kinds.StepKind("remove", "Remove disabled modules", _remove),
    kinds.StepKind("run", "Run changed modules in order", _run),
    kinds.StepKind(AFTER_ALL, "Global afterAll hooks", _after_all, retry_from=BEFORE_ALL),
    kinds.StepKind("check", "Check that every script answered", _check, retry_from=BEFORE_ALL),
)
KIND = kinds.register(
    kinds.Kind(
        steps.CONVERGE,
        # Only one runs at a time, and every save and disabling waits for it.
        steps=tuple(replace(step, is_brief=True) for step in _STEPS),
        request=ConvergeRequest,
        memo=ConvergeMemo,
        page=steps.page,
        converges=True,
        on_settled=_on_settled,
    )
)
