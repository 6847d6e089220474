"""Who a request says that it is. If credentials cannot be had, that is an error, and never an anonymous request."""

import base64
import json
import os
import re
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from project.common.trees import at, digest
from project.kube import plugins
from project.kube.credentials import Context, impersonated
from project.kube.errors import LoginFailed, Unreachable
from project.kube.plugins import Login

# Every watch keeps trying, and a plugin that fails, or whose tokens are all refused, must not run for each try.
REST_SECONDS = 5.0
# For this long, a failure also explains the next run to whoever cannot wait for it.
FRESH_SECONDS = 15.0

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class _Plugin:
    """One run at a time, whose result all clients of the process share until it expires or is refused."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._run: Future[Login | str] | None = None
        self._failure = ""
        self._started_at = self._failed_at = self._refused_at = -REST_SECONDS

    def login(self, patience: float | None) -> Login:
        with self._lock:
            if not self._run or self._is_spent(self._run):
                if time.monotonic() - self._failed_at > FRESH_SECONDS:
                    self._failure = ""
                self._run, self._started_at = Future(), time.monotonic()
                # In a thread of its own, so that a caller in a hurry can leave, and the next one find the result.
                threading.Thread(target=self._work, args=[self._run], name="login", daemon=True).start()
            run = self._run
        seconds = patience or plugins.TIMEOUT_SECONDS + 10
        try:
            outcome = run.result(seconds)
        except TimeoutError:
            outcome = self._failure or f"{plugins.name(self._context)} has not answered within {seconds:g} s."
        if isinstance(outcome, str):
            raise LoginFailed(outcome)
        return outcome

    def drop(self, login: Login) -> bool:
        with self._lock:
            if not (self._run and self._run.done() and self._run.result() is login):
                return True  # another thread was first
            if time.monotonic() - self._refused_at < REST_SECONDS:
                return False
            self._run, self._refused_at = None, time.monotonic()
            return True

    def _is_spent(self, run: "Future[Login | str]") -> bool:
        if not run.done():  # a program has been stopped by then, but nothing can stop an auth-provider's request
            return time.monotonic() - self._started_at > 2 * plugins.TIMEOUT_SECONDS
        if isinstance(outcome := run.result(), str):
            return time.monotonic() - self._failed_at >= REST_SECONDS
        return time.time() >= outcome.expires_at

    def _work(self, run: "Future[Login | str]") -> None:
        try:
            login, self._failure = plugins.run(self._context), ""
        except Exception as error:  # whatever it is, the callers wait for it
            is_worded = isinstance(error, Unreachable)
            self._failure = str(error) if is_worded else f"{plugins.name(self._context)} could not be run: {error}"
            self._failed_at = time.monotonic()
            run.set_result(self._failure)
        else:
            run.set_result(login)


_plugins: dict[str, _Plugin] = {}
os.register_at_fork(after_in_child=_plugins.clear)


class Logins:
    def __init__(self, context: Context) -> None:
        # As with kubectl, nothing goes to a server without TLS, and credentials that are given win over a plugin.
        self._context, self._user = context, context.user if context.is_secure else {}
        pair = [context.pem(key) for key in ("client-certificate", "client-key")] if self._user else [b""]
        self.certificate = b"\n".join(pair) if pair[0] else b""
        is_given = self.certificate or self._user.keys() & {"token", "tokenFile", "username"}
        self._plugin: _Plugin | None = None
        if not is_given and self._user.keys() & {"exec", "auth-provider"}:
            self._plugin = _plugins.setdefault(digest(context.cluster, context.user), _Plugin(context))

    def current(self, patience: float | None = None) -> Login:
        """`patience` shortens the wait for a plugin."""
        login = self._plugin.login(patience) if self._plugin else Login(self._authorization(), self.certificate)
        if not (login.authorization.isascii() and login.authorization.isprintable()):
            raise self._context.unusable("the token is not one line of ASCII text")
        return login

    def drop(self, login: Login) -> bool:
        """For one that the server has refused. Tells whether another is worth a try."""
        return bool(self._plugin and self._plugin.drop(login))

    def _authorization(self) -> str:
        if "tokenFile" in self._user:  # read each time, since it is renewed in place
            try:
                return f"Bearer {self._context.read(self._user['tokenFile']).decode(errors='replace').strip()}"
            except Unreachable:
                if "token" not in self._user:
                    raise
        if "token" in self._user:
            return f"Bearer {str(self._user['token']).strip()}"
        if "username" in self._user:
            pair = f"{self._user['username']}:{self._user.get('password', '')}"
            return f"Basic {base64.b64encode(pair.encode()).decode()}"
        return ""


def impersonation(context: Context) -> list[tuple[str, str]]:
    """The headers for the kubeconfig's `as` and the fields that go with it."""
    try:
        lists = impersonated(context.user)
    except ValueError as error:
        raise context.unusable(str(error)) from None
    if lists is None:
        raise context.unusable("`as-groups` and each entry of `as-user-extra` must be a list")
    headers = [
        (f"Impersonate-{key}", str(each)) for key, values in lists.items() for each in values if each is not None
    ]
    if any(_CONTROL_CHARACTER.search(value) for _, value in headers):
        raise context.unusable("a name to impersonate holds a control character")
    return [(key, value.encode().decode("latin-1")) for key, value in headers]  # UTF-8 on the wire


def home_namespaces(context: Context) -> list[str]:
    """Where credentials that are refused elsewhere are likely to work, best guess first."""
    found = [context.namespace]
    match str(context.user.get("as") or _subject(Logins(context).current())).split(":"):
        case ["system", "serviceaccount", namespace, _]:
            found.append(namespace)
    return list(dict.fromkeys(filter(None, [*found, "default"])))


def _subject(login: Login) -> object:
    """A service account's token is a JWT whose subject is `system:serviceaccount:NAMESPACE:NAME`."""
    with suppress(ValueError, IndexError):
        return at(json.loads(base64.urlsafe_b64decode(login.authorization.split(".")[1] + "==")), "sub")
    return None
