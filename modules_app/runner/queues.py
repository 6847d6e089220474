"""Queues of tasks. One operation at a time has tasks of a queue. What changes them runs inside `writing()`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import connection
from django.db.models import Count, Exists, OuterRef, QuerySet

from modules_app.config import places
from modules_app.hooks.config import KUBERNETES, MAIN_QUEUE
from modules_app.hooks.contexts import EVENT, SCHEDULE, SYNCHRONIZATION
from modules_app.models import Binding, Global, Task
from project.common.targets import Target
from project.common.trees import Tree
from project.live import feed
from project.operations import kinds, steering, waking
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE, SHARED
from project.operations.models import UNFINISHED, Operation
from project.operations.stored import Request
from project.storage import bells, prepared

KIND = "hook.run"
TOPIC = "queues"
BELL = "bindings"
SYNCHRONIZING = "synchronize"  # the topic of steps that wait for a listing or a Synchronization
MAX_WAITING_EVENTS = 20_000  # of one binding
COUNTED_EVERY = 1000
SHOWN_TASKS = 20
HELD_UP = ("retrying", "paused")

State = Binding.State
UNLISTED = (State.IDLE, State.FAILED, State.LISTING)

# Each of these does the work of three queries, on the path of every event.
_ENTER = """
UPDATE modules_binding SET uncounted = uncounted || %s WHERE id = %s AND generation = %s
RETURNING NOT EXISTS (SELECT 1 FROM modules_task task WHERE task.lane = %s)
    AND NOT EXISTS (SELECT 1 FROM modules_binding other WHERE other.hook_id = %s AND other.state IN (%s, %s, %s))
"""
_DROP_TASKS = """
DELETE FROM modules_task WHERE operation_id = %s RETURNING type, EXISTS (
    SELECT 1 FROM modules_task other WHERE other.lane = %s AND COALESCE(other.operation_id, 0) <> %s
)
"""


class Superseded(Exception):
    """The binding has been stopped or changed, so its watch or timer may write no more."""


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
        return sorted(Target.parse(owner).short_name for owner in self.owners)

    @property
    def status(self) -> str:
        return self.operation.status if self.operation else "waiting" if self.length else "empty"


class HookRequest(Request):
    lane: str
    hook: int


def hooks_lane(owner: str) -> str:
    """Shared by an owner's hooks in all queues, so that its removal can wait for them."""
    return f"hooks:{owner}"


def task(binding: Binding, type: str, summary: str, event: Tree | None = None) -> Task:
    return Task(lane=binding.lane, hook=binding.hook, binding=binding, type=type, summary=summary, event=event or {})


def synchronize(binding: Binding) -> None:
    task(binding, SYNCHRONIZATION, f"Synchronization of {binding.name}").save()


def tick(binding: Binding, summary: str) -> None:
    add(binding, [task(binding, SCHEDULE, summary)])


def require_current(binding: Binding, uncounted: str = "") -> bool:
    """Raises `Superseded`, and appends to `Binding.uncounted`. Tells whether a task of it could start at once."""
    with connection.cursor() as cursor:
        cursor.execute(_ENTER, [uncounted, binding.id, binding.generation, binding.lane, binding.hook_id, *UNLISTED])
        for (is_free,) in cursor.fetchall():
            return bool(is_free)
    raise Superseded


def add(binding: Binding, tasks: Sequence[Task], uncounted: str = "") -> None:
    """It begins with `require_current`, also without tasks."""
    tasks, is_free = tasks[-1:] if binding.spec["group"] else tasks, require_current(binding, uncounted)
    if tasks and is_free:
        tasks[0].operation = _submit(tasks[0])
        prepared.insert(tasks)
        feed.publish(TOPIC)
    elif tasks:
        _append(binding, tasks)


def _append(binding: Binding, tasks: Sequence[Task]) -> None:
    """A schedule or a group that is waiting already does not queue again: the two would say the same."""
    if binding.family != KUBERNETES and binding.tasks.filter(operation=None).exists():
        return
    last = Task.objects.filter(lane=binding.lane).values_list("id", "operation", "hook", named=True).last()
    group = binding.family == KUBERNETES and binding.spec["group"]
    is_waiting = last and not last.operation and last.hook == binding.hook_id
    if group and last and is_waiting and Binding.objects.get(tasks=last.id).spec["group"] == group:
        return
    prepared.insert(tasks)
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
        synchronize(binding)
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


def head(lane: str) -> Operation | None:
    return Operation.objects.unfinished().brief().filter(kind=KIND, lanes__has_key=lane).first()


@prepared.prepared
def _next_task(lane: str) -> QuerySet[Task, Any]:
    """Nothing while a task has an operation under way."""
    taken = Task.objects.filter(lane=lane, operation__state__in=UNFINISHED)
    listing = Binding.objects.filter(hook=OuterRef("hook"), state=State.LISTING)
    found = runnable(lane).filter(~Exists(taken)).annotate(is_listing=Exists(listing))
    return found.select_related("hook").only("lane", "summary", "hook__owner", "hook__name")[:1]


def advance(lane: str) -> None:
    for first in _next_task(lane):
        if not first.is_listing:  # that takes only a moment, and waiting keeps the hooks in their order
            Task.objects.filter(id=first.id).update(operation=_submit(first))


def _submit(first: Task) -> Operation:
    owner = first.hook.owner
    lanes = {first.lane: EXCLUSIVE, hooks_lane(owner): SHARED}
    if first.lane.startswith("main:"):
        lanes[places.ALL_MODULES_LANE if owner == Global.target else owner] = EXCLUSIVE
    return operations.submit(
        kinds.named(KIND),
        target=Target.parse(owner),
        title=f"Run hook {first.hook.name}",
        lanes=lanes,
        request=HookRequest(lane=first.lane, hook=first.hook_id),
        cause=f"{first.summary}.",
    )


def drop_tasks(operation: Operation, lane: str) -> None:
    """Those of an operation that has finished. The queue moves on."""
    with connection.cursor() as cursor:
        cursor.execute(_DROP_TASKS, [operation.id, lane, operation.id])
        dropped = cursor.fetchall()
    if not dropped or any(type == SYNCHRONIZATION for type, _ in dropped):
        waking.wake(SYNCHRONIZING)
    if not dropped or any(has_more for _, has_more in dropped):
        advance(lane)


def advance_all() -> None:
    for lane in list(Task.objects.order_by().values_list("lane", flat=True).distinct()):
        advance(lane)
    feed.publish(TOPIC)


def bindings_changed() -> None:
    """Tells the controller, and ends operations that have nothing left to do. One that is running may finish."""
    bells.ring(BELL)
    idle = Operation.objects.unfinished().brief().filter(kind=KIND, tasks=None, lease=None)
    steering.withdraw("the controller, as its tasks are gone", *idle)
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
