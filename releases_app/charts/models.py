from urllib.parse import urlsplit

from django.db import models
from django.urls import reverse

from project.storage.fields import EncryptedField
from releases_app.charts import ordering
from releases_app.charts.endpoints import Endpoint
from releases_app.helm.models import ChartArchive

UPLOADS = "uploads"
TOPIC = "charts"


class Repository(models.Model):
    """A Helm repository or a path in an OCI registry. The one named `uploads` has no address."""

    name = models.CharField(max_length=63, primary_key=True)
    url = models.TextField(blank=True)
    query = EncryptedField(null=True)  # of the address. It is kept apart, since it is often a signature
    username = EncryptedField(default=str)
    password = EncryptedField(default=str)
    ca = models.TextField(blank=True)
    plain_http = models.BooleanField(default=False)
    pass_credentials = models.BooleanField(default=False)
    chart_names = models.JSONField(default=list)  # for a registry that cannot list them
    tried_at = models.DateTimeField(null=True)
    refreshed_at = models.DateTimeField(null=True)
    failures = models.PositiveIntegerField(default=0)  # refreshes in a row that have not succeeded
    retry_at = models.DateTimeField(null=True)
    # A reading that began before this is out of date: the settings changed, or a later reading overtook it.
    valid_from = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    warning = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    def get_absolute_url(self) -> str:
        return reverse("repository", args=[self.name])

    def path_of(self, chart: str) -> str:
        """In an OCI registry."""
        return f"{urlsplit(self.url).path}/{chart}".lstrip("/")

    @property
    def is_oci(self) -> bool:
        return self.url.startswith("oci://")

    @property
    def endpoint(self) -> Endpoint:
        login = (self.username, self.password) if self.username or self.password else None
        return Endpoint(self.url, login, self.ca, self.plain_http, self.pass_credentials, self.query or "")

    @property
    def status(self) -> str:
        if self.error:
            return "stale" if self.refreshed_at else "failing"
        return "ready" if self.refreshed_at else "listing"


class Listing(models.Model):
    """One chart of a repository. All its versions share the row, so a refresh replaces them at once."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="listings")
    name = models.CharField(max_length=250, db_index=True)
    # These describe the newest stable version, or the newest if none is stable.
    version = models.TextField()
    app_version = models.TextField(blank=True)
    description = models.TextField(blank=True)
    keywords = models.TextField(blank=True)
    deprecated = models.BooleanField(default=False)
    versions = models.JSONField(default=list)  # newest first
    entries = EncryptedField(default=dict)  # by version; an archive's address may be signed
    fingerprint = models.CharField(max_length=64)

    class Meta:
        ordering = ["name", "repository_id"]
        constraints = [models.UniqueConstraint(fields=["repository", "name"], name="one_row_per_chart")]

    def get_absolute_url(self) -> str:
        return reverse("chart", args=[self.repository_id, self.name])

    @property
    def chart(self) -> str:
        return f"{self.repository_id}/{self.name}"

    def find(self, version: str) -> str | None:
        return ordering.choose(self.versions, version)


class KnownManifest(models.Model):
    """One that was read from an OCI registry, which may count reading it again as a pull."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    chart = models.CharField(max_length=250)
    digest = models.CharField(max_length=71)
    fields = models.JSONField(default=dict)  # of an `oci.Manifest`; empty for what is not a chart

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "chart", "digest"], name="one_row_per_manifest")]


class Copy(models.Model):
    """Which kept archive a version was when it was last downloaded."""

    repository = models.ForeignKey(Repository, models.CASCADE, null=True)
    chart = models.CharField(max_length=250)  # its name, or without a repository the hash of its address
    version = models.CharField(max_length=ordering.MAX_LENGTH)
    archive = models.ForeignKey(ChartArchive, models.CASCADE, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["chart"], name="copies_by_chart")]
