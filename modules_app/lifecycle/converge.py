"""The operation that compares what is wanted with what was last requested, and starts module operations in order.

It keeps no list of changes. Each module remembers the inputs that it was last run with, so a converge that is replaced
or interrupted at any point loses nothing.
"""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import groupby

from django.conf import settings
from django.db.models import F

from modules_app.execution import registry, scripts
from modules_app.hooks.config import AFTER_ALL, BEFORE_ALL, ON_STARTUP
from modules_app.lifecycle import (
    global_hooks,
    inputs,
    loading,
    module_crds,
    places,
    removing,
    running,
    settling,
    steps,
    synchronizing,
    unapplied,
    unchanged,
)
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Phase
from project.accounts.roles import Actor
from project.common.errors import Problem
from project.common.trees import Tree, changed_paths
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation, State
from project.operations.run import Run

# Nobody else can write meanwhile, not even to renew a lease.
REQUESTS_PER_TRANSACTION = 50


def request(
    cause: str,
    actor: Actor | None = None,
    parent: Operation | None = None,
    agreed: Tree | None = None,
    namespaces: Collection[str] = (),
) -> Operation:
    return operations.submit(
        KIND,
        target=places.TOPIC,
        title="Converge modules",
        lanes={"converge": EXCLUSIVE},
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


def _before_all(run: Run) -> Outcome:
    """Here a pass begins. It asks each module once, and what changes after that waits for the next pass."""
    if not run.memo.get(BEFORE_ALL):
        shared = Global.get()
        reloading = _needs_reload(shared) or not shared.is_settled
        run.remember(reloading=reloading, reloads=shared.reloads, asked=[], passed=[])
    return global_hooks.await_binding(run, BEFORE_ALL) if run.memo["reloading"] else Skipped("Nothing global changed.")


def _settle(run: Run) -> Outcome:
    enabled = settling.settle(run)
    shared = Global.get()
    if not run.memo["reloading"] and inputs.of_global(shared) != shared.reloaded_with:
        if registry.bound_to(shared, BEFORE_ALL):
            return Repeat(BEFORE_ALL, "The set of enabled modules changed.")
        run.remember(reloading=True)
    with run.writing():
        run.remember(reloaded_with=inputs.of_global(shared))
        Global.objects.update(is_settled=True)
    return Done(f"{len(enabled)} enabled.")


def _holds_back(module: Module) -> bool:
    """Whether the modules after it have to wait."""
    if settings.STRICT_ORDER and not settings.OBSERVE:
        return module.is_held or module.phase not in (Phase.READY, Phase.DISABLED)
    operation = module.operation
    return bool(module.awaited_from and operation and not operation.is_finished and not operation.paused_by)


def _groups_left(run: Run, modules: list[Module], kind: kinds.Kind) -> Iterator[tuple[int, list[Module]]]:
    for order, same_order in groupby(modules, lambda module: module.order):
        if [kind.name, order] not in run.memo["passed"]:
            yield order, list(same_order)


def _in_order(
    run: Run, modules: list[Module], kind: kinds.Kind, ask: Callable[[Run, Global, Module], None], verb: str
) -> Outcome:
    """Requests what is due for one order number at a time. The caller is inside a transaction."""
    shared, asked, passed = Global.get(), run.memo["asked"], run.memo["passed"]
    requests = 0
    for order, group in _groups_left(run, modules, kind):
        for module in group:
            if not module.is_held and module.name not in asked:
                if requests == REQUESTS_PER_TRANSACTION:
                    run.remember(asked=asked, passed=passed)
                    return Wait(f"Starting the modules with number {order}.", seconds=0)
                asked.append(module.name)
                earlier = module.operation_id
                ask(run, shared, module)
                requests += module.operation_id != earlier
        if waited_for := [module.name for module in group if _holds_back(module)]:
            run.remember(asked=asked, passed=passed)
            is_crowd = len(waited_for) > steps.MOST_NAMED
            return Wait(f"Waiting for {f'the modules with number {order}' if is_crowd else ', '.join(waited_for)}.")
        passed.append([kind.name, order])
    started = run.operation.children.filter(kind=kind.name).order_by("id").values_list("target", flat=True)
    names = dict.fromkeys(target.removeprefix("module:") for target in started)
    return Done(f"{verb} {', '.join(names)}.") if names else Skipped("Nothing to do.")


def _request_run(up_to_date: unchanged.Verified, run: Run, shared: Global, module: Module) -> None:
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
        running.request(shared, module, f"{cause[0]}.", parent=run.operation)
    elif module.operation and not module.operation.is_finished:  # it may wait for the global values
        operations.wake(id=module.operation.id)


def _request_removal(run: Run, shared: Global, module: Module) -> None:
    if module.requested_with != removing.inputs_of(shared, module):
        removing.request(shared, module, run.operation)


def _modules(**which: object) -> list[Module]:
    modules = Module.objects.exclude(path="").filter(**which).select_related("operation")
    return list(modules.defer("operation__request", "operation__plan", "operation__memo"))


def _remove(run: Run) -> Outcome:
    with run.writing():
        return _in_order(
            run, _modules(enabled=False, phase=Phase.DELETING)[::-1], removing.KIND, _request_removal, "Removed"
        )


def _wanted() -> list[Module]:
    return [module for module in _modules() if module.enabled is not False]


def _next_to_pass_over(run: Run, shared: Global) -> Iterator[Module]:
    """No further than the first number that has work to do, since that may change what later modules find."""
    asked = set(run.memo["asked"])
    for _, group in _groups_left(run, _wanted(), running.KIND):
        unasked = (module for module in group if not module.is_held and module.name not in asked)
        due = [module for module in unasked if inputs.changed_since_request(shared, module)]
        yield from (eligible := unchanged.eligible_among(shared, due))
        if len(eligible) < len(due) or any(map(_holds_back, group)):
            return


def _run(run: Run) -> Outcome:
    shared = Global.get()
    up_to_date = unchanged.verify(shared, list(_next_to_pass_over(run, shared)) if run.memo["reloading"] else [])
    with run.writing():
        return _in_order(run, _wanted(), running.KIND, partial(_request_run, up_to_date), "Ran")


def _after_all(run: Run) -> Outcome:
    if not run.memo["reloading"]:
        return Skipped("Nothing global changed.")
    if not run.memo.get(AFTER_ALL):
        run.remember(global_values=Global.get().layers.document, reloads_before=Global.get().reloads)
    if isinstance(outcome := global_hooks.await_binding(run, AFTER_ALL), Wait):
        return outcome
    shared = Global.get()
    changed = list(changed_paths(run.memo["global_values"], shared.layers.document))
    if changed and shared.reloads == run.memo["reloads_before"]:  # otherwise another hook has asked for a reload
        running.require_settling(run, changed, AFTER_ALL)
        with run.writing():
            ask_for_reload()
        return Repeat(BEFORE_ALL, f"They changed {', '.join(changed)}.")
    with run.writing():
        Global.objects.update(reloaded_with=run.memo["reloaded_with"], reloads_served=run.memo["reloads"])
    return outcome


def _check(run: Run) -> Outcome:
    """Failing here is what has `enabled` scripts tried again."""
    with run.writing():
        unapplied.note_overrides(Global.get())
        Module.objects.exclude(stopped_in=None).update(stopped_in=None)
    if errors := [module.script_error for module in _modules() if module.script_error and not module.problem]:
        raise Problem("\n".join(errors))
    return Done()


def _on_settled(operation: Operation) -> None:
    if operation.state in (State.PAUSED, State.CANCELLED) and not operation.superseded_by_id:
        unapplied.note_stopped(operation)
    if operation.is_finished or operation.error:
        operations.wake(kind=steps.CONFIGURE)
    if operation.state != State.SUCCEEDED or not operation.started_at or not operation.finished_at:
        return
    shared = Global.get()
    Global.objects.update(converged_in=shared.epoch)
    activation = "OperatorStartup" if not shared.has_converged else "ReloadAllModules"
    seconds = (operation.finished_at - operation.started_at).total_seconds()
    metrics.record(
        metrics.count(f"{metrics.ADDON}convergence_seconds", seconds, activation=activation),
        metrics.count(f"{metrics.ADDON}convergence_total", activation=activation),
    )
    if shared.reloads != shared.reloads_served and not Operation.objects.unfinished().filter(kind=steps.CONVERGE):
        request("A hook changed global values during the last converge.")


KIND = kinds.register(
    kinds.Kind(
        steps.CONVERGE,
        steps=(
            kinds.StepKind("load", "Read the folders and the ConfigMap", loading.load),
            kinds.StepKind(
                ON_STARTUP, "Global onStartup hooks", lambda run: global_hooks.await_binding(run, ON_STARTUP)
            ),
            kinds.StepKind(steps.SYNCHRONIZE, synchronizing.TITLE, lambda run: synchronizing.step(run, Global.get())),
            kinds.StepKind(BEFORE_ALL, "Global beforeAll hooks", _before_all),
            kinds.StepKind("settle", "Settle which modules are enabled", _settle, timeout=scripts.STEP_TIMEOUT),
            kinds.StepKind("crds", "Install CRDs", module_crds.install_all, timeout=scripts.STEP_TIMEOUT),
            kinds.StepKind("remove", "Remove disabled modules", _remove),
            kinds.StepKind("run", "Run changed modules in order", _run),
            kinds.StepKind(AFTER_ALL, "Global afterAll hooks", _after_all, retry_from=BEFORE_ALL),
            kinds.StepKind("check", "Check that every script answered", _check, retry_from=BEFORE_ALL),
        ),
        page=steps.page,
        converges=True,
        on_settled=_on_settled,
    )
)
