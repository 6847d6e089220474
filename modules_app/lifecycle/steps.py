"""What the operations on one module have in common."""

from collections.abc import Callable

from django.urls import reverse

from modules_app.lifecycle import hook_runs, places
from modules_app.models import Module, Phase
from project.accounts.roles import Actor
from project.common.trees import Tree
from project.live import feed
from project.operations import kinds
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE, SHARED
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.releases import locks

CONVERGE = "modules.converge"
RUN = "module.run"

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
) -> Operation:
    """Replaces whatever was waiting for the module. The caller is inside a transaction, and read the module there."""
    lanes = {places.ALL_MODULES_LANE: SHARED, module.target: EXCLUSIVE, places.release_of(module.name).key: EXCLUSIVE}
    module.operation = operations.submit(
        kind,
        target=module.target,
        title=title,
        lanes=lanes,
        request={"module": module.name, **(request or {})},
        cause=cause,
        actor=actor,
        parent=parent,
        supersede_key="lifecycle",
    )
    module.save(update_fields=["operation", "requested_with", "phase"])
    feed.publish(places.TOPIC)
    return module.operation


def while_wanted(step: ModuleStep, wanted: Callable[[Module], bool], otherwise: str) -> Callable[[Run], kinds.Outcome]:
    """Gives the step its module as it is now, and ends the operation if that no longer calls for it."""

    def guarded(run: Run) -> kinds.Outcome:
        module = Module.objects.exclude(path="").filter(name=run.request["module"]).first()
        if module and wanted(module):
            return step(run, module)
        return kinds.Done(otherwise, skip=tuple(other.name for other in kinds.of(run.operation).steps))

    return guarded


def hooks(binding: str) -> ModuleStep:
    return lambda run, module: hook_runs.run_binding(run, module, binding)


def set_phase(run: Run, module: Module, phase: Phase, **fields: object) -> None:
    """For an enabled module only: one that was disabled meanwhile is on its way out."""
    with run.writing():
        Module.objects.filter(id=module.id, enabled=True).update(phase=phase, **fields)
        feed.publish(places.TOPIC, module.target)


def page(operation: Operation) -> str:
    name = operation.request.get("module")
    return reverse("module", args=[name]) if name else reverse("modules")


def on_settled(operation: Operation) -> None:
    feed.publish(places.TOPIC)
    operations.wake(kind=CONVERGE)


UNLOCK = kinds.StepKind(
    "unlock",
    "Leave no revision pending",
    lambda run: kinds.Done(locks.release_own(run, places.release_of(run.request["module"]))),
)
