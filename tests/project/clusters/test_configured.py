"""QUARTERDECK_CLUSTERS, with a kubeconfig as a cloud's command-line tool writes it."""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from project.accounts.models import AuditEntry
from project.accounts.roles import COMMAND_LINE
from project.administration import clusters
from project.clusters import access, configured
from project.clusters.models import Cluster, Credentials
from project.common.errors import Conflict, Invalid
from project.kube import credentials
from project.kube.errors import Unreachable
from project.operations.models import Operation
from project.runtime import startup
from tests.browser.support import button, link
from tests.project.clusters.support import kubeconfig, release_in, unreachable_kubeconfig
from tests.releases_app.releases.support import SHOP
from tests.support.server import Api

ARN = "arn:aws:eks:eu-west-1:123456789012:cluster/prod"
HERE, ELSEWHERE = "https://127.0.0.1:1", "https://127.0.0.1:2"
EXEC = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "./cloud-login", "args": ["get-token"]}
PLUGIN = """#!/bin/sh
cat /proc/$PPID/comm >> "$0.callers"
echo '{"apiVersion": "%s", "kind": "ExecCredential", "status": {"token": "%s"}}'
"""


def write_kubeconfig(path, cluster, user=None):
    document = credentials.with_one_context(ARN, cluster, user or {"exec": EXEC})
    del document["current-context"]
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        (f"staging,prod={ARN}", {"staging": "staging", "prod": ARN}),
        (" eu = gke_shop_europe-west1_eu ,\r\nus=admin@us\n", {"eu": "gke_shop_europe-west1_eu", "us": "admin@us"}),
        ("a=cn=Ann Lee", {"a": "cn=Ann Lee"}),
    ],
)
def test_the_setting_lists_names_and_contexts(text, expected):
    assert configured.parse(text) == expected


@pytest.fixture
def start(db, settings, tmp_path):
    """Does what `serve` does at its start, with one context at this address."""

    def start(setting=f"prod={ARN}", server=HERE, role="controller", user=None):
        write_kubeconfig(tmp_path / "config", {"server": server}, user)
        settings.KUBECONFIG, settings.CLUSTERS = str(tmp_path / "config"), setting
        startup.prepare_clusters([role])
        return Cluster.objects.filter(name="prod").first()

    return start


@pytest.mark.parametrize("role", ["controller", "worker"])
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (ARN, "name in QUARTERDECK_CLUSTERS must be .* write `name=context`"),
        (f"={ARN}", "name in QUARTERDECK_CLUSTERS must be"),
        (f"default={ARN}", "cannot name a cluster default"),
        (f"prod={ARN},prod", "names prod twice"),
        ("prod=", "no context after `prod=`"),
        (f"prod={ARN},test", "QUARTERDECK_CLUSTERS names the context 'test'.* has no context named 'test'"),
    ],
)
def test_a_bad_setting_stops_the_start(start, role, setting, message):
    with pytest.raises(Invalid, match=message):
        start(setting, role=role)
    assert not Cluster.objects.exists()


def test_only_the_controller_registers_and_a_second_start_changes_nothing(start):
    assert start(role="web") is None
    first = start()

    assert (first.context, first.server, first.is_configured) == (ARN, HERE, True)
    assert start().generation == start("", role="web").generation == first.generation
    assert list(AuditEntry.objects.values_list("actor", "action")) == [("QUARTERDECK_CLUSTERS", "cluster.register")]


def test_a_cluster_that_leaves_the_setting_is_out_of_reach_and_keeps_its_labels(start):
    start()
    clusters.change(COMMAND_LINE, "prod", labels="env=prod", namespaces="shop")
    access.client("prod")

    start("")

    for use in (access.client, access.connector, access.child_environment):
        with pytest.raises(Unreachable, match="QUARTERDECK_CLUSTERS no longer names the cluster prod"):
            use("prod")
    back = start()
    assert (back.labels, back.namespaces, access.client("prod").server) == ({"env": "prod"}, ["shop"], HERE)
    start("")
    clusters.remove(COMMAND_LINE, "prod")
    assert start("") is None


def test_an_uploaded_cluster_is_taken_over_only_at_the_same_address(transactional_db, start):
    clusters.register(COMMAND_LINE, "prod", unreachable_kubeconfig(HERE), labels="env=prod")

    with pytest.raises(Conflict, match=f"an uploaded cluster at {HERE} has that name"):
        start(server=ELSEWHERE)
    assert Credentials.objects.exists()

    assert start().labels == {"env": "prod"}
    assert not Credentials.objects.exists() and "exec" in access.own_credentials("prod").user


def test_a_context_that_points_elsewhere_is_not_followed_until_a_start_finds_the_cluster_idle(start):
    start()
    Cluster.objects.update(listed_at="2026-01-01T00:00:00Z")
    connect, handed_to_helm = access.connector("prod"), Path(access.child_environment("prod")["KUBECONFIG"])
    rollout = Operation.objects.create(target="stack:platform", other_namespaces=["prod/shop"])

    for role in ("worker", "controller"):
        start(server=ELSEWHERE, role=role)
        for use in (connect, lambda: access.client("prod", fresh=True), lambda: access.child_environment("prod")):
            with pytest.raises(Unreachable, match=f"now points at {ELSEWHERE}, but .* at {HERE}"):
                use()
    assert HERE in handed_to_helm.read_text()

    rollout.delete()
    assert (start(server=ELSEWHERE).listed_at, access.client("prod").server) == (None, ELSEWHERE)


