from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import In
from django.urls import reverse
from django.utils import timezone

from project.clusters.models import Cluster
from project.common.targets import Target
from project.operations.models import Operation
from project.storage.fields import EncryptedField
from project.storage.prepared import prepared
from releases_app.helm.records import AT_GATE, FAILED_GATE, GOOD, LOCKED
from releases_app.helm.store import ReleaseRef

# Helm's own default timeout. A revision that is pending for less is ordinary work in progress.
PENDING_PATIENCE = timedelta(minutes=5)


class Summary(models.Model):
    """What lists show of a record. Values and manifests stay in the cluster, and are read when asked for."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    revision = models.PositiveIntegerField()
    status = models.CharField(max_length=63)
    chart = models.TextField(blank=True)
    chart_version = models.TextField(blank=True)
    app_version = models.TextField(blank=True)
    description = models.TextField(blank=True)
    updated_at = models.DateTimeField()
    module = models.CharField(max_length=63, blank=True)
    damage = models.TextField(blank=True)
    flux = models.TextField(blank=True, default="")  # the HelmRelease that manages it
    repository = models.CharField(max_length=63, blank=True, default="")
    writer = models.CharField(max_length=63, blank=True, default="")  # the uid of the operation that made it
    stack = models.CharField(max_length=63, blank=True, default="")
    declared = models.CharField(max_length=63, blank=True, default="")  # as `Header.declared`
    workloads = models.JSONField(default=list)  # kind, namespace and name of those in its manifest, unless superseded
    gate = models.CharField(max_length=63, blank=True, default="")  # as `Header.gate`
    gate_failure = models.TextField(blank=True, default="")

    # Only a release has these. `queries.complete` sets them, since they change with no change of the row.
    stuck = False
    held = False
    has_way_back = False  # an earlier revision that a rollback would choose
    newer_version = ""
    newer_chart = ""
    drifted = 0  # how many of its objects the last check found edited or missing

    class Meta:
        abstract = True

    @property
    def is_locked(self) -> bool:
        return self.status in LOCKED

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(self.cluster_id, self.namespace, self.name)

    @property
    def key(self) -> str:
        """As `ref.key`, but also for a record whose name Helm would refuse."""
        return Target.release(self.cluster_id, self.namespace, self.name).key

    @property
    def shown_status(self) -> str:
        return "damaged" if self.damage else "stuck" if self.stuck else "held" if self.held else self.status

    @property
    def is_at_gate(self) -> bool:
        return self.gate in (AT_GATE, FAILED_GATE)

    @property
    def held_because(self) -> str:
        stopped = f"The change that made revision {self.revision} was stopped before it had passed its health gate."
        return (self.gate_failure or stopped) if self.held else ""

    @property
    def stale(self) -> bool:
        return self.cluster.is_stale(self.namespace)


class Revision(Summary):
    resource_version = models.CharField(max_length=100)
    uid = models.CharField(max_length=40)
    declaration = models.TextField(blank=True, default="")  # its chart's annotation on upgrades, unless superseded

    class Meta:
        ordering = ["-revision"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "name", "revision"], name="one_row_per_revision")
        ]

    @property
    def is_good(self) -> bool:
        return self.status in GOOD and not self.damage and not self.is_at_gate

    @property
    def gate_mark(self) -> str:
        if self.gate == FAILED_GATE:
            return "failed its gate"
        return "never passed its gate" if self.gate == AT_GATE and self.status == "superseded" else ""


class Release(Summary):
    """A copy of its highest revision, whatever that one's status."""

    health = models.CharField(max_length=20, blank=True, default="")  # empty without workloads
    health_reason = models.TextField(blank=True, default="")

    class Meta:
        ordering = ["namespace", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "namespace", "name"], name="one_row_per_release")]

    def get_absolute_url(self) -> str:
        return reverse("release", args=[self.cluster_id, self.namespace, self.name])

    @property
    def history(self) -> models.QuerySet[Revision]:
        return Revision.objects.filter(cluster=self.cluster_id, namespace=self.namespace, name=self.name)


class Workload(models.Model):
    """A Deployment, StatefulSet or DaemonSet that says which release it belongs to."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    kind = models.CharField(max_length=20)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    release_namespace = models.CharField(max_length=63)
    release_name = models.CharField(max_length=253)
    health = models.CharField(max_length=20)
    health_reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "kind", "namespace", "name"], name="one_row_per_workload")
        ]
        indexes = [models.Index(fields=["cluster", "release_namespace", "release_name"], name="workloads_of_release")]


class WorkloadListing(models.Model):
    """How the last listing of one kind went. Only one without an error proves that a workload is missing."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    kind = models.CharField(max_length=20)
    namespace = models.CharField(max_length=63, blank=True)  # empty for all
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "kind", "namespace"], name="one_row_per_listing")]


class DriftedObject(models.Model):
    """An object that differed from its manifest when it was last compared. Its entries on the timeline have its id."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    namespace = models.CharField(max_length=63)  # with `name`, of the release
    name = models.CharField(max_length=253)
    key = models.CharField(max_length=40)  # a digest of the object's identity
    revision = models.PositiveIntegerField()  # that it was compared with
    label = models.TextField()
    state = models.CharField(max_length=10)  # edited or missing
    seen = EncryptedField(default=dict)  # the fields that the manifest sets, to the letter; empty if it is missing
    paths = EncryptedField(default=list)  # those of them that are edited
    edited_at = models.DateTimeField(null=True)  # as its field manager has it
    manner = models.CharField(max_length=40)  # a digest of who made its latest edit, and to which fields
    repeats = models.PositiveIntegerField(default=0)  # of that manner, in a row
    recorded_at = models.DateTimeField()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "name", "key"], name="one_row_per_drifted_object")
        ]


def locked_for_long() -> Q:
    patience = min(PENDING_PATIENCE, timedelta(seconds=settings.STUCK_AFTER))
    return Q(status__in=LOCKED, updated_at__lt=timezone.now() - patience)


_holders_lanes = prepared(
    lambda: Operation.objects.unfinished().filter(holds_lanes=True).values_list("lanes", flat=True)
)


def unattended() -> Q:
    """The releases whose lane no operation holds."""
    if not (held_lanes := {name for lanes in _holders_lanes() for name in lanes}):
        return Q()
    lane = Concat(
        Value("release:"), "cluster_id", Value("/"), "namespace", Value("/"), "name", output_field=TextField()
    )
    return ~Q(In(lane, held_lanes))
