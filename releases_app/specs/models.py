from django.db import models

from project.storage.fields import EncryptedField


class LastSeen(models.Model):
    """What the next change of a resource is compared with. It outlasts the timeline's entries."""

    target = models.CharField(max_length=400, unique=True)
    namespace = models.CharField(max_length=63)
    uid = models.CharField(max_length=40)
    generation = models.BigIntegerField()
    is_going = models.BooleanField(default=False)  # so its deletion is on the timeline
    manifest = EncryptedField(default=dict)
