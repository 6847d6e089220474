from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "project.operations"

    def ready(self) -> None:
        from project.operations import registry
        from project.operations.q2 import queue

        registry.broker = queue.send
