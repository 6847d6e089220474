from django.db import models


class Announcement(models.Model):
    """Says that the web role has opened a port. The controller points the API server at nothing else."""

    port = models.CharField(max_length=20, primary_key=True)  # admission or conversion
    client_config = models.JSONField()  # as Kubernetes takes it, but without a path
