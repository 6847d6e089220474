import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import models
from django.db.models.query import ModelIterable
from django.urls import reverse
from django.utils import timezone

from project.common.trees import digest
from project.live import feed
from project.operations import fairness, questions
from project.operations.planning import Plan
from project.operations.stored import Memo, Unreadable
from project.operations.tracking import Tracked
from project.operations.waits import Waits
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
TOPIC = "operations"
IN_CLEANUP = "clean-up/"  # starts the key of a child that its parent's clean-up started


class StepState(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"


STEPS_DONE = (StepState.SUCCEEDED, StepState.SKIPPED)


def _waits_of(operations: Sequence["Operation"]) -> Waits:
    running = Operation.objects.filter(state=State.RUNNING).exclude(runs_in="")
    wanted = (lane for each in operations if each.is_in_line for lane in each.lanes)
    return Waits(wanted, running.values_list("id", "runs_in", "tier", "share"))


class _Together(ModelIterable):  # type: ignore[type-arg]
    def __iter__(self) -> Iterator["Operation"]:
        waits = _waits_of(operations := list(super().__iter__()))
        for operation in operations:
            operation.waits = waits
        return iter(operations)


class OperationQuerySet(models.QuerySet["Operation"]):
    def unfinished(self) -> "OperationQuerySet":
        return self.filter(state__in=UNFINISHED)

    def owned_by(self, parent: int) -> "OperationQuerySet":
        return self.filter(parent=parent).exclude(child_key="")

    def brief(self) -> "OperationQuerySet":
        """Without the columns that can be large."""
        return self.defer("request", "plan", "memo")

    def on(self, *targets: str) -> "OperationQuerySet":
        """The unfinished ones."""
        return self.unfinished().brief().filter(target__in=targets)

    def holding(self, lane: str) -> "OperationQuerySet":
        return self.brief().filter(claims__lane=lane, claims__place__lt=0)

    def explained_together(self) -> "OperationQuerySet":
        """So that `waits_because` takes no query for each."""
        together = self.all()
        together._iterable_class = _Together
        return together


class Operation(Tracked):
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
    child_key = models.CharField(max_length=400, blank=True)  # only if its parent owns it; see `family`
    request = EncryptedField(default=dict)
    plan = EncryptedField(default=dict)
    memo = EncryptedField(default=dict)  # what steps note for later steps, and for their own next attempt

    state = models.CharField(max_length=12, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)  # why it waits or was cancelled; `waits_because` says more
    error = EncryptedField(default=str)
    failures = models.PositiveIntegerField(default=0)
    crashes = models.PositiveIntegerField(default=0)

    lanes = models.JSONField(default=dict)  # lane name to whether it is exclusive
    holds_lanes = models.BooleanField(default=False)
    supersede_key = models.CharField(max_length=400, blank=True)
    superseded_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")

    pool = models.CharField(max_length=20, blank=True)  # set while it waits for a worker of that pool
    offered_at = models.DateTimeField(null=True)
    tier = models.CharField(max_length=10, default=fairness.Tier.WORK.value)  # with `share`, the seat that it takes
    share = models.CharField(max_length=400, blank=True)
    runs_in = models.CharField(max_length=20, blank=True)  # the pool, while one of its workers has the lease
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)  # unless `leases` has a renewal
    worker = models.CharField(max_length=300, blank=True)
    wake_at = models.DateTimeField(null=True)
    woken = models.BooleanField(default=False)  # while it ran, so that its next wait ends at once
    topics = models.JSONField(default=dict)  # its keys are those that the present step has waited on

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
    waits: Waits | None = None  # shared with the others of its list

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["pool", "offered_at"], name="offered_operations")]

    def get_absolute_url(self) -> str:
        return reverse("operation", args=[self.id])

    @property
    def planned(self) -> Plan:
        """Its plan, without what a subclass adds. An empty one if none is recorded."""
        return Plan.read(self.plan)

    @property
    def topic(self) -> str:
        return f"operation:{self.id}"

    def announce(self) -> None:
        feed.publish(TOPIC, self.topic, self.target)

    @property
    def owned(self) -> OperationQuerySet:
        return Operation.objects.owned_by(self.id)

    @property
    def owner_topics(self) -> list[str]:
        return [f"operation:{self.parent_id}"] if self.child_key else []

    @property
    def seat(self) -> fairness.Seat:
        return fairness.Seat(self.tier, self.share)

    @property
    def notes(self) -> Memo:
        """The engine's part of the memo. An unreadable one fails a step, and must not stop the engine."""
        try:
            return Memo.read(self.memo)
        except Unreadable:
            return Memo()

    @contextmanager
    def noting(self) -> Iterator[Memo]:
        """Changes `notes`. The caller saves the row."""
        yield (notes := self.notes)
        if isinstance(self.memo, dict):
            self.memo = {**self.memo, **notes.model_dump(include=notes.model_fields_set & Memo.model_fields.keys())}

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
    def is_in_line(self) -> bool:
        """Queued for its lanes, and not held by a freeze."""
        return self.state == State.QUEUED and not (self.holds_lanes or self.reason)

    @property
    def held_up_because(self) -> str:
        """As `waits_because`, apart from the wait for a worker, which mostly lasts a moment."""
        return (self.waits or _waits_of([self])).for_lanes(self.id, self.lanes) if self.is_in_line else self.reason

    @property
    def waits_because(self) -> str:
        return (self.waits or _waits_of([self])).for_worker(self.pool, self.seat) if self.pool else self.held_up_because

    @property
    def can_be_stopped(self) -> bool:
        return not (self.is_finished or self.cancelled_by or self.ends_as)

    @property
    def can_retry(self) -> bool:
        has_ended = self.state in (State.FAILED, State.CANCELLED) and not self.superseded_by_id
        return self.is_backing_off or (has_ended and not self.notes.is_spent)

    @property
    def asked(self) -> questions.Question | None:
        return self.last_question if self.needs_approval else None

    @property
    def last_question(self) -> questions.Question:
        return questions.read(self.question, self.reason)

    @property
    def wait_id(self) -> str:
        """Tells its questions apart, also two that read the same. Empty while there is none."""
        return self.last_wait_id if self.needs_approval else ""

    @property
    def last_wait_id(self) -> str:
        asked = (self.retries, self.awaits_second_person, self.question.get("name") or None)
        return digest(*asked, *filter(None, [self.answer.get("number"), self.question.get("asks_for")]))[:16]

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


class Claim(models.Model):
    """An operation's place in one of its lanes, as `lanes` describes it."""

    operation = models.ForeignKey(Operation, models.CASCADE, related_name="claims", db_index=False)
    lane = models.TextField()
    is_exclusive = models.BooleanField()
    place = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "lane"], name="one_claim_per_lane")]
        indexes = [
            models.Index(fields=["lane", "place"], name="claims_in_order"),
            models.Index(fields=["lane", "is_exclusive", "place"], name="claims_by_mode"),
        ]


class Renewal(models.Model):
    """See `leases`."""

    lease = models.CharField(max_length=32, primary_key=True)
    until = models.DateTimeField()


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

    @property
    def waited(self) -> float:
        """The seconds since it began to wait."""
        return (timezone.now() - self.waiting_since).total_seconds() if self.waiting_since else 0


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


class Preview(models.Model):
    """What a plan was made from, kept so that a later request can name it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    kind = models.CharField(max_length=60)
    target = models.CharField(max_length=400)
    request = EncryptedField(default=dict)
    inputs = models.JSONField()  # each thing that it was computed from, by name, as a fingerprint
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "operations_plan"
