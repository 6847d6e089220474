"""The Django apps outside `project`. The settings import this, so it imports nothing."""

APPS = [
    "releases_app.charts",
    "releases_app.dogus",
    "releases_app.installations",
    "releases_app.registries",
    "releases_app.releases",
    "releases_app.guards",
    "releases_app.specs",
    "releases_app.stacks",
    "modules_app",
    "modules_app.webhooks",
]
