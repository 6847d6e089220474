"""Helm and our client act for a limited person with the namespace's account, and nothing more."""

import os
import subprocess

import pytest

from project.accounts import confinement
from project.accounts.roles import Actor, Role
from project.clusters import access, deployer
from project.kube import credentials
from tests.support.cluster import helm_binary


@pytest.fixture
def limited(db, namespace):
    with confinement.acting(Actor("ann", Role.OPERATOR, (f"default/{namespace}",)), "default", namespace):
        yield


def helm_list(namespace):
    command = [helm_binary(), "list", f"--namespace={namespace}"]
    environment = os.environ | access.child_environment("default")
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def require_only_the_account(site, namespace):
    access.client("default")
    site.front.seen.clear()

    assert helm_list(namespace).returncode == 0
    assert "forbidden" in helm_list("kube-system").stderr
    access.client("default").get(f"/api/v1/namespaces/{namespace}/secrets")

    claims = {("authorization", f"Bearer {site.token}"), ("impersonate-user", deployer.user(namespace))}
    assert set(site.front.seen) == {frozenset(claims)}


def test_in_a_pod(site, settings, monkeypatch, namespace, limited):
    site.open().file("ca.crt", site.authority)
    site.file("token", site.token)
    settings.KUBECONFIG = None
    monkeypatch.setattr(credentials, "POD_ACCOUNT", site.folder)
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(site.folder))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(site.front.server_port))
    require_only_the_account(site, namespace)


def test_the_groups_that_a_kubeconfig_impersonates_are_not_lent(site, settings, namespace, limited):
    plugin = site.plugin(site.prints(token=site.token))
    settings.KUBECONFIG = site.open().write({**plugin, "as": "ann", "as-groups": ["system:masters"]})
    require_only_the_account(site, namespace)


def test_the_user_in_as_must_be_allowed_to_impersonate_the_account(site, settings, namespace, limited):
    deployer.provide(site.cluster.api, confinement.current().actor, "default", namespace)
    settings.KUBECONFIG = site.open().write({"token": site.token, "as": "ann"})
    with pytest.raises(deployer.NoDeployer, match="names in `as` may not impersonate"):
        access.child_environment("default")
