import uuid

from django.db import models
from django.utils import timezone

from project.storage.fields import EncryptedField


class Event(models.TextChoices):
    FAILURE = "failure", "Failures"
    APPROVAL = "approval", "Requests for approval"
    RECOVERY = "recovery", "Recoveries"
    CHANGE = "change", "Every change"


class Endpoint(models.Model):
    name = models.CharField(max_length=63, unique=True)
    url = EncryptedField(default=str)  # Slack's is a credential
    key = EncryptedField(default=str)
    events = models.JSONField(default=list)
    enabled = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]


class Told(models.Model):
    """A lasting condition that an endpoint knows of, so that it is not told again."""

    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="+")
    subject = models.CharField(max_length=64, db_index=True)
    detail = models.CharField(max_length=64, blank=True)


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(models.Model):
    """One message for one endpoint. Those that are pending are the outbox."""

    uid = models.UUIDField(default=uuid.uuid4)
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=20)
    title = models.TextField()
    operation_id = models.BigIntegerField(null=True)
    message = EncryptedField(default=dict)
    state = models.CharField(max_length=12, choices=DeliveryState, default=DeliveryState.PENDING, db_index=True)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField()
    next_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    @property
    def status(self) -> str:
        """The state, refined for display."""
        if self.state == DeliveryState.PENDING:
            return "retrying" if self.error else "queued"
        return self.state
