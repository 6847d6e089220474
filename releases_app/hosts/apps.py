from importlib import import_module

from django.apps import AppConfig


class HostsConfig(AppConfig):
    name = "releases_app.hosts"

    def ready(self) -> None:
        import_module(f"{self.name}.operations")
