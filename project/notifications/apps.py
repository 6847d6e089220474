from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "project.notifications"
    label = "automation"  # stored tables and backups go by it

    def ready(self) -> None:
        from project.notifications import outbox
        from project.operations import registry

        registry.listeners = [outbox.consider]
