import re

import pytest
from django.urls import URLPattern, get_resolver

from project.accounts import tokens
from project.accounts.models import AuditEntry, Token, User
from project.accounts.roles import COMMAND_LINE
from project.administration import people
from project.common.errors import Conflict


def every_path(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(entry, URLPattern):
            yield re.sub(r"<[^>]+>", "1", prefix + str(entry.pattern))
        else:
            yield from every_path(entry.url_patterns, prefix + str(entry.pattern))


LOGIN = {"/login", "/login/oidc", "/login/oidc/callback"}


@pytest.mark.parametrize("path", sorted(set(every_path()) - LOGIN - {"/^api/", "/api/v1/"}))
def test_nothing_is_open_without_a_login(db, client, path):
    tried = (client.get(path), client.post(path), client.patch(path), client.delete(path))
    answers = [response for response in tried if response.status_code != 405]
    assert answers
    for response in answers:
        assert response.status_code == 401 or response.headers.get("Location", "").startswith("/login")


def test_the_probes_are_open_under_any_host_name(db, client):
    assert [client.get(path, HTTP_HOST="10.0.0.7").status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert b"QUARTERDECK_ALLOWED_HOSTS" in client.get("/login", HTTP_HOST="10.0.0.7").content


def test_metrics_need_a_token_unless_a_setting_opens_them(client, with_token, settings):
    assert b'quarterdeck_operations{state="queued"} 0' in with_token("viewer").get("/metrics").content
    settings.PUBLIC_METRICS = True
    assert client.get("/metrics").status_code == 200


@pytest.mark.parametrize("path", ["/people", "/tokens", "/audit"])
def test_only_admins_manage_access(logged_in, path):
    assert [logged_in(role).get(path).status_code for role in ("viewer", "operator", "admin")] == [403, 403, 200]


def test_an_operator_cannot_raise_their_own_role(logged_in):
    client = logged_in("operator")
    assert client.post(f"/people/{User.objects.get().id}", {"role": "admin", "active": "on"}).status_code == 403
    assert client.post("/tokens", {"name": "mine", "role": "admin"}).status_code == 403
    assert (User.objects.get().role, Token.objects.count()) == ("operator", 0)


def test_a_token_is_shown_once_stored_hashed_and_ends_when_revoked(logged_in, client):
    admin = logged_in("admin")
    secret = re.search(r"qd_[\w-]+", admin.post("/tokens", {"name": "<i>ci", "role": "viewer"}).text)[0]
    listing = admin.get("/tokens").text
    assert secret not in listing + str(list(Token.objects.values()))
    assert "&lt;i&gt;ci" in listing
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.get("/api/v1/modules", headers=headers).json() == {"items": [], "count": 0}

    admin.post(f"/tokens/{Token.objects.get().id}/revoke")
    assert client.get("/api/v1/modules", headers=headers).status_code == 401
    assert tokens.authenticate(secret) is None
    assert [(each.actor, each.action) for each in AuditEntry.objects.all()] == [
        ("admin", "token.revoke"),
        ("admin", "token.create"),
    ]


@pytest.mark.django_db(transaction=True)
def test_the_last_admin_cannot_be_demoted():
    people.create_first_admin()
    with pytest.raises(Conflict, match="only admin"):
        people.change(COMMAND_LINE, User.objects.get().id, role="viewer", is_active=True)
    assert User.objects.get().role == "admin"


def test_a_session_cannot_change_anything_without_its_csrf_token(transactional_db, logged_in, with_token):
    browser = logged_in("admin", enforce_csrf_checks=True)
    assert browser.post("/api/v1/operations/1/cancel").status_code == 403
    assert browser.post("/operations/1/cancel").status_code == 403
    assert with_token("admin").post("/api/v1/operations/1/cancel").status_code == 404


def test_a_password_can_be_changed(db, client):
    first = people.create_first_admin()
    assert "is wrong" in client.post("/login", {"username": "admin", "password": "guess"}).text
    client.post("/login", {"username": "admin", "password": first})
    short = client.post("/password", {"old_password": first, "new_password1": "abc", "new_password2": "abc"})
    assert "too short" in short.text
    client.post("/password", {"old_password": first, "new_password1": "fair winds!", "new_password2": "fair winds!"})
    assert User.objects.get().check_password("fair winds!")
