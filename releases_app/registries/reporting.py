"""Tells pages, the banner and the controller that a registry has changed."""

from datetime import datetime, timedelta

from django.utils import timezone

from project.live import feed, notices
from project.storage import bells
from releases_app.registries.models import Registry

BELL = TOPIC = "registries"
MAX_BACKOFF_SECONDS = 300


def next_attempt(failures: int) -> datetime:
    return timezone.now() + timedelta(seconds=min(2 ** min(failures, 16), MAX_BACKOFF_SECONDS))


def changed(name: str) -> None:
    """Call it inside the change's own transaction."""
    conditions = []
    if registry := Registry.objects.filter(name=name).first():
        if registry.error:
            conditions.append(notices.Condition(f"The token of image registry {name} is not renewed", registry.error))
        failing = registry.placements.exclude(error="")
        if first := failing.first():
            more = f" and {others} more" if (others := failing.count() - 1) else ""
            detail = f"In {first.cluster_id}/{first.namespace}{more}: {first.error}"
            conditions.append(notices.Condition(f"Pull secrets of image registry {name} are out of date", detail))
    notices.replace(f"registry:{name}", conditions)
    feed.publish(TOPIC)
    bells.ring(BELL)
