from django.apps import AppConfig


class GuardsConfig(AppConfig):
    name = "releases_app.guards"
    label = "upgrades"  # stored tables and backups go by it
