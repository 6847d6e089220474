from django.db import models
from django.utils import timezone

from project.clusters.models import DEFAULT, Cluster
from project.storage.fields import EncryptedField

SECRET_PREFIX = "quarterdeck-registry-"


class Registry(models.Model):
    name = models.CharField(max_length=63, unique=True)
    address = models.TextField()  # a host, and perhaps a path
    clusters = models.JSONField(default=list)  # empty means all
    namespaces = models.JSONField(default=list)  # empty means all
    username = models.TextField()
    password = EncryptedField(default="")  # with OAuth, the current access token
    edition = models.PositiveBigIntegerField(default=1)  # rises whenever the Secrets must be written again

    token_url = models.TextField(blank=True)  # empty without OAuth
    client_id = models.TextField(blank=True)
    client_secret = EncryptedField(default="")
    refresh_token = EncryptedField(default="")
    renewed_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    renew_at = models.DateTimeField(null=True)
    claimed_until = models.DateTimeField(null=True)  # by the one process that may use the refresh token
    failures = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    @property
    def secret_name(self) -> str:
        return f"{SECRET_PREFIX}{self.name}"

    @property
    def uses_oauth(self) -> bool:
        return bool(self.token_url)

    @property
    def has_valid_password(self) -> bool:
        return bool(self.password) and (self.expires_at is None or timezone.now() < self.expires_at)

    @property
    def is_due(self) -> bool:
        return self.renew_at is not None and self.renew_at <= timezone.now()

    @property
    def status(self) -> str:
        if self.error or any(placement.error for placement in self.placements.all()):
            return "failing"
        return "ready" if self.has_valid_password else "waiting"

    @property
    def scopes(self) -> list[str]:
        """Its namespaces in the clusters that it names, or else in the default one."""
        return [f"{cluster}/{namespace}" for cluster in self.clusters or [DEFAULT] for namespace in self.namespaces]

    def covers(self, cluster: str, namespace: str) -> bool:
        return cluster in (self.clusters or [cluster]) and namespace in (self.namespaces or [namespace])


class Placement(models.Model):
    """Where a registry's Secret was put. The cluster's credentials may not allow a search of all namespaces."""

    registry = models.ForeignKey(Registry, models.CASCADE, related_name="placements")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    namespace = models.CharField(max_length=63)
    edition = models.PositiveBigIntegerField()
    written_at = models.DateTimeField()
    retry_at = models.DateTimeField(null=True)
    failures = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["cluster_id", "namespace"]
        constraints = [models.UniqueConstraint(fields=["registry", "cluster", "namespace"], name="one_placement")]

    @property
    def status(self) -> str:
        return "failing" if self.error else "ready" if self.edition == self.registry.edition else "waiting"
