"""The controller's part: noticing edits of stacks' objects, and dropping previews that have expired."""

from django.utils import timezone

from project.operations import previews
from project.storage.transactions import writing
from releases_app.stacks.models import Member, Rollout, Stack
from releases_app.stacks.observed import sync


def check_drift() -> None:
    for name in Stack.objects.exclude(name__in=sync.rolling()).values_list("name", flat=True):
        sync.check_objects(list(Member.objects.filter(stack=name).select_related("cluster")))


def drop_previews() -> None:
    expired = Rollout.objects.filter(operation=None, created_at__lte=timezone.now() - previews.LIFETIME)
    for each in list(expired.values_list("id", flat=True)):
        with writing():
            expired.filter(id=each).delete()
