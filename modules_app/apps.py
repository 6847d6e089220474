from importlib import import_module

from django.apps import AppConfig


class ModulesConfig(AppConfig):
    name = "modules_app"
    label = "modules"

    def ready(self) -> None:
        for registering in (
            "bindings.hook_operation",
            "execution.replay",
            "lifecycle.configuring",
            "lifecycle.startup",
            "known_secrets",
        ):
            import_module(f"{self.name}.{registering}")
