"""Reading releases, for pages and the API alike."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from project.clusters import access
from project.common.errors import Invalid, NotFound, Unavailable
from releases_app.helm.store import ReleaseRef
from releases_app.releases.contents import Contents as Contents
from releases_app.releases.models import Release

STATUSES = (
    *("deployed", "failed", "pending-install", "pending-upgrade", "pending-rollback"),
    *("uninstalling", "uninstalled", "superseded", "damaged"),
)
# Helm's own default timeout. A revision that is pending for less is ordinary work in progress.
PENDING_PATIENCE = timedelta(minutes=5)


def search(cluster: str, *, namespace: str = "", status: str = "", q: str = "") -> QuerySet[Release]:
    releases = Release.objects.filter(cluster=access.get(cluster))
    if namespace := namespace.strip().lower():
        releases = releases.filter(namespace=namespace)
    if status := status.strip().lower():
        if status not in (*STATUSES, "unknown"):
            raise Invalid(f"`status` must be one of {', '.join(STATUSES)}.")
        releases = releases.exclude(damage="") if status == "damaged" else releases.filter(status=status)
    for word in q.split()[:10]:
        releases = releases.filter(Q(name__icontains=word) | Q(namespace__icontains=word) | Q(chart__icontains=word))
    return releases


def require_listed(cluster: str) -> None:
    """Before the first listing, an empty mirror does not mean an empty cluster."""
    seen = access.get(cluster)
    if not seen.listed_at:
        raise Unavailable(f"The releases have not been read yet. {seen.error or 'Try again in a moment.'}")


def troubled(cluster: str) -> QuerySet[Release]:
    overdue = ~Q(status__in=("deployed", "uninstalled")) & Q(updated_at__lt=timezone.now() - PENDING_PATIENCE)
    return Release.objects.filter(Q(status="failed") | ~Q(damage="") | overdue, cluster=cluster)


def get(cluster: str, namespace: str, name: str) -> Release:
    ref = ReleaseRef(cluster, namespace, name)
    if not (release := search(cluster).filter(namespace=namespace, name=name).first()):
        require_listed(cluster)
        raise NotFound(f"There is no release {ref} in the cluster {cluster}.")
    return release
