from importlib import import_module

from django.apps import AppConfig


class InspectionConfig(AppConfig):
    name = "releases_app.inspection"

    def ready(self) -> None:
        import_module(f"{self.name}.repair")
