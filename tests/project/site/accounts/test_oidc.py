"""Logging in through a real OpenID provider on loopback, whose certificate is from a company's own authority."""

import socket
import ssl
import subprocess
import sys

import httpx
import pytest
from django.test import Client

from project.accounts import groups
from project.accounts.models import AuditEntry, User
from project.accounts.roles import COMMAND_LINE
from project.administration import people
from project.common.errors import Conflict, Invalid
from project.site.accounts import oidc
from tests.support.server import REPOSITORY

pytestmark = pytest.mark.slow

STANDARD = ["openid", "profile", "email"]
EVERY = [*STANDARD, "groups"]
CALLBACK = "http://testserver/login/oidc/callback"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return tmp_path_factory.mktemp("provider")


@pytest.fixture(scope="module")
def issuer(certificates):
    command = [sys.executable, "-m", "tests.project.site.accounts.provider", CALLBACK, certificates]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as provider:
        try:
            address = provider.stdout.readline().strip()
            assert address, "the provider did not start"
            yield address
        finally:
            provider.kill()


@pytest.fixture(autouse=True)
def configured(transactional_db, settings, issuer, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "root.crt"))
    behave(issuer, has=EVERY, lists=EVERY, volunteers=False)
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = issuer, "quarterdeck", "s3cret"
    settings.OIDC_GROUPS = "platform=admin, shop=operator default/shop, staff=viewer"


def visitor():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_default_certs()
    return httpx.Client(trust_env=False, timeout=60, verify=tls)


def behave(issuer, **behaviour):
    with visitor() as http:
        http.post(httpx.URL(issuer).join("/behave"), json=behaviour).raise_for_status()


def follow(subject, **claims):
    """A login, for as many visits to the provider as it takes. Returns the last answer and each visit's scopes."""
    browser, asked = Client(), []
    answer = browser.get("/login/oidc?next=/releases")
    with visitor() as http:
        while answer.get("Location", "").startswith("https://"):
            assert len(asked) < 3
            asked.append((there := httpx.URL(answer["Location"])).params["scope"].split())
            http.post(there.join("/sign-in"), json={"sub": subject, **claims}).raise_for_status()
            answer = browser.get(http.get(there).headers["Location"])
    return answer, asked


def at_provider(browser, subject, start="/login/oidc", tamper=None, **claims):
    """The address that the provider sends the browser back to."""
    there = httpx.URL(browser.get(start)["Location"]).copy_merge_params(tamper or {})
    with visitor() as http:
        http.post(there.join("/sign-in"), json={"sub": subject, **claims}).raise_for_status()
        return http.get(there).headers["Location"]


def log_in(subject, **options):
    browser = Client()
    return browser, browser.get(at_provider(browser, subject, **options))


def test_groups_decide_the_role_and_scopes_at_each_login():
    browser, answer = log_in("1", start="/login/oidc?next=/releases", groups=["shop", "staff"], email="zoe@example.org")

    assert answer["Location"] == "/releases"
    assert browser.get("/releases").status_code == 200
    assert 3500 < browser.session.get_expiry_age() <= 3600
    assert list(User.objects.values_list("username", "role", "scopes")) == [
        ("zoe@example.org", "operator", ["default/shop"])
    ]

    log_in("1", groups="platform", email="renamed@example.org")
    assert list(User.objects.values_list("username", "role", "scopes")) == [("zoe@example.org", "admin", [])]
    actions = list(AuditEntry.objects.order_by("id").values_list("action", flat=True))
    assert actions == ["user.create", "user.login", "user.change", "user.login"]


@pytest.mark.parametrize(
    ("has", "lists", "volunteers", "setting", "asked"),
    [
        (EVERY, EVERY, False, "", [EVERY]),
        (STANDARD, STANDARD, True, "", [STANDARD]),
        (["openid"], ["openid"], True, "", [["openid"]]),
        (EVERY, STANDARD, False, "", [STANDARD, EVERY]),
        (EVERY, [], False, "", [EVERY]),
        (EVERY, STANDARD, False, "openid,groups", [["openid", "groups"]]),
    ],
    ids=["needs-groups", "refuses-groups", "only-openid", "needs-unlisted-groups", "lists-nothing", "named"],
)
def test_scopes_follow_the_discovery(issuer, settings, has, lists, volunteers, setting, asked):
    behave(issuer, has=has, lists=lists, volunteers=volunteers)
    settings.OIDC_SCOPES = setting

    answer, visits = follow("7", groups=["platform"])

    assert (answer["Location"], visits, User.objects.get().role) == ("/releases", asked, "admin")
    assert not AuditEntry.objects.filter(action__in=["user.login-refused", "user.login-failed"]).exists()


