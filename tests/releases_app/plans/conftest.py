from tests.releases_app.releases.conftest import major, publish, server, server_with, shop, widgets

__all__ = ["major", "publish", "server", "server_with", "shop", "widgets"]
