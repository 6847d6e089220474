"""The operation that runs an enabled module: its CRDs, its hooks and its chart."""

from collections.abc import Collection
from dataclasses import replace

from django.conf import settings

from modules_app.bindings import activation
from modules_app.execution import registry, scripts, verdicts
from modules_app.execution.running import check_settings, run_binding
from modules_app.folders.chart import has_chart
from modules_app.hooks.config import AFTER_HELM, BEFORE_HELM, ON_STARTUP, ORDERED
from modules_app.lifecycle import deployment, guarding, inputs, module_crds, places, steps, synchronizing, unapplied
from modules_app.models import Global, Module, Phase
from project.accounts.roles import Actor
from project.common.errors import NotFound, Problem
from project.common.trees import Tree, changed_paths
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat, Skipped, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.releases.changes import APPLY_TIMEOUT
from releases_app.upgrades import announcing
from releases_app.upgrades import scripts as upgrade_scripts
from releases_app.upgrades import steps as upgrade_steps
from releases_app.upgrades.assessment import MEMO

MAX_VALUE_LOOPS = 5


def request(
    shared: Global,
    module: Module,
    cause: str,
    *,
    force: bool = False,
    afresh: bool = False,
    overrides: dict[str, str] | None = None,
    agreed: Tree | None = None,
    actor: Actor | None = None,
    parent: Operation | None = None,
    namespaces: Collection[str] = (),
) -> Operation:
    """`force` applies the chart even if nothing changed, which restores missing and edited objects.

    `afresh` forgets what its hooks have patched, and runs `onStartup` and Synchronization again. `agreed` holds the
    losses that a named plan showed, and the refusals that are accepted.
    """
    has_started = module.requested_with.get(inputs.START) == str(shared.epoch)
    module.requested_with = inputs.of_run(shared, module)
    is_past_startup = has_started and module.phase in (Phase.CAN_RUN_HELM, Phase.READY)
    module.phase = Phase.CAN_RUN_HELM if is_past_startup else Phase.STARTUP
    replaced = Operation.objects.unfinished().filter(id=module.operation_id or 0, holds_lanes=False).first()
    asked: Tree = {
        option: is_asked or bool(replaced and replaced.request.get(option) and not replaced.memo.get(option))
        for option, is_asked in (("force", force), ("afresh", afresh))
    }
    if module.is_guarded:
        asked |= {"guarded": True, "overrides": overrides or {}}
    title = f"Run module {module.name}"
    return steps.submit(
        kind_for(module),
        module,
        title=title,
        cause=cause,
        request=asked | (agreed or {}),
        actor=actor,
        parent=parent,
        namespaces=namespaces,
    )


def kind_for(module: Module) -> kinds.Kind:
    """Only a guarded module gets the guard's steps."""
    if module.is_guarded:
        return KIND
    return replace(KIND, steps=tuple(step for step in KIND.steps if step.name not in guarding.STEPS))


def require_settling(run: Run, changed: list[str], binding: str) -> None:
    """Bounds the loop in which hooks change values, which runs them again."""
    run.remember(loops=run.memo.get("loops", 0) + 1)
    if run.memo["loops"] >= MAX_VALUE_LOOPS:
        raise Problem(f"The {binding} hooks changed values in {run.memo['loops']} runs in a row: {', '.join(changed)}")


def _prepare(run: Run, module: Module) -> Outcome:
    if not Global.get().is_settled:
        return Wait("Waiting for the global hooks to work out the global values.")
    ready = Module.objects.filter(name__in=module.requires, enabled=True, phase=Phase.READY)
    if missing := sorted(set(module.requires) - set(ready.values_list("name", flat=True))):
        enabled = Module.objects.filter(name__in=missing, enabled=True).values_list("name", flat=True)
        off = ", ".join(sorted(set(missing) - set(enabled)))
        unapplied.show(run, module, off and f"It requires {off}, and waits until that is enabled.")
        return Wait(f"Waiting for {', '.join(missing)}, which it requires, to be enabled and ready.")
    unapplied.show(run, module, unapplied.left_without_a_chart(module))
    module.layers.with_config(module.config_values, "The ConfigMap")  # it went unchecked while the module was off
    registry.load_all(run, module)
    check_settings(run, module)
    if run.request.get("afresh") and not run.memo.get("afresh"):
        with run.writing():
            Module.objects.filter(id=module.id).update(patches=[])
            module.hooks.update(started_as="")
            activation.suspend(module)
            steps.set_phase(run, module, Phase.STARTUP)
            run.remember(afresh=True)
    count = module.hooks.count()
    bindings = (ON_STARTUP, BEFORE_HELM, AFTER_HELM)
    skipped = [name for name in bindings if not count or not registry.bound_to(module, name)]
    skipped += [] if module_crds.are_due(module) else ["crds"]
    skipped += [] if has_chart(module.folder) or settings.OBSERVE else ["helm"]
    if not count:
        skipped.append(steps.SYNCHRONIZE)
        if module.phase != Phase.CAN_RUN_HELM or run.request.get("afresh"):
            steps.set_phase(run, module, Phase.CAN_RUN_HELM)
    return Done(f"{count} hook{'' if count == 1 else 's'}.", skip=tuple(skipped))


