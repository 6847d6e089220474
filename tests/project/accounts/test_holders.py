"""A token never does more than its holder may."""

import pytest
from django.test import Client

from project.accounts import identities, tokens
from project.accounts.models import AuditEntry, User
from project.accounts.roles import COMMAND_LINE, Actor
from project.administration import api_tokens
from project.common.errors import Forbidden, Invalid

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(
    ("token", "holder", "left"),
    [
        ("admin", "admin", "admin"),
        ("admin", "viewer", "viewer"),
        ("viewer", "admin", "viewer"),
        ("admin", "operator a/x", "operator a/x"),
        ("operator a/x", "admin", "operator a/x"),
        ("operator a/x a/y", "operator a/y b/x", "operator a/y"),
        ("operator a/* b/x", "viewer a/x b/*", "viewer a/x b/x"),
        ("operator a/*", "operator a/* b/*", "operator a/*"),
        ("operator a/x", "operator a/y b/*", None),
    ],
)
def test_it_has_what_both_may_do(token, holder, left):
    def actor(text):
        return text and Actor("name", text.split()[0], tuple(text.split()[1:]))

    assert actor(token).within(actor(holder)) == actor(left)


def test_it_follows_its_holder_from_the_next_request(logged_in):
    admin, zoe = logged_in("admin"), User.objects.create(username="zoe", password="!", role="admin")
    client = Client(
        headers={"Authorization": f"Bearer {api_tokens.create(COMMAND_LINE, 'own', 'admin', holder='zoe')}"}
    )

    def answers():
        return [client.get(f"/api/v1/{path}").status_code for path in ("operations", "modules", "people")]

    assert answers() == [200, 200, 200]
    for change, expected, shown in [
        ({"role": "operator"}, [200, 200, 403], "limits it to the role operator."),
        ({"scopes": ["default/shop"]}, [200, 403, 403], "operator in default/shop"),
        ({"is_active": False}, [401, 401, 401], "its holder, zoe, may not log in"),
    ]:
        admin.patch(f"/api/v1/people/{zoe.id}", change, "application/json")
        assert answers() == expected
        assert shown in admin.get("/tokens").text
        assert shown in admin.get("/api/v1/tokens").json()["items"][0]["restriction"]
    zoe.delete()
    assert client.post("/api/v1/modules/shop/enable").status_code == 401
    assert AuditEntry.objects.first().actor.startswith("token:own#")


def test_it_stops_when_the_provider_gives_its_holder_no_access(settings):
    settings.OIDC_ISSUER, settings.OIDC_GROUPS = "https://login.example.org", "ops=operator"
    claims = {"sub": "1", "preferred_username": "zoe", "groups": ["ops"]}
    identities.admit(claims)
    secret = api_tokens.create(COMMAND_LINE, "own", "operator", holder="zoe")

    with pytest.raises(Forbidden):
        identities.admit({**claims, "groups": []})
    with pytest.raises(tokens.Stopped):
        tokens.authenticate(secret)
    identities.admit(claims)
    assert tokens.authenticate(secret).role == "operator"


@pytest.mark.parametrize(
    "holder", [{"role": "viewer"}, {"role": "operator", "scopes": ["default/blog"]}, {"is_active": False}], ids=str
)
def test_one_that_could_not_do_its_job_is_not_made(holder):
    User.objects.create(**{"username": "zoe", "role": "admin", **holder})
    with pytest.raises(Invalid, match="zoe"):
        api_tokens.create(COMMAND_LINE, "own", "operator", ["default/shop"], holder="zoe")
