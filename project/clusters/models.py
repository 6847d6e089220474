from django.db import models

DEFAULT = "default"


class Cluster(models.Model):
    """What was last seen of a cluster."""

    name = models.CharField(max_length=63, primary_key=True)
    context = models.TextField(blank=True)  # of the kubeconfig, fixed when `serve` starts
    server = models.TextField(blank=True)
    version = models.CharField(max_length=100, blank=True)
    error = models.TextField(blank=True)
    stale_since = models.DateTimeField(null=True)
    listed_at = models.DateTimeField(null=True)
    is_sandbox = models.BooleanField(default=False)
    simulated_reason = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    @property
    def status(self) -> str:
        return "unreachable" if self.error else "connected" if self.listed_at else "connecting"
