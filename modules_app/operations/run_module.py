"""The operation that runs an enabled module: its CRDs, its hooks and its chart."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from django.db.models import QuerySet

from modules_app.config import inputs, places
from modules_app.folders.chart import has_chart
from modules_app.hooks.config import AFTER_HELM, BEFORE_HELM, ON_STARTUP, ORDERED
from modules_app.models import Global, Hook, Module, Phase
from modules_app.operations import crd_steps, guard_steps, helm_steps, not_applied, steps
from modules_app.operations.requests import ModuleRun, RunMemo, RunRequest
from modules_app.plan import crd_folder
from modules_app.runner import activation, registry, scripts, verdicts
from modules_app.runner.execution import check_settings, run_binding
from project.accounts.roles import Actor
from project.clusters import observing
from project.common.errors import NotFound
from project.common.trees import Tree, changed_paths
from project.operations import kinds, waking
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait
from project.operations.models import Operation
from project.operations.stored import Unreadable
from project.storage.prepared import prepared
from releases_app.guards import sequence, step_events
from releases_app.plans import locks
from releases_app.releases.operations import guarded as upgrade_steps
from releases_app.releases.operations.steps import APPLY_TIMEOUT

READINESS = "a module is ready"  # a topic

_Work = Callable[[ModuleRun, Module], Outcome]
_hooks_of = prepared(lambda module: Hook.objects.filter(module=module))


def request(
    shared: Global,
    module: Module,
    cause: str,
    *,
    force: bool = False,
    asked: RunRequest | None = None,
    actor: Actor | None = None,
    parent: Operation | None = None,
    namespaces: Collection[str] = (),
) -> Operation:
    """`asked` is what a person asked for, and has agreed to."""
    has_started = module.requested_with.get(inputs.START) == str(shared.epoch)
    module.requested_with = inputs.of_run(shared, module)
    is_past_startup = has_started and module.phase in (Phase.CAN_RUN_HELM, Phase.READY)
    module.phase = Phase.CAN_RUN_HELM if is_past_startup else Phase.STARTUP
    asked = asked or RunRequest(module=module.name)
    afresh = asked.afresh
    if (replaced := module.operation) and not (replaced.is_finished or replaced.holds_lanes):
        with suppress(Unreadable):
            earlier = RunRequest.read(replaced.request)
            force |= earlier.force
            afresh |= earlier.afresh and not RunMemo.read(replaced.memo).afresh
    return steps.submit(
        kind_for(module),
        module,
        title=f"Run module {module.name}",
        cause=cause,
        request=asked.but(force=force, afresh=afresh, guarded=module.is_guarded),
        actor=actor,
        parent=parent,
        namespaces=namespaces,
    )


def kind_for(module: Module) -> kinds.Kind:
    """Only a guarded module gets the guard's steps."""
    if module.is_guarded:
        return KIND
    return replace(KIND, steps=tuple(step for step in KIND.steps if step.name not in guard_steps.STEPS))


def _prepare(run: ModuleRun, module: Module) -> Outcome:
    if not Global.get().is_settled:
        return Wait("Waiting for the global hooks to work out the global values.", on=(READINESS,))
    if module.requires and (waiting := _for_required(run, module)):
        return waiting
    steps.show(run, module, not_applied=not_applied.left_without_a_chart(module))
    module.layers.with_config(module.config_values, "The ConfigMap")  # it went unchecked while the module was off
    registry.load_all(run, module)
    run.memo.source_digest = module.source_digest
    if count := len(_hooks_of(module.id)):
        check_settings(run, module)
    if run.request.afresh and not run.memo.afresh:
        with run.writing():
            Module.objects.filter(id=module.id).update(patches=[])
            module.hooks.update(started_as="")
            activation.suspend(module)
            steps.set_phase(run, module, Phase.STARTUP)
            run.memo.afresh = True
            run.remember()
    bindings = (ON_STARTUP, BEFORE_HELM, AFTER_HELM)
    skipped = [name for name in bindings if not count or not registry.bound_to(module, name)]
    skipped += [] if crd_folder.are_due(module) else ["crds"]
    skipped += [] if has_chart(module.folder) or observing.is_on() else ["helm"]
    if not count:
        skipped.append(steps.SYNCHRONIZE)
        if module.phase != Phase.CAN_RUN_HELM or run.request.afresh:
            steps.set_phase(run, module, Phase.CAN_RUN_HELM)
    return Done(f"{count} hook{'' if count == 1 else 's'}.", skip=tuple(skipped))


def _for_required(run: ModuleRun, module: Module) -> Wait | None:
    phases = dict(Module.objects.filter(name__in=module.requires, enabled=True).values_list("name", "phase"))
    if not (missing := sorted({name for name in module.requires if phases.get(name) != Phase.READY})):
        return None
    off = ", ".join(name for name in missing if name not in phases)
    steps.show(run, module, not_applied=off and f"It requires {off}, and waits until that is enabled.")
    return Wait(f"Waiting for {', '.join(missing)}, which it requires, to be enabled and ready.", on=(READINESS,))