def test_helm_gets_the_file_itself_where_it_may_have_to_write_renewed_tokens(start, settings):
    start(user={"auth-provider": {"name": "oidc"}})

    environment = access.child_environment("prod")

    assert (environment["KUBECONFIG"], environment["HELM_KUBECONTEXT"]) == (settings.KUBECONFIG, ARN)


def test_in_a_pod_default_stays_the_pods_cluster_if_the_kubeconfig_has_no_current_context(start, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "3")
    start()

    assert [access.own_credentials(name).server for name in ("default", "prod")] == ["https://127.0.0.1:3", HERE]


@pytest.fixture(scope="module")
def cloud(cluster, other, serve_for_module, tmp_path_factory):
    """A server whose second kubeconfig file reaches the second cluster, through a plugin alone."""
    folder, admin = tmp_path_factory.mktemp("cloud"), json.loads(kubeconfig(other))
    token = admin["users"][0]["user"]["token"]
    (folder / "cloud-login").write_text(PLUGIN % (EXEC["apiVersion"], token))
    (folder / "cloud-login").chmod(0o700)
    write_kubeconfig(folder / "config", admin["clusters"][0]["cluster"])
    files = f"{cluster.kubeconfig}{os.pathsep}{folder / 'config'}"
    server = serve_for_module(KUBECONFIG=files, QUARTERDECK_CLUSTERS=f"prod={ARN}", QUARTERDECK_HELM_WORKERS=1)
    server.token, server.callers = token, folder / "cloud-login.callers"
    server.api.wait_for("/clusters/prod", status="connected", context=ARN, is_configured=True)
    return server


def test_helm_and_the_watches_log_in_through_the_plugin(cloud, cluster, other, namespace, new_namespace, tmp_path):
    shop = release_in("/clusters/prod", other, cloud.api, new_namespace(namespace), tmp_path)

    cloud.api.succeeded(cloud.api.post("/clusters/prod/releases", {**shop.offer(), "wait": False}))

    cloud.api.wait_for(shop.path, revision=1, status="deployed")
    assert (shop.greeting, cluster.config_map(namespace, "settings")) == ("hello", None)
    assert "helm" in cloud.callers.read_text().split()
    assert not any(cloud.token.encode() in path.read_bytes() for path in cloud.folder.rglob("*") if path.is_file())


def test_a_limited_persons_helm_acts_as_the_namespaces_account(cloud, other, new_namespace, tmp_path):
    shop = release_in("/clusters/prod", other, cloud.api, new_namespace(), tmp_path)
    token = cloud.api.post("/tokens", {"name": "team", "role": "operator", "scopes": [f"prod/{shop.namespace}"]}, 201)
    limited = Api(cloud.url, token["secret"])
    peek = '{{ if .Values.peek }}{{ $_ := lookup "v1" "ConfigMap" "kube-system" "" }}{{ end }}'
    request = {**shop.offer({**SHOP, "templates/peek.yaml": peek}), "wait": False}

    refused = limited.http.post("/clusters/prod/releases?dry_run=true", json={**request, "values": {"peek": True}})
    limited.succeeded(limited.post("/clusters/prod/releases", request))

    assert f"system:serviceaccount:{shop.namespace}:quarterdeck-deployer" in refused.text
    assert shop.greeting == "hello"


def test_the_api_changes_its_labels_and_namespaces_but_not_its_credentials(cloud, other):
    http, upload = cloud.api.http, kubeconfig(other)
    answers = [
        (409, http.patch("/clusters/prod", json={"kubeconfig": upload})),
        (409, http.patch("/clusters/prod", json={"context": "another"})),
        (409, http.post("/clusters", json={"name": "prod", "kubeconfig": upload})),
        (409, http.delete("/clusters/prod")),
        (409, http.patch("/clusters/default", json={"labels": {}, "namespaces": []})),
        (422, http.patch("/clusters/prod", json={"labels": {"name": "other"}})),
        (422, http.patch("/clusters/prod", json={})),
        (200, http.patch("/clusters/prod", json={"labels": {"env": "prod"}, "namespaces": []})),
        (200, http.patch("/clusters/default", json={"labels": {"env": "test"}})),
        (201, http.post("/clusters", json={"name": "edge", "kubeconfig": upload, "labels": {"env": "edge"}})),
    ]

    assert [answer.status_code for _, answer in answers] == [status for status, _ in answers]
    assert [each["labels"]["env"] for each in cloud.api.get("/clusters")["items"]] == ["test", "edge", "prod"]


def test_an_admin_labels_clusters_in_the_browser(cloud, visit):
    page = visit(cloud)
    for name, fields in (("default", 1), ("prod", 2)):
        link(page, "Clusters").first.click()
        page.locator(f"#cluster-{name} a").click()
        page.get_by_label("Labels").fill("env prod")
        button(page, "Save").click()
        expect(page.get_by_role("alert")).to_contain_text("Write labels as")
        page.get_by_label("Labels").fill(f"items=2, env={name}")
        button(page, "Save").click()

        expect(page.locator("#facts .chip")).to_have_text([f"env={name}", "items=2"])
        expect(page.locator("main").get_by_role("textbox")).to_have_count(fields)
        expect(button(page, "Remove")).to_have_count(0)
    page.goto(f"{cloud.url}clusters?q=env=prod")
    expect(page.locator("tbody tr")).to_contain_text(["prod"])
    expect(page.locator("tbody tr")).to_have_count(1)
