from django.db import models

from project.storage.fields import EncryptedField


class KeyedRequest(models.Model):
    """A request that came with an `Idempotency-Key`."""

    id = models.CharField(max_length=64, primary_key=True)  # a digest of the caller and the key
    fingerprint = EncryptedField(default=str)  # or a password in the request could be guessed from it
    # These two are written in the transaction of the change itself.
    changed_by = models.UUIDField(null=True)  # the one attempt that may change anything
    operation_id = models.BigIntegerField(null=True)
    status = models.PositiveSmallIntegerField(null=True)
    answer = EncryptedField(default=dict)
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        app_label = "automation"  # its table and backups go by it, so its migrations are in project.notifications
