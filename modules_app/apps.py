from importlib import import_module

from django.apps import AppConfig


class ModulesConfig(AppConfig):
    name = "modules_app"
    label = "modules"

    def ready(self) -> None:
        for registering in (
            "operations.run_queued_hook",
            "runner.replay",
            "operations.save_settings",
            "controller.startup",
            "service.known_secrets",
            "service.settings_timeline",
            "service.sources",
        ):
            import_module(f"{self.name}.{registering}")
