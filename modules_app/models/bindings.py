"""`kubernetes` and `schedule` bindings at work: their snapshots, and the tasks that wait in queues."""

from django.db import models
from django.utils import timezone

from modules_app.hooks import selectors
from modules_app.hooks.config import KUBERNETES, MAIN_QUEUE
from modules_app.models.hooks import Hook
from project.operations.models import Operation
from project.storage.fields import EncryptedField


class Binding(models.Model):
    class State(models.TextChoices):
        IDLE = "idle"  # until its owner has started in this epoch, or while that is being removed
        LISTING = "listing"
        FAILED = "failed"  # to list; it is being retried
        ACTIVE = "active"
        DISABLED = "disabled"  # by its own hook

    hook = models.ForeignKey(Hook, models.CASCADE, related_name="bindings")
    family = models.CharField(max_length=12)  # kubernetes or schedule
    position = models.PositiveIntegerField()
    spec = models.JSONField()  # as declared, unless its hook has changed it
    activated_as = models.CharField(max_length=60, blank=True)  # the hook's incarnation
    generation = models.PositiveIntegerField(default=0)  # fences the writes of a watch that is out of date
    state = models.CharField(max_length=12, choices=State, default=State.IDLE)
    error = models.TextField(blank=True)
    is_stuck = models.BooleanField(default=False)  # the error concerns all of the snapshot, not one object

    kind = models.CharField(max_length=253, blank=True)  # as the cluster calls it
    has_snapshot = models.BooleanField(default=False)  # of this very spec, so that differences from it are events
    uncounted = models.TextField(blank=True, default="")  # how long its events took, until that is added to the series

    class Meta:
        ordering = ["family", "position"]
        constraints = [models.UniqueConstraint(fields=["hook", "family", "position"], name="one_row_per_binding")]

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def lane(self) -> str:
        """Each owner has a `main` queue of its own; named queues are shared."""
        return f"main:{self.hook.owner}" if self.spec["queue"] == MAIN_QUEUE else f"queue:{self.spec['queue']}"

    @property
    def subject(self) -> str:
        """What it watches, or when it fires."""
        if self.family != KUBERNETES:
            return str(self.spec["crontab"])
        chosen = selectors.selections(self.spec, namespaced=True)
        labelled = selectors.namespace_labels(self.spec, namespaced=True)
        where = f"namespaces with {labelled.labels or 'any label'}" if labelled else ""
        where = where or ", ".join(dict.fromkeys(each.namespace for each in chosen))
        which = dict.fromkeys(text for each in chosen for text in (each.labels, each.fields) if text)
        return " ".join([self.kind or self.spec["kind"], *([f"in {where}"] if where else []), *which])

    @property
    def synchronizes(self) -> bool:
        return self.family == KUBERNETES and bool(self.spec["executeHookOnSynchronization"])


class SnapshotEntry(models.Model):
    binding = models.ForeignKey(Binding, models.CASCADE, related_name="entries")
    namespace = models.CharField(max_length=63, blank=True)
    name = models.CharField(max_length=1000)
    uid = models.CharField(max_length=100)
    checksum = models.CharField(max_length=40)
    entry = EncryptedField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["binding", "namespace", "name"], name="one_entry_per_object")]


class Task(models.Model):
    """One reason to run a hook. The operation at the head of a queue takes as many as it can fold together."""

    lane = models.CharField(max_length=320)
    hook = models.ForeignKey(Hook, models.CASCADE, related_name="tasks")
    binding = models.ForeignKey(Binding, models.CASCADE, related_name="tasks")
    type = models.CharField(max_length=16)  # Synchronization, Event or Schedule
    summary = models.TextField()
    event = EncryptedField(default=dict)
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="tasks")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["lane", "id"])]
