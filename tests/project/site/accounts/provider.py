"""An OpenID provider on loopback: django-oauth-toolkit, which insists on PKCE. It prints its issuer when it is ready.

`POST /sign-in` logs a browser in as a subject with the given claims. `POST /behave` says which scopes it has, which of
them its discovery lists, and whether it names groups without being asked.
"""

import json
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

import django
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

from tests.support.authorities import Company

key = rsa.generate_private_key(65537, 2048).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)
settings.configure(
    SECRET_KEY="provider",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "oauth2_provider"],
    MIGRATION_MODULES=dict.fromkeys(["auth", "contenttypes", "sessions", "oauth2_provider"]),
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": key.decode(),
        "PKCE_REQUIRED": True,
        "SCOPES_BACKEND_CLASS": f"{__name__}.Scopes",
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
    },
)
django.setup()

from django.contrib.auth import get_user_model, login  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402
from oauth2_provider.scopes import BaseScopes  # noqa: E402

claims, behaviour = {}, {}


class Scopes(BaseScopes):
    def get_all_scopes(self):
        return {scope: scope for scope in behaviour["has"]}

    def get_available_scopes(self, application=None, *_, **__):
        return behaviour["has" if application else "lists"]

    def get_default_scopes(self, *_, **__):
        return ["openid"]


class Validator(OAuth2Validator):
    oidc_claim_scope = None

    def get_additional_claims(self, request):
        may_tell = behaviour["volunteers"] or "groups" in request.scopes
        return {name: value for name, value in claims[request.user.username].items() if name != "groups" or may_tell}


def behave(request):
    behaviour.update(json.loads(request.body))
    return HttpResponse()


def sign_in(request):
    given = json.loads(request.body)
    claims[given["sub"]] = given
    login(request, get_user_model().objects.get_or_create(username=given["sub"])[0])
    return HttpResponse()


urlpatterns = [path("sign-in", sign_in), path("behave", behave), path("o/", include("oauth2_provider.urls"))]

if __name__ == "__main__":
    call_command("migrate", run_syncdb=True, verbosity=0)
    Application.objects.create(
        client_id="quarterdeck",
        client_secret="s3cret",
        client_type="confidential",
        authorization_grant_type="authorization-code",
        redirect_uris=sys.argv[1],
        skip_authorization=True,
        algorithm="RS256",
    )
    with make_server("127.0.0.1", 0, get_wsgi_application()) as server:
        Company(Path(sys.argv[2])).secure(server)
        server.base_environ["HTTPS"] = "on"
        print(f"https://127.0.0.1:{server.server_port}/o", flush=True)
        server.serve_forever()
