"""What the operations on one module have in common."""

from collections.abc import Callable, Collection

from django.urls import reverse

from modules_app.bindings import queues
from modules_app.execution import records
from modules_app.lifecycle import places
from modules_app.metrics import store as metrics
from modules_app.models import Module, Phase
from project.accounts.roles import Actor
from project.common.trees import Tree
from project.live import feed
from project.operations import kinds
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE, SHARED
from project.operations.models import UNFINISHED, Operation, State, StepState
from project.operations.run import Run
from releases_app.releases import locks

CONVERGE = "modules.converge"
RUN = "module.run"
REMOVE = "module.remove"
CONVERGING = (CONVERGE, RUN, REMOVE)
CONFIGURE = "module.configure"
SYNCHRONIZE = "synchronize"
# A converge names the modules that it waits for only if they are this few. Until then it need not be woken.
MOST_NAMED = 5

ModuleStep = Callable[[Run, Module], kinds.Outcome]


def submit(
    kind: kinds.Kind,
    module: Module,
    *,
    title: str,
    cause: str,
    request: Tree | None = None,
    actor: Actor | None = None,
    parent: Operation | None = None,
    namespaces: Collection[str] = (),
) -> Operation:
    """Replaces whatever was waiting for the module. The caller is inside a transaction, and read the module there."""
    lanes = {places.ALL_MODULES_LANE: SHARED, module.target: EXCLUSIVE, places.release_of(module.name).key: EXCLUSIVE}
    if kind.name == REMOVE:
        lanes[queues.hooks_lane(module.target)] = EXCLUSIVE
    module.operation = operations.submit(
        kind,
        target=module.target,
        title=title,
        lanes=lanes,
        request={"module": module.name, **(request or {})},
        cause=cause,
        actor=actor,
        parent=parent,
        namespaces=namespaces,
        supersede_key="lifecycle",
    )
    module.stopped_in = None if parent and parent.kind == CONVERGE else module.stopped_in
    module.save(update_fields=["operation", "requested_with", "phase", "stopped_in"])
    if parent and parent.kind == CONVERGE:
        module.awaited_from = module.operation.id
        module.save(update_fields=["awaited_from"])
    feed.publish(places.TOPIC)
    return module.operation


def while_wanted(step: ModuleStep, wanted: Callable[[Module], bool], otherwise: str) -> Callable[[Run], kinds.Outcome]:
    """Gives the step its module as it is now, and ends the operation if that no longer calls for it."""

    def guarded(run: Run) -> kinds.Outcome:
        module = Module.objects.exclude(path="").filter(name=run.request["module"]).first()
        if module and wanted(module):
            return step(run, module)
        return kinds.Done(otherwise, skip=remaining(run))

    return guarded


def remaining(run: Run) -> tuple[str, ...]:
    return tuple(step.name for step in kinds.of(run.operation).steps)


def set_phase(run: Run, module: Module, phase: Phase, **fields: object) -> None:
    """For an enabled module only: one that was disabled meanwhile is on its way out."""
    with run.writing():
        Module.objects.filter(id=module.id, enabled=True).update(phase=phase, **fields)
        feed.publish(places.TOPIC, module.target)


def page(operation: Operation) -> str:
    name = operation.request.get("module")
    return reverse("module", args=[name]) if name else reverse("modules")


def end_turn(operation: Operation) -> None:
    """The module has had its attempt, so those after it may start."""
    module = Module.objects.filter(name=operation.request.get("module"))
    module.filter(awaited_from__lte=operation.id).update(awaited_from=None)
    under_way = {"operation__state__in": UNFINISHED, "operation__kind": operation.kind, "operation__paused_by": ""}
    beside_it = Module.objects.filter(order__in=module.values("order"), awaited_from__isnull=False, **under_way)
    if beside_it.count() <= MOST_NAMED:
        operations.wake(kind=CONVERGE)
    # A save may be asking on this one's behalf.
    (operations.wake if operation.needs_approval else operations.prompt)(kind=CONFIGURE)


def wake_synchronizing() -> None:
    operations.wake(steps__name=SYNCHRONIZE, steps__state__in=(StepState.WAITING, StepState.RUNNING))


def on_settled(operation: Operation) -> None:
    records.mark_abandoned(operation.id)
    feed.publish(places.TOPIC)
    is_waiting = operation.state == State.WAITING and not operation.error
    is_synchronizing = is_waiting and operation.steps.filter(name=SYNCHRONIZE, state=StepState.WAITING).exists()
    if not is_synchronizing and not operation.superseded_by_id:
        end_turn(operation)
    if not (name := operation.request.get("module")):
        return
    if operation.is_backing_off:
        what = "run" if operation.kind == RUN else "delete"
        metrics.record(metrics.count(f"{metrics.ADDON}module_{what}_errors_total", module=name))
    elif (
        operation.kind == RUN and operation.state == State.SUCCEEDED and operation.started_at and operation.finished_at
    ):
        seconds = (operation.finished_at - operation.started_at).total_seconds()
        metrics.record(
            metrics.timing(f"{metrics.ADDON}module_run_seconds", seconds, module=name),
            metrics.count(f"{metrics.ADDON}module_run_errors_total", 0, module=name),
        )


UNLOCK = kinds.StepKind(
    "unlock",
    "Leave no revision pending",
    lambda run: kinds.Done(locks.release_own(run, places.release_of(run.request["module"]))),
)
