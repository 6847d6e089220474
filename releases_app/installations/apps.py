from importlib import import_module

from django.apps import AppConfig


class InstallationsConfig(AppConfig):
    name = "releases_app.installations"
    label = "hosts"  # stored tables and backups go by it

    def ready(self) -> None:
        for kind in ("rollout", "delete", "apply_templates"):
            import_module(f"{self.name}.operations.{kind}")
        import_module(f"{self.name}.web.timeline")
