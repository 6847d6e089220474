from django.db import models
from django.utils import timezone

from project.storage.fields import EncryptedField


class ChartArchive(models.Model):
    """Kept because a release record lacks subcharts, so that a later change of values needs no source."""

    digest = models.CharField(max_length=40, primary_key=True)
    content = EncryptedField(default=str)  # base64
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)  # only of one that was looked at, but never deployed or uploaded

    class Meta:
        app_label = "releases"  # its table and backups go by it
