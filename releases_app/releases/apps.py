from importlib import import_module

from django.apps import AppConfig


class ReleasesConfig(AppConfig):
    name = "releases_app.releases"

    def ready(self) -> None:
        for operation_kind in ("upgrade", "rollback"):
            import_module(f"{self.name}.{operation_kind}")
