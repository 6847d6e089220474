from django.db import models
from django.urls import reverse

from project.common.targets import Target
from project.storage.fields import EncryptedField
from project.web.authorship import Author

TOPIC = "timeline"


class Entry(models.Model):
    """One change. Only `detail` may hold a secret."""

    identity = models.CharField(max_length=64, unique=True)  # the same however often the change is seen
    kind = models.CharField(max_length=30)
    target = models.CharField(max_length=400)
    cluster = models.CharField(max_length=63, blank=True)  # both as its `Target` has them, for scopes
    namespace = models.CharField(max_length=63, blank=True)
    places = models.TextField(blank=True)  # where a target without those acts, each as ` cluster/namespace `
    at = models.DateTimeField()
    title = models.TextField()
    source = models.CharField(max_length=10)  # one of `authorship`'s
    by = models.CharField(max_length=200, blank=True)
    operation_id = models.BigIntegerField(null=True)  # it may be kept for less long
    number = models.BigIntegerField(null=True)  # its kind's, such as the revision
    detail = EncryptedField(default=dict)  # what its kind needs for the diff and the revert

    # For showing, and not stored. `queries` sets them.
    obstacle = ""
    diff = ""
    diff_error = ""

    class Meta:
        ordering = ["-at", "-id"]
        indexes = [
            models.Index(fields=["at", "id"], name="entries_in_order"),
            models.Index(fields=["target", "at", "id"], name="entries_of_a_target"),
            models.Index(fields=["kind", "at", "id"], name="entries_of_a_kind"),
            models.Index(fields=["cluster", "at", "id"], name="entries_of_a_cluster"),
            models.Index(fields=["namespace", "at", "id"], name="entries_of_a_namespace"),
            models.Index(fields=["by", "at", "id"], name="entries_of_an_author"),
            models.Index(fields=["source", "at", "id"], name="entries_of_a_source"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("timeline-change", args=[self.id])

    @property
    def can_revert(self) -> bool:
        return not self.obstacle

    @property
    def subject(self) -> Target:
        return Target.parse(self.target)

    @property
    def author(self) -> Author:
        return Author.of(self.source, self.by, self.at, self.operation_id)


class HealthTurn(models.Model):
    """A target has turned unwell, or well again."""

    FAILED = "failed"  # the change itself
    GONE = "gone"  # it was unwell, and has no health any more

    after = models.ForeignKey(Entry, models.CASCADE, related_name="turns")  # the target's latest change until then
    at = models.DateTimeField()
    health = models.CharField(max_length=20)
    reason = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    @property
    def delay(self) -> float:
        """In seconds."""
        return max((self.at - self.after.at).total_seconds(), 0)
