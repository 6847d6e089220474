"""Queues of tasks. Each has at most one operation, at its head. What changes them runs inside `writing()`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from django.db.models import Count, QuerySet

from modules_app.hooks.config import KUBERNETES, MAIN_QUEUE
from modules_app.hooks.contexts import EVENT, SYNCHRONIZATION
from modules_app.lifecycle import places
from modules_app.models import Binding, Global, Task
from project.live import feed
from project.operations import kinds
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE, SHARED
from project.operations.models import Operation, OperationQuerySet
from project.storage import bells

KIND = "hook.run"
TOPIC = "queues"
BELL = "bindings"
MAX_WAITING_EVENTS = 20_000  # of one binding
COUNTED_EVERY = 1000
SHOWN_TASKS = 20
HELD_UP = ("retrying", "paused")

State = Binding.State


@dataclass
class Queue:
    lane: str
    owners: set[str] = field(default_factory=set)
    length: int = 0
    tasks: Sequence[Task] = ()  # the first few
    operation: Operation | None = None

    @property
    def name(self) -> str:
        return MAIN_QUEUE if self.lane.startswith("main:") else self.lane.removeprefix("queue:")

    @property
    def owner_names(self) -> list[str]:
        return sorted(owner.removeprefix("module:") for owner in self.owners)

    @property
    def status(self) -> str:
        return self.operation.status if self.operation else "waiting" if self.length else "empty"


def hooks_lane(owner: str) -> str:
    """Shared by an owner's hooks in all queues, so that its removal can wait for them."""
    return f"hooks:{owner}"


def synchronization(binding: Binding) -> Task:
    summary = f"Synchronization of {binding.name}"
    return Task(lane=binding.lane, hook=binding.hook, binding=binding, type=SYNCHRONIZATION, summary=summary)


def add(binding: Binding, tasks: Sequence[Task]) -> None:
    """A schedule or a group that is waiting already does not queue again: the two would say the same."""
    last = Task.objects.filter(lane=binding.lane).values_list("id", "operation", "hook", named=True).last()
    if binding.family != KUBERNETES:
        tasks = [] if binding.tasks.filter(operation=None).exists() else tasks
    elif group := binding.spec["group"]:
        is_waiting = last and not last.operation and last.hook == binding.hook_id
        tasks = [] if last and is_waiting and Binding.objects.get(tasks=last.id).spec["group"] == group else tasks[-1:]
    if not tasks:
        return
    Task.objects.bulk_create(tasks, batch_size=500)
    if (tasks[-1].id // COUNTED_EVERY != (last.id if last else 0) // COUNTED_EVERY) and binding.family == KUBERNETES:
        _shed(binding)  # counting is too slow to do for every event
    feed.publish(TOPIC)
    advance(binding.lane)


def _shed(binding: Binding) -> None:
    waiting = binding.tasks.filter(type=EVENT, operation=None)
    if (count := waiting.count()) <= MAX_WAITING_EVENTS:
        return
    if binding.synchronizes:
        binding.tasks.filter(operation=None).delete()
        synchronization(binding).save()
        return
    waiting.filter(id__lt=waiting.values_list("id", flat=True)[count - MAX_WAITING_EVENTS]).delete()
    lost = (
        f"{binding.hook.name}, binding {binding.name}: over {MAX_WAITING_EVENTS:,} events waited; the oldest are lost."
    )
    Binding.objects.filter(id=binding.id).update(error=lost)


def runnable(lane: str) -> QuerySet[Task]:
    """A hook never runs on a snapshot that is not there. Its tasks stand aside, so that it holds up no other hook."""
    unready = Binding.objects.filter(family=KUBERNETES, state__in=(State.IDLE, State.FAILED)).values("hook")
    return Task.objects.filter(lane=lane).exclude(hook__in=unready)


def _at_head(lane: str) -> OperationQuerySet:
    return Operation.objects.unfinished().filter(kind=KIND, lanes__has_key=lane)


def head(lane: str) -> Operation | None:
    return _at_head(lane).brief().first()


def advance(lane: str) -> None:
    if _at_head(lane).exists():
        return
    if not (task := runnable(lane).values_list("id", "summary", "hook", "hook__owner", "hook__name").first()):
        return
    task_id, summary, hook_id, owner, name = task
    if is_listing(hook_id):  # only a moment, and waiting keeps the hooks in their order
        return
    lanes = {lane: EXCLUSIVE, hooks_lane(owner): SHARED}
    if lane.startswith("main:"):
        lanes[places.ALL_MODULES_LANE if owner == Global.target else owner] = EXCLUSIVE
    title, request = f"Run hook {name}", {"lane": lane, "hook": hook_id}
    operation = operations.submit(
        kinds.named(KIND), target=owner, title=title, lanes=lanes, request=request, cause=f"{summary}."
    )
    Task.objects.filter(id=task_id).update(operation=operation)


def is_listing(hook_id: int) -> bool:
    return Binding.objects.filter(hook=hook_id, state=State.LISTING).exists()


def advance_all(lanes: Iterable[str] | None = None) -> None:
    for lane in list(Task.objects.order_by().values_list("lane", flat=True).distinct() if lanes is None else lanes):
        advance(lane)
    feed.publish(TOPIC)


def bindings_changed() -> None:
    """Tells the controller, and ends operations that have nothing left to do. One that is running may finish."""
    bells.ring(BELL)
    operations.withdraw("the controller, as its tasks are gone", kind=KIND, tasks=None, lease=None)
    advance_all()


def overview(owner: str = "") -> list[Queue]:
    """Every queue that a binding feeds, or those of one owner's bindings."""
    found: dict[str, Queue] = defaultdict(lambda: Queue(""))
    for binding in Binding.objects.select_related("hook").only("spec", "hook__owner"):
        found[binding.lane].lane = binding.lane
        found[binding.lane].owners.add(binding.hook.owner)
    shown = [queue for queue in found.values() if not owner or owner in queue.owners]
    lengths = dict(Task.objects.order_by().values_list("lane").annotate(Count("id")))
    for queue in shown:
        if length := lengths.get(queue.lane):
            tasks = Task.objects.filter(lane=queue.lane).select_related("hook").defer("event")
            queue.length, queue.tasks, queue.operation = length, list(tasks[:SHOWN_TASKS]), head(queue.lane)
    return sorted(shown, key=lambda queue: (not queue.length, queue.lane))
