"""Two admins have the same form open. The forms that need a cluster are tested in the browser."""

import json
from dataclasses import dataclass

import pytest
from django.test import Client
from django.utils import timezone

from project.accounts.models import Token, User
from project.accounts.roles import COMMAND_LINE
from project.administration import clusters, people
from project.clusters.models import Cluster
from project.notifications import endpoints
from releases_app.charts import refreshing
from releases_app.charts.models import Repository
from releases_app.dogus.models import Dogu
from releases_app.installations.service.edited_manifest import Manifest
from releases_app.registries import service as registries
from releases_app.registries.models import Registry
from releases_app.releases.models import Release, Revision
from tests.support.forms import form_with, merged_into

pytestmark = pytest.mark.django_db(transaction=True)

SECRET = "a-new-secret-of-some-length"
PERSON, TOKEN = 900, 901


def kubeconfig(token):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
    )


@dataclass
class Case:
    page: str
    theirs: dict
    mine: dict
    named: str
    outcome: dict | None = None  # what a fresh form holds in the end, if not simply both
    clashes: bool = False
    action: str = ""


GUARD = "/releases/default/shop/web/guard"
CASES = {
    "person": Case("/people", {"active": []}, {"role": ["operator"]}, "May log in", action=f"/people/{PERSON}"),
    "token": Case(
        "/tokens",
        {"scopes": ["default/a"]},
        {"scopes": ["default/b"]},
        "default/a",
        clashes=True,
        action=f"/tokens/{TOKEN}",
    ),
    "cluster": Case(
        "/clusters/far", {"namespaces": ["a"]}, {"kubeconfig": [kubeconfig("x")]}, "Namespaces", {"namespaces": ["a"]}
    ),
    "kubeconfig": Case(
        "/clusters/far",
        {"kubeconfig": [kubeconfig(SECRET)]},
        {"namespaces": ["a"]},
        "Kubeconfig",
        {"namespaces": ["a"]},
    ),
    "registry": Case("/registries/acme", {"namespaces": ["a"]}, {"username": ["other"]}, "Namespaces"),
    "two passwords": Case("/registries/acme", {"password": [SECRET]}, {"password": ["mine"]}, "Password", {}, True),
    "repository": Case("/repositories/acme", {"pass_credentials": ["on"]}, {"username": ["other"]}, "credentials"),
    "notification": Case("/notifications/chat", {"enabled": []}, {"events": ["recovery"]}, "Turned on"),
    "events": Case(
        "/notifications/chat",
        {"events": ["failure"], "key": [SECRET]},
        {"events": ["failure", "approval", "recovery"]},
        "Signing key",
        {"events": ["failure", "recovery"]},
    ),
    "guard": Case(
        GUARD,
        {"settings": ["gate:\n  timeout: 5m\n"]},
        {"settings": ["gate:\n  stableFor: 9s\n"]},
        "gate.timeout",
        {"settings": ["gate:\n  timeout: 5m\n  stableFor: 9s\n"]},
    ),
}


@pytest.fixture
def stored(monkeypatch):
    monkeypatch.setattr(refreshing, "refresh", lambda name: None)
    Cluster.objects.get_or_create(name="default")
    User.objects.create(id=PERSON, username="zoe", password="!")
    Token.objects.create(id=TOKEN, name="ci", role="viewer")
    clusters.register(COMMAND_LINE, "far", kubeconfig("first"))
    registries.create(COMMAND_LINE, "acme", {"address": "images.test", "username": "u", "password": "first"})
    Repository.objects.create(name="acme", url="https://charts.test", username="u", password="first")
    endpoints.create(COMMAND_LINE, "chat", "http://127.0.0.1:1/hook")
    summary = {"cluster_id": "default", "namespace": "shop", "name": "web", "revision": 1, "status": "deployed"}
    for model in (Release, Revision):
        model.objects.create(**summary, updated_at=timezone.now())


def browser_of(name, role="admin"):
    client = Client(headers={"HX-Request": "true"})
    client.force_login(User.objects.get_or_create(username=name, role=role, password="!")[0])
    return client


def opened(client, case):
    return form_with(client.get(case.page), "opened_with", **({"action": case.action} if case.action else {}))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_newer_edit_is_named_and_kept_and_so_is_the_typing(stored, case):
    ada, bob, address = browser_of("ada"), browser_of("bob"), case.action or case.page
    form = opened(bob, case) | case.mine
    assert "HX-Redirect" in ada.post(address, opened(ada, case) | case.theirs)
    theirs = opened(ada, case)

    refused = bob.post(address, form)

    assert refused.status_code == 409
    assert "<b>ada</b>" in refused.text
    assert case.named in refused.text
    assert ("you changed it too" in refused.text) == case.clashes
    assert SECRET not in refused.text
    assert all(opened(ada, case)[name] == theirs[name] for name in case.mine)

    assert "HX-Redirect" in bob.post(address, merged_into(form, refused))
    outcome = case.theirs | case.mine if case.outcome is None else case.outcome
    assert {name: opened(ada, case)[name] for name in outcome} == outcome


def test_a_renewed_token_of_a_registry_is_no_edit(stored):
    Registry.objects.update(token_url="https://login.test/token", refresh_token="first")
    ada, case = browser_of("ada"), CASES["registry"]
    form = opened(ada, case)

    Registry.objects.update(password="an access token", refresh_token="second")

    assert "HX-Redirect" in ada.post(case.page, form | case.mine)


def test_a_dogu_that_moved_on_is_not_planned_back_unawares(settings):
    settings.CONTROLLERS = ["dogus"]
    Dogu.objects.create(namespace="ces", name="ldap", full_name="official/ldap", target_version="1")
    ada, page = browser_of("ada"), "/dogus/ces/ldap/upgrade"
    form = form_with(ada.get(page), "opened_with") | {"version": ["2"]}
    Dogu.objects.update(full_name="premium/ldap", target_version="3")

    refused = ada.post(page, form)

    assert refused.status_code == 409
    assert "you changed it too" in refused.text
    assert {"version": ["2"], "full_name": ["premium/ldap"]}.items() <= merged_into(form, refused).items()


def test_templates_that_were_typed_beside_an_installation_stay_documents_of_their_own():
    installation = "kind: ClickHouseInstallation\nspec:\n  a: {}\n"
    template = "kind: ClickHouseInstallationTemplate\nspec:\n  a: 5\n"
    typed = f"{template}---\n{installation.format(1)}  b: 1\n"

    merged, _ = Manifest("The manifest", installation.format(2)).merge(installation.format(1), [typed])

    assert merged == [f"{template}---\n{installation.format(2)}  b: 1\n"]


def test_a_deleted_installation_is_not_made_again_unawares():
    merged, (found,) = Manifest("The manifest", "").merge("spec: {a: 1}", ["spec: {a: 2}"])

    assert merged == ["spec: {a: 2}"]
    assert found.clashes


def test_sessions_stay_ended_after_a_reactivation():
    zoe, other = browser_of("zoe", "viewer"), browser_of("ada")
    person = User.objects.get(username="zoe")

    people.change(COMMAND_LINE, person.id, role="operator", is_active=True)
    assert zoe.get("/password").status_code == 200
    for is_active in (False, True):
        people.change(COMMAND_LINE, person.id, is_active=is_active)

    assert zoe.get("/password").status_code == 401
    assert other.get("/password").status_code == 200


def test_after_a_form_from_an_ended_session_the_login_leads_to_its_page(client):
    sent = client.post("/tokens/1/revoke", headers={"Referer": "http://testserver/tokens"})

    assert sent["Location"] == "/login?next=http%3A//testserver/tokens"
