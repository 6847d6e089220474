import os

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application
from django.urls import path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
pages = get_asgi_application()

from project.site.live.consumers import PageConsumer  # noqa: E402
from project.site.operations.waiting import LongPolls  # noqa: E402  # these import models
from project.web.limits import with_body_limit  # noqa: E402
from project.web.reverse_proxy import under_prefix  # noqa: E402

sockets = CookieMiddleware(URLRouter([path("ws/live", PageConsumer.as_asgi())]))
application = under_prefix(ProtocolTypeRouter({"http": with_body_limit(LongPolls(pages)), "websocket": sockets}))
