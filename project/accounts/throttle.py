"""Limits on guessing passwords, kept in the database so that all web processes share them."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from project.accounts.models import LoginAttempt, User
from project.common.errors import Problem
from project.storage.transactions import storable, writing

WINDOW = timedelta(minutes=15)
PER_ACCOUNT_AND_ADDRESS = 5
PER_ADDRESS = 20
# Past this, each address gets one try. Closing the account would let a stranger lock its owner out.
PER_ACCOUNT = 20

BROWSER_COOKIE = "quarterdeck_browser"
BROWSER_KNOWN_FOR = timedelta(days=180)


class Throttled(Problem):
    status = 429
    code = "throttled"
    title = "Too many failed logins"

    def __init__(self, wait: timedelta) -> None:
        self.seconds = max(1, math.ceil(wait.total_seconds()))
        super().__init__(f"Too many failed logins. Try again in {math.ceil(self.seconds / 60)} min.")


@dataclass(frozen=True)
class Attempt:
    account: str
    source: str

    @classmethod
    def of(cls, request: HttpRequest, typed_name: str) -> "Attempt":
        """A browser that has logged in to the account counts alone, even if it shares its address with a guesser."""
        name = storable(User.normalize_username(typed_name.strip()[:200]))
        user = User.objects.filter(username__iexact=name).first()
        # Hashed, because what was typed may be a password.
        account = salted_hmac("login", (user.username if user else name).lower(), algorithm="sha256").hexdigest()
        if user and _is_known_browser(request, user):
            return cls(f"known:{account}", f"browser:{account}")
        return cls(account, network_of(request))

    def begin(self) -> None:
        """Counts as failed from now on, so that guesses sent side by side cannot outrun the limit."""
        self._require_room(timezone.now())  # without the write lock, which a flood must not get
        with writing() as now:
            self._require_room(now)
            LoginAttempt.objects.filter(at__lte=now - WINDOW).delete()
            LoginAttempt.objects.create(account=self.account, source=self.source, at=now)

    def succeed(self) -> None:
        with writing():
            LoginAttempt.objects.filter(account=self.account, source=self.source).delete()

    def _require_room(self, now: datetime) -> None:
        recent = LoginAttempt.objects.filter(at__gt=now - WINDOW).order_by("-at").values_list("at", flat=True)
        is_besieged = recent.filter(account=self.account)[PER_ACCOUNT - 1 :].exists()
        limits = (
            (recent.filter(source=self.source), PER_ADDRESS),
            (recent.filter(source=self.source, account=self.account), 1 if is_besieged else PER_ACCOUNT_AND_ADDRESS),
        )
        if full_since := [at for failures, limit in limits for at in failures[limit - 1 : limit]]:
            raise Throttled(max(full_since) + WINDOW - now)


def remember_browser(response: HttpResponse, user: User) -> None:
    response.set_signed_cookie(
        BROWSER_COOKIE,
        "known",
        _salt(user),
        max_age=BROWSER_KNOWN_FOR,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def _is_known_browser(request: HttpRequest, user: User) -> bool:
    return request.get_signed_cookie(BROWSER_COOKIE, None, _salt(user), BROWSER_KNOWN_FOR) is not None


def _salt(user: User) -> str:
    return f"browser:{user.id}"


def address_of(request: HttpRequest) -> str:
    """Behind a proxy, the last entry of X-Forwarded-For is the one that the client cannot choose."""
    peer = request.META.get("REMOTE_ADDR") or ""
    forwarded = request.headers.get("X-Forwarded-For", "")
    if settings.SECURE_PROXY_SSL_HEADER:
        candidates = [forwarded.rpartition(",")[2].strip(), peer]
    else:  # uvicorn believes that header from loopback, and has then put it in the peer's place
        candidates = [] if forwarded and peer in forwarded else [peer]
    for text in candidates:
        for host in (text, text.rpartition(":")[0].strip("[]")):  # some proxies add the port
            try:
                address = ip_address(host.partition("%")[0])
            except ValueError:
                continue
            return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)
    return "127.0.0.1"


def network_of(request: HttpRequest) -> str:
    """Whoever has one IPv6 address has its whole /64."""
    address = address_of(request)
    return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address
