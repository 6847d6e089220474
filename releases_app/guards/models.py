from django.db import models

from project.clusters.models import Cluster


class GuardSettings(models.Model):
    """What an admin declares for one release. It goes with the release's records."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=63)
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "namespace", "name"], name="one_guard_per_release")]
