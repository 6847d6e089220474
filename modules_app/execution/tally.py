"""Counts each hook's failures by their cause. All inside `writing()`."""

from datetime import datetime, timedelta

from django.utils import timezone

from modules_app.hooks import causes
from modules_app.models import Hook, HookError, HookRun
from project.live import feed

TOPIC = "hook-errors"
CAUSES_PER_HOOK = 50
KEPT_FOR = timedelta(days=90)


def add(hook: Hook, binding: str, error: str, now: datetime, run: HookRun | None) -> None:
    of_hook = {"owner": hook.owner, "hook": hook.name}
    group, is_new = HookError.objects.get_or_create(
        **of_hook, cause=causes.fingerprint(error), defaults={"first_at": now, "last_at": now}
    )
    group.error, group.failed_in, group.run = error, binding, run
    group.count, group.last_at = group.count + 1, now
    group.save()
    if is_new:
        surplus = list(HookError.objects.filter(**of_hook).values_list("id", flat=True)[CAUSES_PER_HOOK:])
        HookError.objects.filter(id__in=surplus).delete()
    feed.publish(TOPIC)


def prune() -> None:
    HookError.objects.filter(last_at__lt=timezone.now() - KEPT_FOR).delete()
