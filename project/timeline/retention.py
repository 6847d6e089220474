from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from project.live import feed
from project.storage.transactions import writing
from project.timeline import kinds
from project.timeline.models import TOPIC, Entry

DELETE_BATCH = 500
FOREVER_DAYS = 36_500


def horizon() -> datetime:
    """No entry from before it is kept."""
    return timezone.now() - timedelta(days=min(settings.KEEP_CHANGES_DAYS, FOREVER_DAYS))


def kept_since(kind: str) -> datetime:
    """As `horizon`, but also by the count. It is slow among many entries."""
    times, most = Entry.objects.filter(kind=kind).values_list("at", flat=True), settings.KEEP_CHANGES
    return max([horizon(), *times[most - 1 : most]])


def prune() -> None:
    """Each kind is counted apart, or a hook that keeps changing settings would push last night's upgrade out."""
    ids = Entry.objects.values_list("id", flat=True)
    too_old = ids.filter(at__lt=horizon())
    for surplus in (too_old, *(ids.filter(kind=name)[settings.KEEP_CHANGES :] for name in kinds.ALL)):
        while batch := list(surplus.all()[:DELETE_BATCH]):
            with writing():
                Entry.objects.filter(id__in=batch).only("id").delete()
                feed.publish(TOPIC)
