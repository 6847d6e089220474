from importlib import import_module

from django.apps import AppConfig


class DogusConfig(AppConfig):
    name = "releases_app.dogus"

    def ready(self) -> None:
        for operation_kind in ("upgrade", "adjust", "delete"):
            import_module(f"{self.name}.operations.{operation_kind}")
        import_module(f"{self.name}.web.timeline")
