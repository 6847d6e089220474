from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_delete


class RegistriesConfig(AppConfig):
    name = "releases_app.registries"

    def ready(self) -> None:
        post_delete.connect(_after_cluster_removal, sender="clusters.Cluster")


def _after_cluster_removal(**_: Any) -> None:
    """Its placements went with it, and so must the notices about them."""
    from releases_app.registries import models, reporting

    for name in models.Registry.objects.values_list("name", flat=True):
        reporting.changed(name)
