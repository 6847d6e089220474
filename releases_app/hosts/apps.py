from django.apps import AppConfig


class HostsConfig(AppConfig):
    name = "releases_app.hosts"
