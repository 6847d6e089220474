from importlib import import_module

from django.apps import AppConfig


class ReleasesConfig(AppConfig):
    name = "releases_app.releases"

    def ready(self) -> None:
        for operation_kind in ("install", "upgrade", "rollback", "uninstall", "recovery", "chart_tests"):
            import_module(f"{self.name}.{operation_kind}")
