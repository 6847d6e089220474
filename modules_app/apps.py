from importlib import import_module

from django.apps import AppConfig


class ModulesConfig(AppConfig):
    name = "modules_app"
    label = "modules"

    def ready(self) -> None:
        import_module("modules_app.lifecycle.converge")  # which registers every kind of operation
