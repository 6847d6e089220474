from importlib import import_module

from django.apps import AppConfig


class StacksConfig(AppConfig):
    name = "releases_app.stacks"

    def ready(self) -> None:
        import_module(f"{self.name}.operations.rollout")
        import_module(f"{self.name}.web.timeline")
