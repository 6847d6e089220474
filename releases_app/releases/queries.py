"""Reading releases, for pages and the API alike."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db.models import Q, QuerySet
from django.utils import timezone

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Invalid, NotFound, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree
from project.storage import keys
from releases_app.helm import manifests
from releases_app.helm.plans import Side
from releases_app.helm.records import Record
from releases_app.helm.store import ReleaseRef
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


@dataclass(frozen=True)
class Contents:
    """One revision as a person may see it."""

    record: Record
    revealed: bool = False

    @classmethod
    def read(cls, actor: Actor, release: Release, revision: int | None, *, reveal: bool) -> "Contents":
        if reveal:
            actor.require(Role.ADMIN, "reveal secrets")
            audit.record(actor, "release.reveal", release.ref.key)
        return cls(release.ref.read(release.revision if revision is None else revision), reveal)

    @cached_property
    def masker(self) -> Masker:
        return Side.of(self.record).teach(keys.new_masker())

    @property
    def values(self) -> Tree:
        values: Tree = self.record.values if self.revealed else self.masker.values(self.record.values)
        return values

    @property
    def manifest(self) -> str:
        return self.record.manifest if self.revealed else manifests.render(self.record.objects, self.masker)

    @property
    def notes(self) -> str:
        return self.record.info("notes") if self.revealed else self.masker.text(self.record.info("notes"))

    @property
    def resources(self) -> list[Tree]:
        return [{**item.summary(), "source": item.source} for item in self.record.objects]
