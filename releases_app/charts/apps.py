from django.apps import AppConfig


class ChartsConfig(AppConfig):
    name = "releases_app.charts"
    label = "catalog"  # stored tables and backups go by it
