from importlib import import_module

from django.apps import AppConfig


class ReleasesConfig(AppConfig):
    name = "releases_app.releases"

    def ready(self) -> None:
        for operation_kind in (
            "install",
            "upgrade",
            "rollback",
            "uninstall",
            "recover",
            "test",
            "repair",
            "repair_record",
        ):
            import_module(f"{self.name}.operations.{operation_kind}")
        import_module(f"{self.name}.service.drift_entries")
        import_module(f"{self.name}.service.timeline")
