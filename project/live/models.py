from django.db import models
from django.utils import timezone

from project.storage.fields import EncryptedField


class Change(models.Model):
    """Says which topics changed, never how: a page asks again, with its own permissions."""

    topics = models.JSONField()


class Notice(models.Model):
    """A condition that lasts until its cause is gone, and belongs to no single module or release."""

    key = models.CharField(max_length=400, unique=True)
    level = models.CharField(max_length=10, choices=[("error", "error"), ("warning", "warning")])
    title = models.TextField()
    detail = EncryptedField(default=str)
    since = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["level", "key"]