def _synchronize(run: Run, module: Module) -> Outcome:
    def on_wait(obstacle: activation.Obstacle) -> None:
        steps.set_phase(run, module, Phase.WAIT_FOR_SYNCHRONIZATION)
        if obstacle.is_trouble:
            steps.end_turn(run.operation)

    outcome = synchronizing.step(run, module, on_wait)
    if not isinstance(outcome, Wait) and module.phase != Phase.CAN_RUN_HELM:
        steps.set_phase(run, module, Phase.CAN_RUN_HELM)
    return outcome


def _deploy(run: Run, module: Module) -> Outcome:
    if run.request.get("guarded"):
        return guarding.apply(run, module)
    if module.is_guarded and not settings.OBSERVE:  # the converge that found this out requests another run
        return Done("The module has become guarded meanwhile.", skip=steps.remaining(run))
    return deployment.deploy(run, module, force=run.request["force"])


def _after_helm(run: Run, module: Module) -> Outcome:
    before = {module.key: module.values}
    outcome = run_binding(run, module, AFTER_HELM)
    module.refresh_from_db()
    # A hook in a named queue may have changed them too, and then another run is coming anyway.
    if (changed := list(changed_paths(before, {module.key: module.values}))) and not _is_followed(run, module):
        require_settling(run, changed, AFTER_HELM)
        return Repeat(BEFORE_HELM, f"They changed {', '.join(changed)}.")
    return outcome


def _is_followed(run: Run, module: Module) -> bool:
    return Operation.objects.unfinished().filter(kind=steps.RUN, target=module.target, id__gt=run.operation.id).exists()


def _finish(run: Run, module: Module) -> Outcome:
    with run.writing():
        if _is_followed(run, module):
            return Skipped("Another run follows.")
        for hook in module.hooks.filter(failed_in__in=ORDERED):  # such as a delete hook, of a removal that was undone
            hook.clear_error()
            hook.save()
        unapplied.note_overrides(module)
        verdicts.probe_soon(module)
        steps.set_phase(run, module, Phase.READY)
        operations.wake(kind=steps.RUN, steps__name="prepare", steps__state__in=("waiting", "running"))
    return Done()


def _step(name: str, title: str, step: steps.ModuleStep) -> kinds.StepKind:
    guarded = steps.while_wanted(step, lambda module: bool(module.enabled), "The module was disabled meanwhile.")
    if step is _deploy:
        return kinds.StepKind(name, title, guarded, kinds.HELM_POOL, APPLY_TIMEOUT, retry_from="prepare")
    return kinds.StepKind(name, title, guarded, kinds.HOOKS_POOL, scripts.STEP_TIMEOUT, retry_from="prepare")


def _guard_step(name: str, title: str, step: steps.ModuleStep, timeout: float = 120) -> kinds.StepKind:
    return _announced(replace(_step(name, title, step), pool=kinds.HELM_POOL, timeout=timeout))


def _announced(step: kinds.StepKind) -> kinds.StepKind:
    """Only an upgrade is announced, not each run that finds nothing to do."""

    def subject(run: Run) -> tuple[str, Tree]:
        if not run.memo.get(MEMO):
            raise NotFound("There is no upgrade.")
        return upgrade_steps.subject(places.release_of(run.request["module"]))

    return announcing.announced(step, subject)


KIND = kinds.register(
    kinds.Kind(
        steps.RUN,
        steps=(
            _step("prepare", "Load hooks", _prepare),
            _step("crds", "Install CRDs", module_crds.install),
            _step(ON_STARTUP, "onStartup hooks", lambda run, module: run_binding(run, module, ON_STARTUP)),
            _step(steps.SYNCHRONIZE, synchronizing.TITLE, _synchronize),
            _step(BEFORE_HELM, "beforeHelm hooks", lambda run, module: run_binding(run, module, BEFORE_HELM)),
            _guard_step(guarding.PREMISES, "Check the premises", guarding.check_premises, APPLY_TIMEOUT),
            _guard_step(
                upgrade_steps.PRE,
                "Run the pre-upgrade script",
                guarding.guarded(upgrade_steps.pre_upgrade),
                upgrade_scripts.STEP_TIMEOUT,
            ),
            _announced(_step("helm", "Apply the chart with Helm", _deploy)),
            _guard_step(
                upgrade_steps.POST,
                "Run the post-upgrade script",
                guarding.guarded(upgrade_steps.post_upgrade),
                upgrade_scripts.STEP_TIMEOUT,
            ),
            _guard_step(guarding.GATE, "Pass the health gate", guarding.guarded(upgrade_steps.health_gate)),
            _guard_step(guarding.COMMIT, "Record the installed version", guarding.commit),
            _step(AFTER_HELM, "afterHelm hooks", _after_helm),
            replace(_step("finish", "Mark it ready", _finish), is_brief=True),
        ),
        page=steps.page,
        converges=True,
        cleanup=steps.UNLOCK,
        other_cleanups=(
            _announced(
                kinds.StepKind(
                    guarding.UNDO,
                    "Unlock, and roll back by policy",
                    guarding.clean_up,
                    kinds.HELM_POOL,
                    APPLY_TIMEOUT,
                )
            ),
        ),
        on_settled=steps.on_settled,
    )
)
