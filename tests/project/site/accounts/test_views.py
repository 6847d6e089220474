import re

from project.accounts import audit, tokens
from project.accounts.models import AuditEntry, Token, User
from project.accounts.roles import COMMAND_LINE
from project.administration import api_tokens


def form_id(page):
    return re.findall(r'name="form_id" value="(\w+)"', page.text)[-1]


def test_reloading_a_new_token_makes_no_second_one(logged_in):
    admin = logged_in("admin")
    form = {"name": "ci", "role": "viewer", "form_id": form_id(admin.get("/tokens"))}

    assert "qd_" in admin.post("/tokens", form).text
    reloaded = admin.post("/tokens", form, follow=True)

    assert "sent already" in reloaded.text
    assert Token.objects.count() == 1
    assert "qd_" in admin.post("/tokens", {**form, "form_id": form_id(reloaded)}).text


def test_reloading_a_reset_password_keeps_the_one_that_was_shown(logged_in):
    admin, person = logged_in("admin"), User.objects.create(username="zoe")
    form = {"reset": "", "form_id": form_id(admin.get("/people"))}

    shown = re.search(r'id="secret">(\w+)', admin.post(f"/people/{person.id}", form).text)[1]
    admin.post(f"/people/{person.id}", form)

    assert User.objects.get(id=person.id).check_password(shown)


def test_tokens_of_one_name_differ_in_the_audit_log(db):
    actors = [tokens.authenticate(api_tokens.create(COMMAND_LINE, "ci", "viewer")).name for _ in range(2)]

    labels = [f"ci#{token.id}" for token in Token.objects.order_by("id")]
    assert actors == [f"token:{label}" for label in labels]
    assert [entry.target for entry in AuditEntry.objects.order_by("id")] == labels


def test_failed_logins_are_counted_without_what_was_typed(db, client):
    User.objects.create(username="zoe")
    for name in ("zoe", "Zoe", "my-password", "another-password", "zoe"):
        client.post("/login", {"username": name, "password": "guess"})

    assert list(AuditEntry.objects.values_list("actor", "action", "target", "detail")) == [
        ("anonymous", "user.login-failed", "an unknown name", "2 attempts"),
        ("anonymous", "user.login-failed", "zoe", "3 attempts"),
    ]


def test_only_the_newest_failed_logins_are_kept(db, monkeypatch):
    monkeypatch.setattr(audit, "FAILED_LOGINS_KEPT", 2)
    audit.record(COMMAND_LINE, "user.create", "older")
    for name in "abc":
        audit.record_failed_login(User.objects.create(username=name).username)

    assert [entry.target for entry in AuditEntry.objects.all()] == ["c", "b", "older"]