@pytest.mark.parametrize("has", [STANDARD, EVERY])
def test_someone_whose_claim_went_with_their_last_group_loses_access(issuer, has):
    behave(issuer, has=has, lists=STANDARD, volunteers=True)
    earlier, _ = log_in("8", groups=["staff"])

    answer, visits = follow("8")

    assert (answer.status_code, "named no groups" in answer.text, visits) == (403, True, [STANDARD, EVERY])
    assert (earlier.get("/releases").status_code, User.objects.get().lacks_group) == (302, True)


def test_a_provider_from_an_unknown_authority_is_not_asked(client, monkeypatch, caplog):
    monkeypatch.delenv("SSL_CERT_FILE")

    assert client.get("/login/oidc").status_code == 503
    assert "unable to get local issuer certificate" in caplog.text


def test_no_mapped_group_means_no_access_and_ends_earlier_sessions(caplog):
    assert log_in("stranger", groups=["/staff"])[1].status_code == 403
    assert "names none of the groups of stranger: ['/staff']" in caplog.text
    assert not User.objects.exists()

    earlier, _ = log_in("2", groups=["staff"])
    later, answer = log_in("2", groups=[])

    assert "None of your groups" in answer.text
    assert [browser.get("/releases").status_code for browser in (earlier, later)] == [302, 302]
    assert AuditEntry.objects.filter(action="user.login-refused").count() == 2


def test_a_name_takes_over_no_account():
    people.create(COMMAND_LINE, "admin", "admin")
    browser, _ = log_in("admin", groups=["staff"], preferred_username="Admin")

    assert browser.get("/people").status_code == 403
    assert User.objects.get(subject="admin").username.startswith("Admin-")
    assert User.objects.get(username="admin").role == "admin"


def test_such_an_account_has_no_password_and_can_be_deactivated():
    log_in("3", groups=["staff"], preferred_username="max")
    user = User.objects.get()
    with pytest.raises(Conflict):
        people.reset_password(COMMAND_LINE, user.id)
    with pytest.raises(Conflict):
        people.change(COMMAND_LINE, user.id, role="admin")
    user.set_password("set-by-command")
    user.save()
    assert "is wrong" in Client().post("/login", {"username": "max", "password": "set-by-command"}).text

    people.change(COMMAND_LINE, user.id, is_active=False)
    assert "deactivated" in log_in("3", groups=["staff"])[1].text


def test_an_answer_counts_once_in_the_browser_that_asked_with_its_nonce():
    browser = Client()
    back = at_provider(browser, "4", groups=["staff"])

    assert Client().get(back).status_code == 403
    assert browser.get(back).status_code == 302
    assert browser.get(back).status_code == 403
    assert log_in("4", groups=["staff"], tamper={"nonce": "another"})[1].status_code == 403
    assert Client().get("/login/oidc/callback?error=Call+this+number").text.count("this number") == 0


def test_a_code_that_was_issued_for_another_challenge_is_refused():
    assert log_in("5", groups=["staff"], tamper={"code_challenge": "x" * 43})[1].status_code == 403
    assert AuditEntry.objects.get().action == "user.login-failed"


def test_a_login_leads_to_no_other_site():
    assert log_in("6", start="/login/oidc?next=https://elsewhere.example/", groups=["staff"])[1]["Location"] == "/"


def test_local_login_works_while_the_provider_is_down(settings, client):
    password = people.create(COMMAND_LINE, "admin", "admin")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.OIDC_ISSUER = f"http://127.0.0.1:{closed.getsockname()[1]}"
        answer = client.get("/login/oidc")

        assert (answer.status_code, 'name="password"' in answer.text) == (503, True)
        assert client.post("/login", {"username": "admin", "password": password}).status_code == 302


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OIDC_ISSUER", "http://login.example.org"),
        ("OIDC_CLIENT_ID", ""),
        ("OIDC_SCOPES", "email"),
        *(("OIDC_GROUPS", text) for text in ("", "ops", "ops=root", "ops=admin default/shop", "ops=viewer shop")),
    ],
)
def test_a_bad_setting_is_named(settings, name, value):
    oidc.check_settings()
    setattr(settings, name, value)
    with pytest.raises(Invalid, match=name):
        oidc.check_settings()


def test_a_lower_role_does_not_widen_a_higher_one():
    grants = groups.parse("cn=a,ou=x=operator one/a; b=operator two/*;\r\n all=viewer; any=operator")

    assert groups.access(grants, ["cn=a,ou=x", "b", "all"]) == ("operator", ["one/a", "two/*"])
    assert groups.access(grants, ["b", "any"]) == ("operator", [])
    assert groups.access(grants, [None, {}, "B"]) is None
    assert groups.access(groups.parse("all=viewer, ci=Planner one/a"), ["all", "ci"]) == ("planner", ["one/a"])
