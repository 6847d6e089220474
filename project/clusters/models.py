from django.db import models
from django.urls import reverse

from project.clusters.labels import as_text
from project.storage.fields import EncryptedField

DEFAULT = "default"


class Cluster(models.Model):
    """What was last seen of a cluster."""

    name = models.CharField(max_length=63, primary_key=True)
    context = models.TextField(blank=True)  # of the kubeconfig; for `default`, fixed when `serve` starts
    server = models.TextField(blank=True)
    version = models.CharField(max_length=100, blank=True)
    error = models.TextField(blank=True)
    stale_since = models.DateTimeField(null=True)
    listed_at = models.DateTimeField(null=True)
    is_sandbox = models.BooleanField(default=False)
    simulated_reason = models.TextField(blank=True)
    # New with each change of credentials or namespaces, so that what was built on the old ones can tell.
    generation = models.CharField(max_length=32, blank=True, default="")
    namespaces = models.JSONField(default=list)  # as an admin named them; none means all
    fallback_namespace = models.CharField(max_length=63, blank=True, default="")  # where "all" was refused
    unread = models.JSONField(default=dict)  # why each namespace cannot be read, while others can
    labels = models.JSONField(default=dict)  # as an admin set them; stacks select by them
    is_configured = models.BooleanField(default=False)  # QUARTERDECK_CLUSTERS names it

    class Meta:
        ordering = ["name"]

    def get_absolute_url(self) -> str:
        return reverse("cluster", args=[self.name])

    @property
    def status(self) -> str:
        return "unreachable" if self.error else "connected" if self.listed_at else "connecting"

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT

    @property
    def all_labels(self) -> dict[str, str]:
        return {**self.labels, "name": self.name}

    @property
    def labels_text(self) -> str:
        return as_text(self.labels)

    @property
    def sorted_labels(self) -> list[tuple[str, str]]:
        """For templates, where `labels.items` would find a label named `items`."""
        return sorted(self.labels.items())

    @property
    def takes_uploads(self) -> bool:
        """Whether its credentials are an admin's to give, and not the server's own."""
        return not (self.is_default or self.is_configured)

    @property
    def watched_namespaces(self) -> list[str]:
        """Empty for all."""
        return self.namespaces or ([self.fallback_namespace] if self.fallback_namespace else [])

    @property
    def note(self) -> str:
        if not self.fallback_namespace:
            return ""
        where = "in QUARTERDECK_NAMESPACES" if self.is_default else "in the cluster's settings"
        return (
            f"The credentials of {self.name} may not list releases in all namespaces, so only "
            f"{self.fallback_namespace} is watched. Name others {where}."
        )

    @property
    def unread_reasons(self) -> list[tuple[str, str]]:
        """For templates, where `unread.items` would find a namespace named `items`."""
        return sorted(self.unread.items())

    def covers(self, namespace: str) -> bool:
        return not self.watched_namespaces or namespace in self.watched_namespaces

    def is_stale(self, namespace: str) -> bool:
        """Whether what the mirror holds of this namespace is only what was last seen."""
        return bool(self.error) or namespace in self.unread or not self.covers(namespace)


class Credentials(models.Model):
    """Apart from the cluster's row, which every page reads. Only a cluster whose kubeconfig was uploaded has them."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True)
    kubeconfig = EncryptedField(default=dict)
