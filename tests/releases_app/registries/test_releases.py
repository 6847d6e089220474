"""Installs and upgrades that pull from a registered registry, and what becomes of their Secrets."""

import json
import time

import pytest

from project.common.trees import at
from tests.releases_app.registries.support import Registry
from tests.releases_app.releases.conftest import publish  # noqa: F401
from tests.releases_app.releases.support import Release, archive_of
from tests.support.cluster import helm_binary
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.waiting import eventually

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "values.yaml": "{user: guest}",
    "templates/web.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 0
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              imagePullSecrets: [{name: own}]
              initContainers: [{name: setup, image: {{ .Values.host }}/setup:1}]
              containers:
                - name: web
                  image: web:1
                  env:
                    - {name: USER, value: nobody}
                    - {name: USER, value: {{ .Values.user }} }
                    - {name: URL, value: "amqp://$(USER)@mq"}
                    - {name: DEBUG, value: "on"}
    """,
    "templates/migrate.yaml": """
        {{- if .Values.migrate }}
        apiVersion: batch/v1
        kind: Job
        metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
        spec:
          template:
            spec: {restartPolicy: Never, containers: [{name: migrate, image: {{ .Values.host }}/migrate:1}]}
        {{- end }}
    """,
}


@pytest.fixture
def major():
    return 4


@pytest.fixture
def server(server, serve, cluster, major):
    return server if major == 4 else serve(KUBECONFIG=cluster.kubeconfig, QUARTERDECK_HELM=helm_binary(major))


@pytest.fixture
def request_for(publish):  # noqa: F811
    url = publish(archive_of(CHART))
    return lambda registry: {
        "namespace": registry.namespace,
        "name": "shop",
        "chart": url,
        "values": {"host": registry.host},
    }


@pytest.fixture
def install(request_for):
    def install(registry, cluster="default"):
        return registry.api.finished(registry.api.post(f"/clusters/{cluster}/releases", request_for(registry)))

    return install


def pod_spec(cluster, namespace, path):
    group, name = path.split("/v1/")
    return at(cluster.api.get(f"/apis/{group}/v1/namespaces/{namespace}/{name}"), "spec", "template", "spec")


@pytest.mark.parametrize("major", [3, 4], ids="helm{}".format)
def test_pods_and_hooks_get_the_pull_secret_and_env_keeps_its_order(registry, request_for, cluster, tmp_path, major):
    api, namespace = registry.api, registry.namespace
    shop, reference = Release(cluster, api, namespace, tmp_path, major=major), {"name": registry.secret_name}
    registry.create()

    plan = api.preview("/clusters/default/releases", request_for(registry))

    assert registry.secret_name in plan["changes"][0]["diff"]
    assert any("container web: env repeats USER" in note for note in plan["notes"])
    assert (plan["refusals"], cluster.api.items(shop.secrets)) == ([], [])

    done = api.succeeded(api.post("/clusters/default/releases", {**request_for(registry), "plan": plan["id"]}))

    web = pod_spec(cluster, namespace, "apps/v1/deployments/web")
    assert web["imagePullSecrets"] == [{"name": "own"}, reference]
    env = [(entry["name"], entry["value"]) for entry in web["containers"][0]["env"]]
    assert env == [("USER", "guest"), ("URL", "amqp://$(USER)@mq"), ("DEBUG", "on")]
    assert registry.password() == "hunter2"
    assert "hunter2" not in json.dumps([done, shop.payload(1)])

    cluster.api.delete(registry.secret_path)
    account = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"
    eventually(lambda: cluster.api.find(account))
    cluster.api.patch(account, {"imagePullSecrets": [{"name": "of-the-account"}]})
    plan = shop.preview(values={"host": registry.host, "migrate": True})

    assert (plan["changes"], cluster.api.find(registry.secret_path)) == ([], None)
    assert any("Helm 3" in note and "Job migrate" in note for note in plan["notes"]) == (major == 3)

    shop.apply(plan=plan["id"])

    job = pod_spec(cluster, namespace, "batch/v1/jobs/migrate")
    assert job.get("imagePullSecrets") == {3: None, 4: [{"name": "of-the-account"}, reference]}[major]
    assert shop.payload(2)["manifest"] == shop.payload(1)["manifest"]
    assert cluster.api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/web")["metadata"]["generation"] == 1
    assert registry.password() == "hunter2"


def test_a_token_is_renewed_in_the_secret_before_it_expires(registry, install, tokens):
    tokens.lifetime = 8
    registry.create(**tokens.login)
    assert install(registry)["state"] == "succeeded"
    first = registry.password()

    eventually(lambda: registry.password() != first)

    assert time.monotonic() < tokens.expiries[first]
    assert registry.password() in tokens.expiries
    assert tokens.reuses == 0


def test_a_release_needs_a_token_but_not_a_working_token_service(registry, install, tokens):
    tokens.answer = (400, {"error": "invalid_grant"})
    registry.create(**tokens.login)

    assert f"image registry {registry.name} cannot be renewed" in install(registry)["error"]
    assert registry.cluster.api.items(f"/api/v1/namespaces/{registry.namespace}/secrets") == []

    tokens.answer = None
    registry.renew()
    tokens.answer = (503, b"")
    registry.renew(502)

    assert install(registry)["state"] == "succeeded"
    assert registry.password() == "access-1"


def test_someone_elses_secret_is_never_overwritten(registry, install, cluster):
    registry.create()
    secrets = registry.secret_path.rpartition("/")[0]
    theirs = {"metadata": {"name": registry.secret_name}, "type": "kubernetes.io/dockerconfigjson"}
    theirs = cluster.api.create(secrets, {**theirs, "stringData": {".dockerconfigjson": '{"auths": {}}'}})

    assert "was not made by Quarterdeck" in install(registry)["error"]
    assert cluster.api.items(secrets, {"labelSelector": "owner=helm"}) == []
    assert cluster.api.get(registry.secret_path) == theirs

    cluster.api.delete(registry.secret_path)
    assert install(registry)["state"] == "succeeded"
    cluster.api.patch(registry.secret_path, {"metadata": {"labels": None}})
    registry.change(password="hunter3")

    (notice,) = eventually(registry.notices)
    assert "was not made by Quarterdeck" in notice["detail"]
    assert registry.password() == "hunter2"

    cluster.api.delete(registry.secret_path)
    registry.renew()
    registry.api.wait_for(registry.path, status="ready", secrets=[])
    assert (registry.notices(), cluster.api.find(registry.secret_path)) == ([], None)


def test_narrowing_or_deleting_a_registry_leaves_its_secrets(registry, install):
    upgrade = f"/clusters/default/releases/{registry.namespace}/shop/upgrade"
    registry.create()
    install(registry)
    assert registry.change(namespaces=["other"], password="hunter3")["secrets"] == []
    assert registry.api.preview(upgrade, {})["pull_secrets"] == []
    assert registry.password() == "hunter2"
    registry.change(namespaces=[])
    registry.api.succeeded(registry.api.post(upgrade, {}))

    deleted = registry.api.http.delete(registry.path).json()

    assert f"stays in default/{registry.namespace}" in deleted["detail"]
    assert registry.password() == "hunter3"


def test_a_password_reaches_every_cluster_and_one_that_is_down_catches_up(registry, install, cluster, tmp_path):
    """The second cluster is the same API server behind a proxy, with credentials for one namespace."""
    api, far = registry.api, Registry(registry.api, cluster, f"{registry.namespace}-far", registry.name)
    cluster.kubectl("create", "namespace", far.namespace)
    cluster.kubectl(
        "-n",
        far.namespace,
        "create",
        "rolebinding",
        "deck",
        "--clusterrole=cluster-admin",
        "--group=system:serviceaccounts",
    )
    cluster.kubectl("-n", far.namespace, "create", "serviceaccount", "deck")
    token = cluster.kubectl("-n", far.namespace, "create", "token", "deck").strip()
    registry.create()
    with Proxy(cluster.api.server) as proxy:
        kubeconfig = write_kubeconfig(tmp_path / "far", cluster, proxy.url, {"token": token}).read_text()
        api.post("/clusters", {"name": "far", "kubeconfig": kubeconfig, "namespaces": [far.namespace]}, 201)
        assert install(registry)["state"] == install(far, "far")["state"] == "succeeded"

        proxy.go_down()
        registry.change(password="hunter3")

        registry.wait_for_password("hunter3")
        assert f"In far/{far.namespace}" in eventually(registry.notices)[0]["detail"]
        assert far.password() == "hunter2"

        proxy.come_back()

        far.wait_for_password("hunter3")
        api.wait_for(registry.path, status="ready")
        assert registry.notices() == []

        proxy.go_down()
        registry.change(password="hunter4")
        eventually(registry.notices)
        assert api.http.delete("/clusters/far").is_success
        assert registry.notices() == []
    cluster.api.delete(f"/api/v1/namespaces/{far.namespace}")


def test_observing_previews_but_uses_no_refresh_token(serve, cluster, registry, request_for, tokens):
    registry.api = serve("--observe", KUBECONFIG=cluster.kubeconfig).api
    registry.create(**tokens.login)

    plan = registry.api.preview("/clusters/default/releases", request_for(registry))

    assert plan["pull_secrets"] == [f"{registry.namespace}/{registry.secret_name}"]
    assert "--observe" in registry.renew(409)["detail"]
    assert (tokens.requests, cluster.api.find(registry.secret_path)) == (0, None)
