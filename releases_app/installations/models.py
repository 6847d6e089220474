from collections.abc import Mapping

from django.db import models

from project.common.targets import Target
from project.operations.models import Operation
from project.storage.fields import EncryptedField

TOPIC = BELL = "installations"
NEW_TEMPLATES = "Its templates or labels have changed, which starts no rollout by itself. Reconcile it to apply them."

# The steps of one host, with their titles.
STEPS = {
    "check": "Check that a sibling serves",
    "exclude": "Take out of traffic",
    "drain": "Wait for queries",
    "config": "Write the configuration",
    "volumes": "Prepare the volumes",
    "statefulset": "Update the StatefulSet",
    "service": "Update the Service",
    "start": "Wait for the server",
    "schema": "Copy the schema",
    "replicate": "Wait for replication",
    "include": "Put into traffic",
    "remove": "Remove",
}


class State(models.TextChoices):
    PENDING = "pending"
    ROLLING_OUT = "rolling out"
    NEEDS_APPROVAL = "needs approval"
    PAUSED = "paused"
    COMPLETED = "completed"
    STOPPED = "stopped"
    SUSPENDED = "suspended"
    INVALID = "invalid"
    ABORTED = "aborted"
    DELETING = "deleting"


class Installation(models.Model):
    """The mirror of a ClickHouseInstallation in the default cluster."""

    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    state = models.CharField(max_length=20, choices=State, default=State.PENDING)
    status = models.CharField(max_length=20, blank=True)  # the resource's own word, such as InProgress
    reason = models.TextField(blank=True)  # why it is invalid or aborted, or what it waits for
    health = models.CharField(max_length=20, blank=True)  # a state of project.kube.health; empty while stopped
    health_reason = models.TextField(blank=True)
    hosts_total = models.PositiveIntegerField(default=0)
    hosts_completed = models.PositiveIntegerField(default=0)  # those that the manifest asks nothing more of
    endpoint = models.TextField(blank=True)
    warnings = models.JSONField(default=list)
    manifest = EncryptedField(default=dict)  # without status and the API server's own metadata
    can_go_back = models.BooleanField(default=False)  # the last completed spec differs from this one
    has_unapplied_changes = models.BooleanField(default=False)  # of templates or labels, which start no rollout
    counters = models.JSONField(default=dict)  # by metric name without prefix; a timing has `_sum` and `_count`
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")  # the latest

    class Meta:
        ordering = ["namespace", "name"]
        constraints = [models.UniqueConstraint(fields=["namespace", "name"], name="one_installation_per_name")]

    @property
    def key(self) -> str:
        return Target.installation(self.namespace, self.name).key

    @classmethod
    def count(cls, namespace: str, name: str, amounts: Mapping[str, float]) -> None:
        """Inside a transaction."""
        row = cls.objects.only("counters").get_or_create(namespace=namespace, name=name)[0]
        row.counters |= {metric: row.counters.get(metric, 0) + amount for metric, amount in amounts.items()}
        row.save(update_fields=["counters"])


class Host(models.Model):
    installation = models.ForeignKey(Installation, models.CASCADE, related_name="hosts")
    stateful_set = models.CharField(max_length=253)
    name = models.TextField()
    cluster = models.TextField()
    shard = models.TextField()
    replica = models.TextField()
    position = models.PositiveIntegerField(default=0)  # hosts that are to be removed come last
    action = models.CharField(max_length=20, blank=True)  # what is due: a plan's action, or empty
    step = models.CharField(max_length=20, blank=True)  # of STEPS, while the rollout is at this host
    reason = models.TextField(blank=True)  # why the action is due, or what the step waits for
    in_traffic = models.BooleanField(default=False)
    image = models.TextField(blank=True)
    health = models.CharField(max_length=20, blank=True)  # empty while stopped
    health_reason = models.TextField(blank=True)
    version = models.TextField(blank=True)  # as the server last reported it
    lag = models.PositiveBigIntegerField(null=True)  # in seconds; null if unknown
    sql_error = models.TextField(blank=True)  # why the last look at the server found it unwell
    owned = models.JSONField(default=list)  # its objects, each with api_version, kind and name

    class Meta:
        ordering = ["position", "stateful_set"]
        constraints = [models.UniqueConstraint(fields=["installation", "stateful_set"], name="one_host_per_name")]

    @property
    def pod(self) -> str:
        return f"{self.stateful_set}-0"


class HostMetrics(models.Model):
    """The latest reading of a host's server. A host that is not meant to be up has none."""

    host = models.OneToOneField(Host, models.CASCADE, primary_key=True, related_name="+")
    read_at = models.DateTimeField(null=True)  # null while its first reading is awaited
    current_until = models.DateTimeField()
    labels = models.JSONField(default=dict)  # those of all its series
    errors = models.JSONField(default=dict)  # by fetch type; empty text where it went well
    series = models.BinaryField(default=b"")  # compressed JSON


class HostPoint(models.Model):
    """What a host's page draws of one reading. A figure that could not be read is null."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="points", db_index=False)
    at = models.DateTimeField(db_index=True)
    queries = models.BigIntegerField(null=True)
    parts = models.BigIntegerField(null=True)
    lag = models.BigIntegerField(null=True)
    memory_bytes = models.BigIntegerField(null=True)
    data_bytes = models.BigIntegerField(null=True)
    free_bytes = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["host", "at"], name="points_of_a_host")]
