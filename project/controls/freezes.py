"""Starting and ending freezes, and emergencies."""

from datetime import datetime, timedelta

from django.db.models import Prefetch, prefetch_related_objects
from django.utils import timezone

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid, NotFound
from project.controls import coverage
from project.controls.models import TOPIC, Emergency, Freeze
from project.live import feed
from project.operations import scheduling, waking
from project.storage.prepared import prepared
from project.storage.transactions import storable, writing

EMERGENCY_LASTS = timedelta(minutes=15)
MAX_FREEZES = 100
MAX_REASON = 500
_CLOCK = Actor("the controller", Role.ADMIN)
_in_force = prepared(Freeze.objects.in_force)  # for every page


def concerning(actor: Actor) -> list[Freeze]:
    if found := [freeze for freeze in _in_force(timezone.now()) if coverage.concerns(freeze.scope, actor)]:
        prefetch_related_objects(found, Prefetch("emergencies", Emergency.objects.in_force()))
    return found


def start(actor: Actor, reason: str, scope: str = "", ends_at: datetime | None = None) -> Freeze:
    actor.require(Role.ADMIN, "freeze changes")
    reason, scope = _checked(reason), coverage.checked(scope)
    with writing() as now:
        if ends_at and ends_at <= now:
            raise Invalid(f"The end must be in the future. It is {now:%Y-%m-%d %H:%M} UTC now.")
        if Freeze.objects.in_force().count() >= MAX_FREEZES:
            raise Conflict(f"There are {MAX_FREEZES} freezes already. `cluster/*` freezes a whole cluster.")
        freeze = Freeze.objects.create(scope=scope, reason=reason, ends_at=ends_at, created_by=actor.name)
        _changed(actor, "freeze.start", freeze, freeze.summary)
    return freeze


def lift(actor: Actor, freeze_id: int) -> None:
    actor.require(Role.ADMIN, "lift a freeze")
    with writing():
        (freeze := _get(freeze_id)).delete()
        _changed(actor, "freeze.lift", freeze, freeze.reason)


def declare_emergency(actor: Actor, freeze_id: int, reason: str) -> Emergency:
    actor.require(Role.ADMIN, "declare an emergency")
    reason = _checked(reason)
    with writing() as now:
        freeze = _get(freeze_id)
        freeze.emergencies.filter(admin=actor.name).delete()
        _changed(actor, "freeze.emergency", freeze, reason)
        return freeze.emergencies.create(admin=actor.name, reason=reason, ends_at=now + EMERGENCY_LASTS)


def end_emergency(actor: Actor, freeze_id: int) -> None:
    actor.require(Role.ADMIN, "end an emergency")
    with writing():
        freeze = _get(freeze_id)
        if freeze.emergencies.all().delete()[0]:
            _changed(actor, "freeze.emergency-end", freeze, "")


def expire() -> None:
    """They stop counting by themselves. This tells the audit log and the open pages."""
    now = timezone.now()
    over, emergencies = Freeze.objects.filter(ends_at__lte=now), Emergency.objects.filter(ends_at__lte=now)
    if not (over.exists() or emergencies.exists()):
        return
    with writing():
        emergencies.delete()
        feed.publish(TOPIC)
        for freeze in over:
            freeze.delete()
            _changed(_CLOCK, "freeze.expire", freeze, freeze.reason)


def _get(freeze_id: int) -> Freeze:
    if not (freeze := Freeze.objects.in_force().filter(id=freeze_id).first()):
        raise NotFound("That freeze does not exist, or has ended.")
    return freeze


def _checked(reason: str) -> str:
    if not 0 < len(reason := " ".join(reason.replace("\ufeff", "").split())) <= MAX_REASON:
        raise Invalid(f"Give a reason of 1 to {MAX_REASON} characters.")
    return storable(reason)


def _changed(actor: Actor, action: str, freeze: Freeze, detail: str) -> None:
    audit.record(actor, action, freeze.scope or "everywhere", detail)
    feed.publish(TOPIC)
    scheduling.follow_freezes()
    if action in ("freeze.lift", "freeze.expire"):
        waking.wake(TOPIC)  # some met it only in their plan, and wait inside a step
