"""Misspelt scopes, wherever they can be typed."""

import pytest

from project.accounts.models import Token, User
from project.clusters import access
from project.clusters.models import Cluster

pytestmark = pytest.mark.django_db(transaction=True)

JSON = "application/json"


def requests(admin, scope):
    """Sends the scope to every page and route that takes one."""
    number = User.objects.count()
    person = User.objects.create(username=f"zoe{number}", password="!")
    token = Token.objects.create(name="ci", role="viewer", digest=number)
    for path, form in {
        "/people": {"name": f"by-page{number}", "role": "viewer", "scopes": scope},
        f"/people/{person.id}": {"role": "viewer", "active": "on", "scopes": scope},
        "/tokens": {"name": "ci", "role": "viewer", "scopes": scope},
        f"/tokens/{token.id}": {"scopes": scope},
        "/change-control/freezes": {"reason": "Why", "scope": scope},
        "/change-control/rules": {"scope": scope},
    }.items():
        yield admin.post(path, form, follow=True)
    yield admin.post("/api/v1/people", {"name": f"by-api{number}", "role": "viewer", "scopes": [scope]}, JSON)
    yield admin.patch(f"/api/v1/people/{person.id}", {"scopes": [scope]}, JSON)
    yield admin.post("/api/v1/tokens", {"name": "ci", "role": "viewer", "scopes": [scope]}, JSON)
    yield admin.patch(f"/api/v1/tokens/{token.id}", {"scopes": [scope]}, JSON)
    yield admin.post("/api/v1/freezes", {"reason": "Why else", "scope": scope}, JSON)
    yield admin.post("/api/v1/approval-rules", {"scope": scope}, JSON)


def test_an_unknown_cluster_is_refused(logged_in):
    for answer in requests(logged_in("admin"), "defualt/shop"):
        assert answer.status_code == 422, answer.request
        assert "no cluster named defualt. Did you mean default?" in answer.text


def test_a_removed_clusters_scope_may_stay(logged_in):
    zoe = User.objects.create(username="zoe", password="!", scopes=["gone/shop"])
    assert logged_in("admin").patch(f"/api/v1/people/{zoe.id}", {"role": "operator"}, JSON).status_code == 200


def test_a_cluster_that_cannot_be_asked_is_no_reason_to_refuse(logged_in):
    answer = logged_in("admin").post("/api/v1/freezes", {"reason": "Outage", "scope": "default/shop"}, JSON)
    assert (answer.status_code, "cannot be listed" in answer.json()["warnings"][0]) == (201, True)


def test_an_unknown_namespace_is_pointed_out(logged_in, cluster, settings):
    settings.KUBECONFIG, admin = str(cluster.kubeconfig), logged_in("admin")
    Cluster.objects.all().delete()
    access.context("default")
    registry = {"name": "images", "address": "images.example.org", "username": "ci", "password": "a password"}
    misspelt = [
        *requests(admin, "default/kube-sytsem"),
        admin.post("/api/v1/registries", {**registry, "namespaces": ["kube-sytsem"]}, JSON),
    ]

    for answer in misspelt:
        assert answer.status_code in (200, 201), answer.request
        assert "no namespace in default named kube-sytsem. Did you mean kube-system?" in answer.text, answer.request
    for scope in ("default/kube-system", "default/*"):
        assert not any("no namespace" in each.text or "be listed" in each.text for each in requests(admin, scope))
