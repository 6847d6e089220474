"""Switching bindings on and off. The controller follows what is written here. All inside `writing()`."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import F

from modules_app.hooks.config import KUBERNETES, ON_STARTUP
from modules_app.hooks.contexts import SYNCHRONIZATION
from modules_app.hooks.outputs import BindingChange
from modules_app.models import Binding, Global, Hook, Owner, Task
from modules_app.models.hooks import WATCHING
from modules_app.runner import queues, records
from project.common.trees import Tree

State = Binding.State


@dataclass(frozen=True)
class Obstacle:
    reason: str
    is_trouble: bool  # it will not pass by itself in a moment


def activate(owner: Owner, family: str) -> None:
    epoch, changed = Global.current_epoch(), False
    for hook in Hook.objects.filter(owner=owner.target).prefetch_related("bindings"):
        if hook.may_run and ON_STARTUP in hook.config and hook.started_as != hook.incarnation(epoch):
            continue
        rows = {binding.position: binding for binding in hook.bindings.all() if binding.family == family}
        for position, spec in enumerate(hook.config.get(family, []) if hook.may_run else []):
            binding = rows.pop(position, None) or Binding(hook=hook, family=family, position=position)
            if binding.activated_as != hook.incarnation(epoch):
                binding.activated_as, changed = hook.incarnation(epoch), True
                _start(binding, spec)
        for surplus in rows.values():
            changed = bool(surplus.delete())
    if changed:
        _changed()


def change(hook: Hook, changes: Sequence[BindingChange]) -> None:
    """A hook's own changes last until it starts afresh. Its `onStartup` may make them before a binding is active."""
    for each in changes:
        declared = hook.config[each.family][each.position]
        place = {"hook": hook, "family": each.family, "position": each.position}
        binding = Binding.objects.filter(**place).first() or Binding(**place)
        spec, incarnation = each.binding or {**declared, "disabled": True}, hook.incarnation(Global.current_epoch())
        if (binding.spec, binding.activated_as) != (spec, incarnation):
            binding.activated_as = incarnation
            _start(binding, spec)
            _changed()


def _start(binding: Binding, spec: Tree) -> None:
    """An edited hook whose binding is the same keeps its watch and its waiting events, which the edit may be for."""
    is_same = binding.spec == spec
    if not is_same or binding.state == State.IDLE:
        binding.spec, binding.error, binding.generation = spec, "", binding.generation + 1
        binding.has_snapshot = binding.has_snapshot and is_same
        binding.state = State.LISTING if binding.family == KUBERNETES else State.ACTIVE
        if spec["disabled"]:
            binding.state = State.DISABLED
    binding.save()
    if not is_same:
        binding.tasks.all().delete()
    if spec["disabled"]:
        binding.entries.all().delete()
    elif binding.synchronizes and not binding.tasks.filter(type=SYNCHRONIZATION, operation=None).exists():
        queues.synchronize(binding)


def suspend(owner: Owner | None = None) -> None:
    """Stops an owner's bindings, or everyone's. Snapshots stay.

    Waiting tasks go, since a Synchronization will replace them. Where none will, they stay, and so does the snapshot
    from which the events of the meantime will be told.
    """
    bindings = Binding.objects.filter(hook__owner=owner.target) if owner else Binding.objects.all()
    replaced = [binding.id for binding in bindings if binding.synchronizes or binding.family != KUBERNETES]
    Task.objects.filter(binding__in=replaced).delete()
    bindings.update(state=State.IDLE, activated_as="", generation=F("generation") + 1, error="")
    _changed()


def _changed() -> None:
    for hook in Hook.objects.filter(failed_in=WATCHING):  # its binding may be among those that are new or gone
        hook.clear_error()
        hook.save()
        records.announce(hook.owner)
    queues.bindings_changed()


def obstacle(owner: Owner) -> Obstacle | None:
    """What keeps the owner from going on to Helm, if anything."""
    watching = Binding.objects.filter(hook__owner=owner.target, family=KUBERNETES).select_related("hook")
    if failed := watching.filter(state=State.FAILED).first():
        return Obstacle(failed.error, is_trouble=True)
    if listing := watching.filter(state=State.LISTING).first():
        return Obstacle(f"Listing {listing.spec['kind']} for {listing.hook.name}.", is_trouble=False)
    tasks = Task.objects.filter(hook__owner=owner.target, type=SYNCHRONIZATION).select_related("binding", "hook")
    if not (awaited := [task for task in tasks if task.binding.spec["waitForSynchronization"]]):
        return None
    for task in awaited:
        if (head := queues.head(task.lane)) and (head.error or head.paused_by):
            how = "failing" if head.error else "paused"
            return Obstacle(f"The Synchronization of {task.hook.name} waits: operation {head.id} is {how}.", True)
    return Obstacle(f"Waiting for the Synchronization of {awaited[0].hook.name}.", is_trouble=False)
