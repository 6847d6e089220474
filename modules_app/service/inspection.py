"""Looking into hooks, their runs, snapshots and queues, for pages and the API alike."""

from dataclasses import dataclass

from django.db.models import Count, Prefetch, Q, QuerySet

from modules_app.hooks.config import KUBERNETES
from modules_app.models import Binding, Global, Hook, HookRun, ShellFolder, SnapshotEntry
from modules_app.runner import queues, secrecy
from modules_app.service import known_secrets, modules
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, NotFound, require_choice
from project.common.masking import Masker
from project.common.targets import Target
from project.common.trees import Tree
from project.operations import shown_logs, steering
from project.operations.models import Operation

RUN_STATES = ("running", "succeeded", "failed", "interrupted")


def owner_key(owner: str) -> str:
    """An owner is a module's name, `global` or `shell-hooks`."""
    return owner if owner in (Global.target, ShellFolder.target) else Target.module(owner).key


def hooks(owner: str = "") -> QuerySet[Hook]:
    bindings = Prefetch("bindings", Binding.objects.annotate(size=Count("entries")).order_by("family", "position"))
    found = Hook.objects.prefetch_related(bindings).order_by("module__order", "owner", "name")
    return found.filter(owner=owner_key(owner)) if owner else found


def hook(hook_id: int) -> Hook:
    if not (found := hooks().filter(id=hook_id).first()):
        raise NotFound("There is no such hook. A module's hooks are forgotten when it is disabled.")
    return found


def runs(*, owner: str = "", hook: str = "", state: str = "", q: str = "") -> QuerySet[HookRun]:
    require_choice("state", state, RUN_STATES)
    exact = {"owner": owner and owner_key(owner), "hook": hook, "state": state}
    found = HookRun.objects.defer("inputs", "effects", "output")
    for word in q.split()[:10]:
        found = found.filter(Q(hook__icontains=word) | Q(trigger__icontains=word))
    return found.filter(**{field: value for field, value in exact.items() if value})


def run(run_id: int) -> HookRun:
    if not (found := HookRun.objects.filter(id=run_id).first()):
        raise NotFound(f"There is no hook run {run_id}. Only the newest runs of each hook are kept.")
    return found


def shown_run(actor: Actor, run_id: int, *, reveal: bool) -> HookRun:
    """A copy that must not be saved. What the hook printed was masked when it was recorded."""
    record = run(run_id)
    if masker := modules.masker_unless(actor, record.owner, reveal=reveal):
        known_secrets.teach(masker, record.owner).learn_secrets(record.secrets)
        secrecy.learn_inputs(masker, record.inputs, record.secret_bindings)
        record.effects = secrecy.masked_effects(masker, record.effects)
        record.error = masker.text(record.error)
        record.output = (
            masker.output(record.output) if actor.is_operator else record.output and shown_logs.FOR_OPERATORS
        )
        record.inputs = {
            name: secrecy.masked_context(masker, given, record.secret_bindings)
            if name == "context"
            else masker.values(given)
            for name, given in record.inputs.items()
        }
    return record


@dataclass(frozen=True)
class Snapshot:
    """A list that is read a page at a time, and masked as it is read."""

    binding: Binding
    masker: Masker | None

    @classmethod
    def of(cls, actor: Actor, binding_id: int, *, reveal: bool) -> "Snapshot":
        binding = Binding.objects.filter(id=binding_id, family=KUBERNETES).select_related("hook").first()
        if not binding:
            raise NotFound("There is no such `kubernetes` binding.")
        return cls(binding, modules.masker_unless(actor, binding.hook.owner, reveal=reveal))

    def __len__(self) -> int:
        return self.binding.entries.count()

    def __getitem__(self, page: slice) -> list[Tree]:
        return [self._shown(row) for row in self.binding.entries.order_by("namespace", "name")[page]]

    def _shown(self, row: SnapshotEntry) -> Tree:
        entry, is_secret = row.entry, self.binding.kind == "Secret"
        if self.masker:
            entry = secrecy.masked_entry(self.masker, entry, is_secret=is_secret)
        return {"namespace": row.namespace, "name": row.name, "entry": entry}


def steer_queue(actor: Actor, lane: str, action: str, operation_id: int | None = None) -> Operation:
    """Retries or skips the tasks at a queue's head. `operation_id` makes sure that it is still the same head."""
    actor.require(Role.OPERATOR, f"{action} a queue's tasks")
    if not (head := queues.head(lane)):
        if not any(queue.lane == lane for queue in queues.overview()):
            raise NotFound(f"There is no queue {lane}.")
        raise Conflict("Nothing is at the head of that queue.")
    if operation_id not in (None, head.id):
        raise Conflict("The queue has moved on meanwhile.")
    return steering.steer(actor, head.id, "cancel" if action == "skip" else "retry")
