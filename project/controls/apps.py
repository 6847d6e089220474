from django.apps import AppConfig


class ControlsConfig(AppConfig):
    name = "project.controls"

    def ready(self) -> None:
        from project.controls import approvals, holding
        from project.operations import registry

        registry.freezes, registry.approvals = holding, approvals
