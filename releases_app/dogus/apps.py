from importlib import import_module

from django.apps import AppConfig


class DogusConfig(AppConfig):
    name = "releases_app.dogus"

    def ready(self) -> None:
        for operation_kind in ("changing", "adjusting", "deleting"):
            import_module(f"{self.name}.{operation_kind}")
