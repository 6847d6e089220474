import uuid
from dataclasses import replace

from django.db import models
from django.urls import reverse
from django.utils import timezone

from project.clusters.models import Cluster
from project.common.targets import Target
from project.operations.models import Operation, State
from project.operations.rollouts import CHANGING, Action, PlannedRelease, PlannedStage
from project.storage.fields import EncryptedField
from releases_app.helm.store import ReleaseRef

TOPIC = "stacks"
TIMELINE_KIND = "stack"


class Stack(models.Model):
    """What was last applied. Which releases are its own, Helm's records say too."""

    name = models.CharField(max_length=63, primary_key=True)
    stages = models.JSONField(default=list)  # each a `PlannedStage`
    applied_by = models.CharField(max_length=200)
    applied_at = models.DateTimeField()
    is_forgotten = models.BooleanField(default=False)  # the row stays, to say that its releases are free

    class Meta:
        ordering = ["name"]

    def get_absolute_url(self) -> str:
        return reverse("stack", args=[self.name])

    @property
    def target(self) -> Target:
        return Target.stack(self.name)


class InCluster(models.Model):
    stage = models.TextField(blank=True)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    chart = models.TextField(blank=True)  # its name and version, as wished
    has_passed = models.BooleanField(default=False)  # its stage's tests and soak, as it is now

    class Meta:
        abstract = True


class Member(InCluster):
    """A release that a stack declares in one cluster."""

    stack = models.ForeignKey(Stack, models.CASCADE, related_name="members")
    cluster = models.ForeignKey(Cluster, models.CASCADE)
    fingerprint = models.CharField(max_length=40)  # as `Wish` has it
    values_from = models.JSONField(default=list)  # each with `secret`, `key` and `path`
    drift = models.JSONField(default=list)  # as last seen: each object with `what`, and `by` which program

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["cluster", "namespace", "name"], name="one_stack_per_release")]

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(self.cluster_id, self.namespace, self.name)


class Rollout(models.Model):
    """Until it has an operation it is only a preview."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    operation = models.OneToOneField(Operation, models.CASCADE, null=True, related_name="rollout")
    target = models.CharField(max_length=400, db_index=True)
    title = models.TextField()
    stack = models.CharField(max_length=63, blank=True)  # that it declares anew
    undoes = models.BigIntegerField(null=True)  # the id of that rollout's operation
    stages = models.JSONField()  # each a `PlannedStage`
    on_failure = models.CharField(max_length=10, blank=True)
    places = models.JSONField(default=list)  # each `cluster/namespace`, also where nothing changes
    notes = models.JSONField(default=list)
    admin_only = models.TextField(blank=True)  # what in it takes an admin
    created_at = models.DateTimeField(default=timezone.now)

    @property
    def planned_stages(self) -> list[PlannedStage]:
        return [PlannedStage(**each) for each in self.stages]


class Placement(InCluster):
    """What a rollout does with one release in one cluster. As rows, so that a look at many decrypts nothing."""

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="placements")
    cluster = models.CharField(max_length=63)
    action = models.CharField(max_length=10)
    from_chart = models.TextField(blank=True)
    after = models.JSONField(default=list)  # as `Wish` has it
    is_removal = models.BooleanField(default=False)  # which cannot be undone, and so waits until its stage has passed
    basis = models.CharField(max_length=40, blank=True)  # the fingerprint of the release that it was planned for
    has_tests = models.BooleanField(default=False)
    needs_labels = models.BooleanField(default=False)  # on a record that is as declared, but does not say so
    hazard = models.TextField(blank=True)  # why it is not undone without a person's look
    wish = EncryptedField(default=dict)
    plan = EncryptedField(default=dict)
    request = EncryptedField(default=dict)  # of its operation
    lanes = models.JSONField(default=dict)

    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")
    test = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")
    undo = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")
    # These outlast its operations.
    writer = models.CharField(max_length=32, blank=True)  # the uid of `operation`
    turn = models.BigIntegerField(null=True)  # its id, which tells the order of the changes
    outcome = models.CharField(max_length=12, blank=True)

    ENCRYPTED = ("wish", "plan", "request")
    UNDONE = "undone"

    class Meta:
        ordering = ["id"]

    @property
    def ref(self) -> ReleaseRef:
        return ReleaseRef(self.cluster, self.namespace, self.name)

    @property
    def is_changed(self) -> bool:
        return self.action in CHANGING

    @property
    def state(self) -> str:
        """For display. It reads its operations, so select those with it."""
        if not self.is_changed:
            return Action.ORPHAN if self.action == Action.ORPHAN else Action.UNCHANGED
        if self.undo:
            ended = self.UNDONE if self.undo.state == State.SUCCEEDED else "not undone"
            return ended if self.undo.is_finished else "undoing"
        if self.outcome == self.UNDONE or not self.operation:
            return self.outcome or "pending"
        return self.operation.status

    @property
    def summary(self) -> PlannedRelease:
        where = (self.stage, self.cluster, self.namespace, self.name)
        return PlannedRelease(*where, Action(self.action), self.chart, self.from_chart)

    @property
    def planned(self) -> PlannedRelease:
        return replace(self.summary, plan=self.plan)
