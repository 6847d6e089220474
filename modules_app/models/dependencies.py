from django.db import models


class DependencyChoice(models.Model):
    """What a chart dependency came to at first, so that a preview, its run and a rollback get the same archive."""

    key = models.CharField(max_length=40, primary_key=True)  # a digest of the module's name and the declaration
    version = models.TextField()
    archive = models.CharField(max_length=40)  # its digest; it is pinned