def _synchronize(run: ModuleRun, module: Module) -> Outcome:
    def on_wait(obstacle: activation.Obstacle) -> None:
        steps.set_phase(run, module, Phase.WAIT_FOR_SYNCHRONIZATION)
        if obstacle.is_trouble:
            steps.end_turn(run.operation)

    outcome = steps.synchronize(run, module, on_wait)
    if not isinstance(outcome, Wait) and module.phase != Phase.CAN_RUN_HELM:
        steps.set_phase(run, module, Phase.CAN_RUN_HELM)
    return outcome


def _deploy(run: ModuleRun, module: Module) -> Outcome:
    if run.request.guarded:
        return guard_steps.apply(run, module)
    if module.is_guarded and not observing.is_on():  # the converge that found this out requests another run
        return Done("The module has become guarded meanwhile.", skip=steps.remaining(run))
    return helm_steps.deploy(run, module, force=run.request.force)


def _after_helm(run: ModuleRun, module: Module) -> Outcome:
    before = {module.key: module.values}
    outcome = run_binding(run, module, AFTER_HELM)
    module.refresh_from_db()
    # A hook in a named queue may have changed them too, and then another run is coming anyway.
    if (changed := list(changed_paths(before, {module.key: module.values}))) and not _later_runs(
        module.target, run.operation.id
    ):
        steps.require_settling(run, changed, AFTER_HELM)
        return Repeat(BEFORE_HELM, f"They changed {', '.join(changed)}.")
    return outcome


@prepared
def _later_runs(target: str, than: int) -> QuerySet[Operation, int]:
    return (
        Operation.objects.unfinished().filter(kind=steps.RUN, target=target, id__gt=than).values_list("id", flat=True)
    )


def _finish(run: ModuleRun, module: Module) -> Outcome:
    with run.writing():
        if _later_runs(module.target, run.operation.id):
            return Skipped("Another run follows.")
        for hook in (hooks := _hooks_of(module.id)):
            if hook.failed_in in ORDERED:  # such as a delete hook, of a removal that was undone
                hook.clear_error()
                hook.save()
        not_applied.note_overrides(module)
        if hooks:
            verdicts.probe_soon(module)
        steps.set_phase(run, module, Phase.READY)
        waking.wake(READINESS)
    return Done()


def _unlock(run: ModuleRun) -> Outcome:
    return Done(locks.release_own(run, places.release_of(run.request.module)))


def _while_enabled(step: _Work) -> Callable[[ModuleRun], Outcome]:
    return steps.while_wanted(step, lambda module: bool(module.enabled), "The module was disabled meanwhile.")


def _step(name: str, title: str, step: _Work) -> kinds.StepKind:
    return kinds.StepKind(name, title, _while_enabled(step), kinds.HOOKS_POOL, scripts.STEP_TIMEOUT, "prepare")


def _helm_step(name: str, title: str, step: _Work) -> kinds.StepKind:
    def with_its_own_hooks(run: ModuleRun, module: Module) -> Outcome:
        if run.memo.source_digest != module.source_digest:  # or one version's chart would get another's values
            return Repeat("prepare", "Another version was installed meanwhile.")
        return step(run, module)

    return replace(_step(name, title, with_its_own_hooks), pool=kinds.HELM_POOL, timeout=APPLY_TIMEOUT)


def _announced(step: kinds.StepKind) -> kinds.StepKind:
    """Only an upgrade is announced, not each run that finds nothing to do."""

    def subject(run: ModuleRun) -> tuple[str, Tree]:
        if not run.memo.guard:
            raise NotFound("There is no upgrade.")
        return upgrade_steps.subject(places.release_of(run.request.module))

    return step_events.announced(step, subject)


_PREMISES = _helm_step(guard_steps.PREMISES, "Check the premises", guard_steps.check_premises)
_GUARDED = sequence.around(
    _helm_step("helm", "Apply the chart with Helm", _deploy),
    _while_enabled,
    pre=guard_steps.guarded(upgrade_steps.pre_upgrade),
    post=guard_steps.guarded(upgrade_steps.post_upgrade),
    gate=guard_steps.guarded(upgrade_steps.health_gate),
    commit=guard_steps.commit,
)
_UNDO = kinds.StepKind(guard_steps.UNDO, "Unlock, and roll back by policy", guard_steps.clean_up)
KIND = kinds.register(
    kinds.Kind(
        steps.RUN,
        steps=(
            _step("prepare", "Load hooks", _prepare),
            _step("crds", "Install CRDs", crd_steps.install),
            _step(ON_STARTUP, "onStartup hooks", lambda run, module: run_binding(run, module, ON_STARTUP)),
            _step(steps.SYNCHRONIZE, steps.SYNCHRONIZE_TITLE, _synchronize),
            _step(BEFORE_HELM, "beforeHelm hooks", lambda run, module: run_binding(run, module, BEFORE_HELM)),
            *map(_announced, (_PREMISES, *_GUARDED)),
            _step(AFTER_HELM, "afterHelm hooks", _after_helm),
            replace(_step("finish", "Mark it ready", _finish), is_brief=True),
        ),
        request=RunRequest,
        memo=RunMemo,
        page=steps.page,
        converges=True,
        cleanup=kinds.StepKind("unlock", "Leave no revision pending", _unlock),
        other_cleanups=(_announced(replace(_UNDO, pool=kinds.HELM_POOL, timeout=APPLY_TIMEOUT)),),
        on_settled=steps.on_settled,
    )
)
