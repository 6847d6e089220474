"""What the operations on one module have in common."""

from collections.abc import Callable, Collection
from typing import TypeVar

from django.db.models import QuerySet
from django.urls import reverse

from modules_app.config import places
from modules_app.hooks.config import KUBERNETES, SCHEDULE
from modules_app.metrics import store as metrics
from modules_app.models import Binding, Global, Module, Owner, Phase
from modules_app.operations.requests import LoopMemo, ModuleRequest
from modules_app.runner import activation, queues, records
from project.accounts.roles import Actor
from project.common.errors import Problem
from project.common.targets import Target
from project.live import feed
from project.operations import kinds, waking
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.lanes import EXCLUSIVE, SHARED
from project.operations.models import UNFINISHED, Operation, State, StepState
from project.operations.run import Run
from project.operations.stored import Memo, Request
from project.storage.prepared import prepared, update

CONVERGE = "modules.converge"
CONVERGE_LANE = "converge"
RUN = "module.run"
REMOVE = "module.remove"
CONVERGING = (CONVERGE, RUN, REMOVE)
CONFIGURE = "module.configure"
UPGRADE_SOURCE, ROLL_BACK_SOURCE = VERSION_CHANGES = ("module-source.upgrade", "module-source.rollback")
SYNCHRONIZE, SYNCHRONIZE_TITLE = "synchronize", "Synchronize kubernetes bindings"
OUTCOMES = "a module or a converge has settled"  # a topic
# A converge names the modules that it waits for only if they are this few. Until then it need not be woken.
MOST_NAMED = 5
MAX_VALUE_LOOPS = 5
RECHECK_SECONDS = 30  # waking is what normally ends a wait

Asked = TypeVar("Asked", bound=ModuleRequest)
Noted = TypeVar("Noted", bound=Memo)
ModuleStep = Callable[[Run[Asked, Noted], Module], Outcome]


def submit(
    kind: kinds.Kind,
    module: Module,
    *,
    title: str,
    cause: str,
    request: ModuleRequest | None = None,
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
        target=Target.module(module.name),
        title=title,
        lanes=lanes,
        request=request or ModuleRequest(module=module.name),
        cause=cause,
        actor=actor,
        parent=parent,
        namespaces=namespaces,
        supersede_key="lifecycle",
    )
    turn = {"stopped_in": None, "awaited_from": module.operation.id} if parent and parent.kind == CONVERGE else {}
    vars(module).update(turn)
    module.save(update_fields=["operation", "requested_with", "phase", *turn])
    feed.publish(places.TOPIC)
    return module.operation


def while_wanted(
    step: ModuleStep[Asked, Noted], wanted: Callable[[Module], bool], otherwise: str
) -> Callable[[Run[Asked, Noted]], Outcome]:
    """Gives the step its module as it is now, and ends the operation if that no longer calls for it."""

    def guarded(run: Run[Asked, Noted]) -> Outcome:
        if (module := Module.named(run.request.module)) and module.path and wanted(module):
            return step(run, module)
        return Done(otherwise, skip=remaining(run))

    return guarded


def is_in_hooks(operation: Operation) -> bool:
    return operation.kind == queues.KIND or (operation.kind == RUN and operation.runs_in == kinds.HOOKS_POOL)


def remaining(run: Run) -> tuple[str, ...]:
    return tuple(step.name for step in kinds.of(run.operation).steps)


def change(module: Module, **fields: object) -> None:
    """Stores and announces those that differ. The caller is inside a transaction, and read the module there."""
    # By `repr`, since 1 equals True.
    if changed := [name for name, value in fields.items() if repr(getattr(module, name)) != repr(value)]:
        vars(module).update(fields)
        module.save(update_fields=changed if module.id else None)
        feed.publish(places.TOPIC, module.target)


def show(run: Run, module: Module, **fields: object) -> None:
    """For fields that only the module's own operation writes."""
    if any(getattr(module, name) != value for name, value in fields.items()):
        with run.writing():
            update(Module, {"id": module.id}, fields)
            feed.publish(places.TOPIC, module.target)


