"""The way to one API server. Requests and WebSockets get their trust, proxy, login and repeats from here."""

import os
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

import urllib3
from kubernetes.client import ApiClient, Configuration
from kubernetes.utils.keepalive import tcp_keepalive_socket_options
from urllib3.contrib.socks import SOCKSProxyManager

from project.common import same_name_authorities
from project.common.proxy_addresses import Proxy
from project.kube import logins, proxies, tls
from project.kube.credentials import Context

MAX_REPEATS = 10

Content = TypeVar("Content")


@dataclass(frozen=True)
class Answer(Generic[Content]):
    status: int
    retry_after: str
    content: Content
    discard: Callable[[], object] = lambda: None


class Route:
    """Connections that present one client certificate, or none."""

    def __init__(self, context: Context, proxy: Proxy | None, certificate: bytes, first: str = "") -> None:
        self.certificate, self._proxy = certificate, proxy
        self._server_name = context.cluster.get("tls-server-name") if context.is_secure else None
        self.tls: ssl.SSLContext | None = None
        if context.is_secure:
            is_insecure = context.cluster.get("insecure-skip-tls-verify") is True
            try:
                authority = context.pem("certificate-authority")
                self.tls = tls.context(authority, is_insecure=is_insecure, client=certificate, first=first)
            except ValueError as error:
                raise context.unusable(str(error)) from None
        configuration = Configuration(host=context.server)
        configuration.proxy = None
        self.api = ApiClient(configuration)
        # The library's own pool takes no TLS context and no login for a proxy, and lets NO_PROXY beat `proxy-url`.
        self.pool = self.api.rest_client.pool_manager = self._pool(configuration.connection_pool_maxsize)

    def socket_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"proxy": self._proxy and self._proxy.url_with_login}
        if self.tls:
            options |= {"ssl": self.tls} | ({"server_hostname": self._server_name} if self._server_name else {})
            if self._proxy and self._proxy.scheme == "https":
                options["proxy_ssl"] = self.tls
        return options

    def _pool(self, size: int) -> urllib3.PoolManager:
        # Callers retry with back-off; the default repeats a timed-out request 4 times.
        options: dict[str, Any] = {"retries": False, "maxsize": size, "socket_options": tcp_keepalive_socket_options()}
        if self.tls:
            options |= {"ssl_context": self.tls, "cert_reqs": self.tls.verify_mode}
            options["server_hostname"] = self._server_name
        if not (proxy := self._proxy):
            return urllib3.PoolManager(**options)
        if proxy.scheme == "socks5h":
            return SOCKSProxyManager(proxy.url, proxy.username or None, proxy.password or None, **options)
        headers = urllib3.make_headers(proxy_basic_auth=proxy.basic_login)
        # As in Go, a proxy's own certificate is judged by the cluster's authority.
        return urllib3.ProxyManager(proxy.url, proxy_headers=headers, proxy_ssl_context=self.tls, **options)


class Connection:
    def __init__(self, context: Context) -> None:
        self._context = context
        try:
            url = urlsplit(context.server)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("`server` must be an address such as https://host:6443")
            self.proxy = proxies.choose(context.server, str(context.cluster.get("proxy-url", "")), os.environ)
        except ValueError as error:
            raise context.unusable(str(error)) from None
        self._impersonation = logins.impersonation(context)
        self._logins = logins.Logins(context)
        self._route = Route(context, self.proxy, self._logins.certificate)

    def exchange(
        self,
        attempt: Callable[[Route, urllib3.HTTPHeaderDict], Answer[Content]],
        *,
        headers: Mapping[str, str],
        as_user: str,
        is_read: bool,
        timeout: float,
        login_timeout: float | None = None,
    ) -> Content:
        """Repeats what the server has turned away undone: once with a new login, and whenever it asks us to wait.

        No wait ends later than `timeout` after the first try.
        """
        repeats, may_log_in, give_up_at = 0, True, 0.0
        while True:
            login = self._logins.current(login_timeout)
            give_up_at = give_up_at or time.monotonic() + timeout
            if (route := self._route).certificate != login.certificate:
                route = self._route = Route(self._context, self.proxy, login.certificate)
            sent = urllib3.HTTPHeaderDict(headers)
            # In place of all of the kubeconfig's: its groups would widen the user's rights.
            sent.extend([("Impersonate-User", as_user)] if as_user else self._impersonation)
            if login.authorization:
                sent["Authorization"] = login.authorization
            answer = self._over(route, attempt, sent)
            asks_to_wait = answer.status == 429 or (answer.status >= 500 and is_read)
            if answer.status == 401 and may_log_in and self._logins.drop(login):
                may_log_in, pause = False, 0
            elif asks_to_wait and answer.retry_after.isdecimal() and repeats < MAX_REPEATS:
                repeats, pause = repeats + 1, int(answer.retry_after[:9])
                if time.monotonic() + pause > give_up_at:
                    return answer.content
            else:
                return answer.content
            answer.discard()
            time.sleep(pause)

    def close(self) -> None:
        """Idle connections end now, and the others with their answer. Later requests fail."""
        self._route.pool.connection_from_url(self._context.server).close()

    def _over(
        self,
        route: Route,
        attempt: Callable[[Route, urllib3.HTTPHeaderDict], Answer[Content]],
        headers: urllib3.HTTPHeaderDict,
    ) -> Answer[Content]:
        def connect(first: str) -> Answer[Content]:
            if not first:
                return attempt(route, headers)
            self._route = other = Route(self._context, self.proxy, route.certificate, first)
            return attempt(other, headers)

        return same_name_authorities.trying_each(connect, lambda: route.tls)
