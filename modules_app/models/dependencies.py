from django.db import models

from releases_app.helm.models import ChartArchive


class DependencyChoice(models.Model):
    """What a chart dependency came to at first, so that a preview, its run and a rollback get the same archive."""

    key = models.CharField(max_length=40, primary_key=True)  # a digest of the module's name and the declaration
    dependency = models.CharField(max_length=40, db_index=True)  # the same for all its declarations
    version = models.TextField()
    archive = models.ForeignKey(ChartArchive, models.PROTECT, related_name="+")
    taken_at = models.DateTimeField()  # when it last took the place of another