def set_phase(run: Run, module: Module, phase: Phase) -> None:
    """For an enabled module only: one that was disabled meanwhile is on its way out."""
    with run.writing():
        update(Module, {"id": module.id, "enabled": True}, {"phase": phase})
        feed.publish(places.TOPIC, module.target)


def synchronize(run: Run, owner: Owner, on_wait: Callable[[activation.Obstacle], None] = lambda _: None) -> Outcome:
    """Switches the owner's bindings on, and waits until its hooks have seen what exists."""
    if isinstance(owner, Global) and not owner.hook_files:
        return Skipped("There are none.")
    with run.writing():
        activation.activate(owner, KUBERNETES)
        obstacle = activation.obstacle(owner)
        if not obstacle or not isinstance(owner, Module):  # other hooks do not depend on one another
            activation.activate(owner, SCHEDULE)
        if obstacle and obstacle.is_trouble and isinstance(owner, Global) and owner.has_converged:
            return Done(f"{obstacle.reason} The last good global values stay in force.")
        if obstacle:
            on_wait(obstacle)
            return Wait(obstacle.reason, RECHECK_SECONDS, on=(queues.SYNCHRONIZING,))
    count = Binding.objects.filter(hook__owner=owner.target, state=Binding.State.ACTIVE).count()
    return Done(f"{count} binding{' is' if count == 1 else 's are'} active.") if count else Skipped("There are none.")


def require_settling(run: Run[Request, LoopMemo], changed: list[str], binding: str) -> None:
    """Bounds the loop in which hooks change values, which runs them again."""
    run.memo.loops += 1
    run.remember()
    if run.memo.loops >= MAX_VALUE_LOOPS:
        raise Problem(f"The {binding} hooks changed values in {run.memo.loops} runs in a row: {', '.join(changed)}")


def page(operation: Operation) -> str:
    name = Target.parse(operation.target).name
    return reverse("module", args=[name]) if name else reverse("modules")


@prepared
def _awaited_beside(name: str, kind: str) -> QuerySet[Module, int]:
    under_way = Module.objects.filter(operation__state__in=UNFINISHED, operation__kind=kind, operation__paused_by="")
    beside_it = under_way.filter(order__in=Module.objects.filter(name=name).values("order"), awaited_from__isnull=False)
    return beside_it.order_by().values_list("id", flat=True)[: MOST_NAMED + 1]


def end_turn(operation: Operation) -> None:
    """The module has had its attempt, so those after it may start."""
    name = Target.parse(operation.target).name
    Module.objects.filter(name=name, awaited_from__lte=operation.id).update(awaited_from=None)
    if len(_awaited_beside(name, operation.kind)) <= MOST_NAMED:
        waking.wake(CONVERGE_LANE)
    # A save may be asking on this one's behalf.
    (waking.wake if operation.needs_approval else waking.prompt)(OUTCOMES)


def seconds_to_success(operation: Operation) -> float | None:
    if operation.state == State.SUCCEEDED and operation.started_at and operation.finished_at:
        return (operation.finished_at - operation.started_at).total_seconds()
    return None


def on_settled(operation: Operation) -> None:
    records.mark_abandoned(operation.id)
    feed.publish(places.TOPIC)
    is_waiting = operation.state == State.WAITING and not operation.error
    is_synchronizing = is_waiting and operation.steps.filter(name=SYNCHRONIZE, state=StepState.WAITING).exists()
    if not is_synchronizing and not operation.superseded_by_id:
        end_turn(operation)
    if not (name := Target.parse(operation.target).name):
        return
    if operation.is_backing_off:
        what = "run" if operation.kind == RUN else "delete"
        metrics.record(metrics.count(f"{metrics.ADDON}module_{what}_errors_total", module=name))
    elif operation.kind == RUN and (seconds := seconds_to_success(operation)) is not None:
        metrics.record(
            metrics.timing(f"{metrics.ADDON}module_run_seconds", seconds, module=name),
            metrics.count(f"{metrics.ADDON}module_run_errors_total", 0, module=name),
        )
