import uuid

from django.db import models
from django.urls import reverse
from django.utils import timezone

from project.common.trees import digest
from project.operations import questions
from project.storage.fields import EncryptedField


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (State.QUEUED, State.RUNNING, State.WAITING, State.PAUSED)
FAILED_IN_PASSING = "failed_in_passing"  # in the memo: whether the last failure was transient
IS_SPENT = "is_spent"  # there too: why a retry could only fail
LENT_LANES = "lent_lanes"  # whether its latest wait did
FIRST_CAUSE = "first_cause"  # and the error that it had ended with, before a person's retry


class StepState(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"


class OperationQuerySet(models.QuerySet["Operation"]):
    def unfinished(self) -> "OperationQuerySet":
        return self.filter(state__in=UNFINISHED)

    def brief(self) -> "OperationQuerySet":
        """Without the columns that can be large."""
        return self.defer("request", "plan", "memo")


class Operation(models.Model):
    # Ids start again when the database is lost, so what is written to a cluster uses this instead.
    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    kind = models.CharField(max_length=60)
    target = models.CharField(max_length=400, db_index=True)  # such as `module:ingress`; also a live topic
    cluster = models.CharField(max_length=63, blank=True)  # both empty for what is in no namespace
    namespace = models.CharField(max_length=63, blank=True)
    other_namespaces = models.JSONField(default=list)  # that its plans touch, in that cluster; `*` stands for any
    is_confined = models.BooleanField(default=False)  # a limited person asked, so it has only the namespace's rights
    title = models.TextField()
    cause = models.TextField(blank=True)
    requested_by = models.CharField(max_length=200, blank=True)  # empty for the controller
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    request = EncryptedField(default=dict)
    plan = EncryptedField(default=dict)
    memo = EncryptedField(default=dict)  # what steps note for later steps, and for their own next attempt

    state = models.CharField(max_length=12, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)  # why it waits, or was cancelled
    error = EncryptedField(default=str)
    failures = models.PositiveIntegerField(default=0)
    crashes = models.PositiveIntegerField(default=0)
    has_waited = models.BooleanField(default=False)

    lanes = models.JSONField(default=dict)  # lane name to whether it is exclusive
    holds_lanes = models.BooleanField(default=False)
    supersede_key = models.CharField(max_length=400, blank=True)
    superseded_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")

    pool = models.CharField(max_length=20, blank=True)  # set while a message is on its way to that pool
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    worker = models.CharField(max_length=300, blank=True)
    wake_at = models.DateTimeField(null=True)
    woken = models.BooleanField(default=False)  # while it ran, so that its next wait ends at once

    cancelled_by = models.CharField(max_length=200, blank=True)
    paused_by = models.CharField(max_length=200, blank=True)
    needs_approval = models.BooleanField(default=False)
    approved_by = models.CharField(max_length=200, blank=True)  # the latest, to show; steps use `Run.approver_of`
    approvals = models.JSONField(default=dict)  # each question that was approved, and by whom
    awaits_second_person = models.BooleanField(default=False)
    requesters = models.JSONField(default=list)  # who cannot be that second person
    emergency_at = models.DateTimeField(null=True)  # no freeze that had begun by then holds it
    question = models.JSONField(default=dict)  # of the latest wait, as `Question.stored` has it
    answer = models.JSONField(default=dict)  # the latest: `question`, `by`, `skips` and its `number`
    retries = models.PositiveIntegerField(default=0)  # those that a person asked for
    needs_cleanup = models.BooleanField(default=False)
    ends_as = models.CharField(max_length=12, blank=True)  # set while the clean-up step runs

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = OperationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def get_absolute_url(self) -> str:
        return reverse("operation", args=[self.id])

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def is_backing_off(self) -> bool:
        if self.state != State.WAITING:
            return False
        if self.ends_as:  # the error is not the clean-up's own
            return self.steps.reverse()[0].state == StepState.FAILED
        return bool(self.error)

    @property
    def waits_because(self) -> str:
        return self.reason or (f"Waiting for a free worker in the {self.pool} pool." if self.pool else "")

    @property
    def can_retry(self) -> bool:
        has_ended = self.state in (State.FAILED, State.CANCELLED) and not self.superseded_by_id
        return self.is_backing_off or (has_ended and not self.memo.get(IS_SPENT))

    @property
    def asked(self) -> questions.Question | None:
        return self.last_question if self.needs_approval else None

    @property
    def last_question(self) -> questions.Question:
        if "type" in self.question:
            return questions.read(self.question, self.reason)
        if self.awaits_second_person:
            return questions.about_plan(self.requesters, self.plan.get("losses", ()))
        return questions.read_untyped(self.question, self.reason, self.plan)

    @property
    def wait_id(self) -> str:
        """Tells its questions apart, also two that read the same. Empty while there is none."""
        return self.last_wait_id if self.needs_approval else ""

    @property
    def last_wait_id(self) -> str:
        asked = (self.retries, self.awaits_second_person, self.question.get("name") or None)
        return digest(*asked, *filter(None, [self.answer.get("number")]))[:16]

    @property
    def status(self) -> str:
        """The state, refined for display."""
        if self.superseded_by_id:
            return "superseded"
        if self.state == State.WAITING and self.needs_approval:
            return "needs approval"
        if self.cancelled_by and not self.is_finished:
            return "cancelling"
        return "retrying" if self.is_backing_off else self.state


class Step(models.Model):
    operation = models.ForeignKey(Operation, models.CASCADE, related_name="steps")
    position = models.PositiveIntegerField()
    name = models.CharField(max_length=60)
    title = models.TextField()
    state = models.CharField(max_length=12, choices=StepState, default=StepState.PENDING)
    note = models.TextField(blank=True)  # what it did, or why it waits
    attempts = models.PositiveIntegerField(default=0)
    started_at = models.DateTimeField(null=True)
    deadline = models.DateTimeField(null=True)
    waiting_since = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["operation", "position"], name="one_step_per_position")]

    @property
    def log(self) -> str:
        return "\n".join(chunk.text for chunk in self.chunks.all())


class LogChunk(models.Model):
    step = models.ForeignKey(Step, models.CASCADE, related_name="chunks")
    text = EncryptedField(default=str)

    class Meta:
        ordering = ["id"]


class TypedForm(models.Model):
    """The editor that an operation was requested from."""

    operation = models.OneToOneField(Operation, models.CASCADE, primary_key=True, related_name="+")
    page = EncryptedField(default=str)
    fields = EncryptedField(default=list)  # pairs of a name and a value


class Plan(models.Model):
    """A preview, kept so that a later request can name it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=60)
    target = models.CharField(max_length=400)
    request = EncryptedField(default=dict)
    inputs = models.JSONField()  # each thing that it was computed from, by name, as a fingerprint
    created_at = models.DateTimeField(default=timezone.now)
