from datetime import datetime

from django.db import models
from django.utils import timezone

TOPIC = "controls"


class FreezeQuerySet(models.QuerySet["Freeze"]):
    def in_force(self, at: datetime | None = None) -> "FreezeQuerySet":
        return self.exclude(ends_at__lte=at or timezone.now())


class Freeze(models.Model):
    scope = models.CharField(max_length=127, blank=True)  # `cluster/namespace`, `cluster/*`, or empty for everywhere
    reason = models.TextField()
    ends_at = models.DateTimeField(null=True)
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    objects = FreezeQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    @property
    def where(self) -> str:
        return f"in {self.scope}" if self.scope else "everywhere"

    @property
    def summary(self) -> str:
        until = f" until {self.ends_at:%Y-%m-%d %H:%M} UTC" if self.ends_at else ""
        return f"{self.created_by} froze changes {self.where}{until}: {self.reason}"


class EmergencyQuerySet(models.QuerySet["Emergency"]):
    def in_force(self) -> "EmergencyQuerySet":
        return self.filter(ends_at__gt=timezone.now())


class Emergency(models.Model):
    """Lets one admin's changes through one freeze, for a short while."""

    freeze = models.ForeignKey(Freeze, models.CASCADE, related_name="emergencies")
    admin = models.CharField(max_length=200)
    reason = models.TextField()
    ends_at = models.DateTimeField()

    objects = EmergencyQuerySet.as_manager()


class ApprovalRule(models.Model):
    scope = models.CharField(max_length=127, unique=True)
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["scope"]
