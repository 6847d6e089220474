"""Talking to the OpenID provider: discovery, and the code flow with PKCE, state and nonce, all by Authlib."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import requests
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from project.accounts import groups
from project.common import addresses, trust
from project.common.errors import Forbidden, Invalid, NotFound, Unavailable, root_cause
from project.web.reverse_proxy import public_address

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
WANTED_SCOPES = ("openid", "profile", "email", "groups")

_ASKED = "oidc_scopes"


def check_settings() -> None:
    if not settings.OIDC_ISSUER:
        return
    if not _is_protected(settings.OIDC_ISSUER):
        raise Invalid("QUARTERDECK_OIDC_ISSUER must be an https:// address, or an http:// one on loopback.")
    if not settings.OIDC_CLIENT_ID:
        raise Invalid("QUARTERDECK_OIDC_ISSUER needs QUARTERDECK_OIDC_CLIENT_ID.")
    if settings.OIDC_SCOPES and "openid" not in _named_scopes():
        raise Invalid("QUARTERDECK_OIDC_SCOPES must include openid.")
    if not groups.parse(settings.OIDC_GROUPS):
        raise Invalid("Nobody could log in through the provider. Set QUARTERDECK_OIDC_GROUPS, such as ops=admin.")


def redirect_to_provider(request: HttpRequest, *, insist_on_groups: bool = False) -> HttpResponse:
    callback = request.build_absolute_uri(public_address(reverse("oidc-callback")))
    with _provider() as provider:
        scopes = _named_scopes() or offered_scopes(provider.load_server_metadata().get("scopes_supported"))
        if insist_on_groups and "groups" not in scopes:
            scopes.append("groups")
        response: HttpResponse = provider.authorize_redirect(request, callback, scope=" ".join(scopes))
    request.session[_ASKED] = scopes
    return response


def offered_scopes(supported: object) -> list[str]:
    """Many providers refuse a whole login for one scope that they do not know."""
    if not (isinstance(supported, list) and supported):
        return list(WANTED_SCOPES)
    return [scope for scope in WANTED_SCOPES if scope == "openid" or scope in supported]


def may_have_withheld_groups(request: HttpRequest, claims: dict[str, Any]) -> bool:
    """A provider need not list every scope that it has, and may name groups only when that scope is asked for."""
    was_left_out = "groups" not in request.session.get(_ASKED, WANTED_SCOPES) and not settings.OIDC_SCOPES
    return was_left_out and settings.OIDC_GROUPS_CLAIM not in claims


def verified_claims(request: HttpRequest) -> dict[str, Any]:
    """Of whoever the provider has sent back."""
    expected = {
        "iss": {"essential": True, "values": [settings.OIDC_ISSUER]},
        "aud": {"essential": True, "values": [settings.OIDC_CLIENT_ID]},
        "sub": {"essential": True},
    }
    with _provider() as provider:
        token = provider.authorize_access_token(request, claims_options=expected)
        if "id_token" not in token:
            raise Forbidden("The provider sent no ID token.")
        claims = dict(token["userinfo"])
        if settings.OIDC_GROUPS_CLAIM not in claims and provider.server_metadata.get("userinfo_endpoint"):
            claims = {**provider.userinfo(token=token), **claims}  # Authlib checks that it is about the same subject
    return claims


@contextmanager
def _provider() -> Iterator[Any]:
    """Discovered afresh each time, so that new keys count at once and an outage shows before the browser leaves."""
    if not settings.OIDC_ISSUER:
        raise NotFound("No login provider is set up.")
    # Imported here, since it is slow to load and most installations never need it.
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.base_client import MismatchingStateError
    from authlib.integrations.django_client import OAuth
    from authlib.integrations.requests_client import OAuth2Session
    from joserfc.errors import JoseError

    class Session(OAuth2Session):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            trust.apply(self)

    try:
        provider = OAuth().register(
            "oidc",
            issuer=settings.OIDC_ISSUER,
            server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
            client_id=settings.OIDC_CLIENT_ID,
            client_secret=settings.OIDC_CLIENT_SECRET or None,
            client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
        )
        provider.client_cls = Session
        yield provider
    except MismatchingStateError:
        raise Forbidden("That login was not started in this browser, or took too long. Try again.") from None
    except (AuthlibBaseError, JoseError) as error:
        # Only in the log, because anyone can put words into the callback's address.
        log.warning("A login through the provider was refused: %.300r", str(error))
        raise Forbidden("The provider refused the login, or its answer was not valid. The log has the cause.") from None
    except (requests.RequestException, ValueError, LookupError, RuntimeError) as error:
        log.warning("The login provider failed: %.300r", root_cause(error))
        raise Unavailable(
            "The login provider does not answer as it should. The log has the cause. A local account still works."
        ) from None


def _named_scopes() -> list[str]:
    return str(settings.OIDC_SCOPES).replace(",", " ").split()


def _is_protected(issuer: str) -> bool:
    try:
        scheme, host = (url := urlsplit(issuer)).scheme, url.hostname or ""
    except ValueError:
        return False
    return bool(host) if scheme == "https" else scheme == "http" and addresses.is_loopback(host)
