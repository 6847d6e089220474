"""What is remembered for longer than runs and operations are."""

from django.db import models

from project.common.targets import Target
from project.storage.fields import EncryptedField


class HookError(models.Model):
    """All failures of one hook that have the same cause."""

    owner = models.CharField(max_length=300)
    hook = models.TextField()
    cause = models.CharField(max_length=40)  # a fingerprint
    error = EncryptedField(default=str)  # the latest
    failed_in = models.CharField(max_length=300)
    count = models.PositiveBigIntegerField(default=0)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField(db_index=True)
    run = models.ForeignKey("HookRun", models.SET_NULL, null=True, related_name="+")  # the latest

    # For showing, and not stored.
    hook_id: int | None = None
    ongoing = False

    class Meta:
        ordering = ["-last_at", "-id"]
        constraints = [models.UniqueConstraint(fields=["owner", "hook", "cause"], name="one_row_per_cause")]

    @property
    def owner_name(self) -> str:
        return Target.parse(self.owner).short_name


class Authored(models.Model):
    """About one key of the ConfigMap."""

    key = models.CharField(max_length=253, db_index=True)
    source = models.CharField(max_length=10)  # person, hook or outside
    by = models.TextField(blank=True)  # for `outside`, the program that Kubernetes names as the field's manager
    operation = models.ForeignKey("operations.Operation", models.SET_NULL, null=True, related_name="+")
    at = models.DateTimeField()

    class Meta:
        abstract = True


class ConfigWrite(Authored):
    """Noted before Quarterdeck writes a key, so that the watch can tell whose change it sees."""

    text = EncryptedField(default=list)  # empty to remove the key, or else its one text


class ConfigChange(Authored):
    before = EncryptedField(default=dict)  # each `{key: value}`, or empty without the key
    after = EncryptedField(default=dict)
    secrets = EncryptedField(default=list)  # those of its values that were known to be secret then

    class Meta:
        ordering = ["-id"]


class SeenConfig(models.Model):
    """The single row for the ConfigMap as last seen. Edits made while no controller ran show against it."""

    name = models.TextField()
    data = EncryptedField(default=dict)
