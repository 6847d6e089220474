from importlib import import_module

from django.apps import AppConfig


class ModulesConfig(AppConfig):
    name = "modules_app"
    label = "modules"

    def ready(self) -> None:
        for operation_kinds in (
            "bindings.hook_operation",
            "execution.replay",
            "lifecycle.configuring",
            "lifecycle.startup",
        ):
            import_module(f"{self.name}.{operation_kinds}")
