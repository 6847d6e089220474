from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from project.accounts import audit
from project.accounts.models import AuditEntry, Token, User
from project.accounts.roles import Actor
from project.clusters.models import Cluster

pytestmark = pytest.mark.django_db(transaction=True)  # a refusal rolls its transaction back

JSON = "application/json"


def bearing(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def test_a_token_works_until_it_expires_or_is_revoked(with_token):
    admin = with_token("admin")
    made = admin.post("/api/v1/tokens", {"name": "ci", "role": "admin", "expires": "2d"}, JSON).json()
    ci = bearing(made["secret"])
    child = ci.post("/api/v1/tokens", {"name": "child", "role": "viewer"}, JSON).json()

    assert child["expires_at"] == made["expires_at"] is not None
    assert made["secret"] not in admin.get("/api/v1/tokens").text + str(list(Token.objects.values()))
    assert Token.objects.get(name="ci").last_used_at

    Token.objects.filter(name="ci").update(expires_at=timezone.now())
    refused = ci.get("/api/v1/operations")
    assert (refused.status_code, "expired" in refused.json()["detail"]) == (401, True)

    assert admin.delete(f"/api/v1/tokens/{child['id']}").status_code == 204
    assert bearing(child["secret"]).get("/api/v1/operations").status_code == 401


@pytest.mark.parametrize("expires", ["soon", "2001-01-01", "0s", "99999999999d", "9999-12-31T23:59-23:00"])
def test_a_bad_expiry_is_refused_and_the_form_is_kept(logged_in, expires):
    answer = logged_in("admin").post("/tokens", {"name": "nightly", "role": "viewer", "expires": expires})

    assert (answer.status_code, 'value="nightly"' in answer.text, Token.objects.count()) == (422, True, 0)


def test_the_pages_edit_scopes(logged_in):
    admin = logged_in("admin")
    Cluster.objects.bulk_create([Cluster(name="a"), Cluster(name="b")])
    admin.post("/people", {"name": "zoe", "role": "operator", "scopes": "default/shop"})
    admin.post("/tokens", {"name": "ci", "role": "viewer", "scopes": "default/shop"})
    zoe, token = User.objects.get(username="zoe"), Token.objects.get()
    assert zoe.scopes == token.scopes == ["default/shop"]

    admin.post(f"/people/{zoe.id}", {"role": "viewer", "active": "on", "scopes": "a/*, b/c"})
    admin.post(f"/tokens/{token.id}", {"scopes": "a/*, b/c"})
    assert admin.post(f"/tokens/{token.id}", {"scopes": "shop"}).status_code == 422
    assert User.objects.get(id=zoe.id).scopes == Token.objects.get().scopes == ["a/*", "b/c"]


def test_the_api_manages_people_and_keeps_what_is_left_out(with_token):
    admin = with_token("admin")
    admin.post("/api/v1/people", {"name": "root", "role": "admin"}, JSON)
    zoe = admin.post("/api/v1/people", {"name": "zoe", "role": "viewer", "scopes": ["default/b"]}, JSON).json()
    changed = admin.patch(f"/api/v1/people/{zoe['id']}", {"role": "operator"}, JSON).json()

    assert (changed["role"], changed["scopes"], changed["is_active"]) == ("operator", ["default/b"], True)
    assert admin.get("/api/v1/audit?action=user.change").json()["items"][0]["detail"] == (
        "role operator in default/b, active; before: role viewer in default/b, active"
    )
    assert Client().login(username="zoe", password=zoe["password"])
    assert with_token("operator").get("/api/v1/people").status_code == 403


def test_the_audit_log_is_searched_alike_in_the_page_and_the_api(logged_in):
    admin = logged_in("admin")
    audit.record(Actor("zoe", "admin"), "release.upgrade", "release:default/shop/web", "operation 7")
    audit.record(Actor("token:ci#3", "admin"), "release.rollback", "release:default/blog/web", "100% <b>")
    audit.record(Actor("zoey", "admin"), "token.create", "ci#3")
    AuditEntry.objects.filter(actor="zoe").update(at=timezone.now() - timedelta(days=2))

    for filters, actors in [
        ({"q": " WEB  rollback"}, ["token:ci#3"]),
        ({"q": "%"}, ["token:ci#3"]),
        ({"person": "Zoe"}, ["zoe"]),
        ({"person": "ci"}, ["token:ci#3"]),
        ({"action": "release"}, ["token:ci#3", "zoe"]),
        ({"target": "default/shop"}, ["zoe"]),
        ({"since": "1d"}, ["zoey", "token:ci#3"]),
        ({"until": "1d", "since": "2001-01-01"}, ["zoe"]),
    ]:
        assert [entry["actor"] for entry in admin.get("/api/v1/audit", filters).json()["items"]] == actors
        assert [entry.actor for entry in admin.get("/audit", filters).context["page"]] == actors
    assert admin.get("/api/v1/audit", {"since": "lately"}).status_code == 422
    assert "must be a duration" in admin.get("/audit", {"since": "lately"}).text
    assert logged_in("operator").get("/api/v1/audit").status_code == 403
