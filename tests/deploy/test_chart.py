"""What the chart renders, as a real API server takes it."""

import json
import os
import re
import tomllib

import pytest
import yaml

from tests.deploy.support import CHART
from tests.releases_app.releases.support import BOTH_HELMS
from tests.support.forking import Forked
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

EVERYTHING = {
    "publicUrl": "https://ops.example.com/deck/",
    "ingress": {"enabled": True, "className": "nginx", "tlsSecret": "ops", "annotations": {"a": "b"}},
    "image": {"pullSecrets": ["registry"]},
    "database": {"existingSecret": "postgres", "key": "uri"},
    "redis": {"existingSecret": "valkey"},
    "secretKey": {"existingSecret": "key"},
    "admin": {"existingSecret": "admin"},
    "roles": {"worker": {"replicas": 3, "resources": {"limits": {"memory": "2Gi"}}}, "controller": {"replicas": 1}},
    "controllers": ["installations", "dogus"],
    "modules": {"namespace": "default", "volume": {"emptyDir": {}}},
    "globalHooks": {"volume": {"persistentVolumeClaim": {"claimName": "hooks"}}},
    "shellHooks": {"volume": {"configMap": {"name": "hooks", "defaultMode": 0o555}}, "webhooks": True},
    "initContainers": [{"name": "fill", "image": "git", "volumeMounts": [{"name": "modules", "mountPath": "/to"}]}],
    "authorities": {"volume": {"configMap": {"name": "company-ca"}}},
    "proxy": {"url": "http://proxy.example.com:3128", "noProxy": [".example.com"]},
    "extraEnv": [{"name": "QUARTERDECK_HSTS_SECONDS", "value": "600"}],
    "extraEnvFrom": [{"secretRef": {"name": "oidc"}}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "podLabels": {"team": "platform"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "priorityClassName": "system-cluster-critical",
}


@pytest.fixture
def helm(cluster, namespace):
    def run(verb, values, *flags, major=4):
        arguments = [verb, "quarterdeck", CHART, "--namespace", namespace, "--values", "-", *flags]
        return cluster.helm(*arguments, input=json.dumps(values), major=major)

    return run


def by_name(manifest, kind):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(manifest) if each and each["kind"] == kind}


def test_the_chart_is_of_this_version():
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@BOTH_HELMS
def test_the_api_server_takes_the_variant_with_an_external_database(helm, cluster, major):
    manifest = helm("template", EVERYTHING, major=major)
    cluster.kubectl("apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-", input=manifest)

    replicas = {name: each["spec"]["replicas"] for name, each in by_name(manifest, "Deployment").items()}
    assert replicas == {"quarterdeck-web": 2, "quarterdeck-worker": 3, "quarterdeck-controller": 1}
    assert set(by_name(manifest, "PodDisruptionBudget")) == {"quarterdeck-web", "quarterdeck-worker"}
    assert not by_name(manifest, "Secret") | by_name(manifest, "PersistentVolumeClaim")
    (rule,) = by_name(manifest, "Ingress")["quarterdeck"]["spec"]["rules"]
    assert (rule["host"], rule["http"]["paths"][0]["path"]) == ("ops.example.com", "/deck")
    pods = by_name(manifest, "Service")["quarterdeck-pods"]
    for deployment in by_name(manifest, "Deployment").values():
        pod = deployment["spec"]["template"]
        assert pods["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        name = {"name": "QUARTERDECK_PODS_DNS_NAME", "value": f"quarterdeck-pods.{pods['metadata']['namespace']}.svc"}
        (container,) = pod["spec"]["containers"]
        assert name in container["env"]
        (port,) = (each["name"] for each in container["ports"] if each["containerPort"] == 8000)
        assert {container[f"{kind}Probe"]["httpGet"]["port"] for kind in ("startup", "readiness", "liveness")} == {port}
        assert f"--{'bind' if port == 'http' else 'probes'}=0.0.0.0:8000" in container["args"]
        assert [each["name"] for each in pod["spec"]["initContainers"]] == ["authorities", "fill"]


def test_the_values_in_the_manual_work_together(helm, cluster):
    blocks = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/guides/deploying.md").read_text(), re.DOTALL)
    manifest = helm("template", yaml.safe_load("".join(blocks)))
    cluster.kubectl("apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-", input=manifest)
    assert by_name(manifest, "Ingress")


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_django_has_no_warning_about_the_settings(helm, values, tmp_path):
    *_, deployment = by_name(helm("template", values), "Deployment").values()
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    from_secrets = {"DATABASE_URL": "postgres://127.0.0.1/unused", "REDIS_URL": "redis://127.0.0.1"}
    environment = {each["name"]: each.get("value", from_secrets.get(each["name"])) for each in container["env"]}
    environment = {name: value or os.urandom(32).hex() for name, value in environment.items()}
    environment["QUARTERDECK_DATA_DIR"] = str(tmp_path / "data")
    check = Forked(["check", "--deploy", "--fail-level", "WARNING"], environment, tmp_path, tmp_path / "log")
    assert check.wait(120) == 0, (tmp_path / "log").read_text()


@BOTH_HELMS
def test_the_key_never_changes_silently(helm, cluster, namespace, major):
    values, path = {"rbac": {"create": False}}, f"/api/v1/namespaces/{namespace}/secrets/quarterdeck-key"
    helm("install", values, major=major)
    made = cluster.api.get(path)["data"]
    helm("upgrade", values, major=major)
    cluster.helm("uninstall", "quarterdeck", "--namespace", namespace, major=major)
    helm("install", values, major=major)
    assert cluster.api.get(path)["data"] == made

    with pytest.raises(AssertionError, match="immutable"):  # as Argo CD would apply it
        rendered = helm("template", values, "--show-only", "templates/secrets.yaml", major=major)
        cluster.kubectl("apply", "-f", "-", input=rendered)
    cluster.api.delete(path)
    with pytest.raises(AssertionError, match="quarterdeck-key is gone"):
        helm("upgrade", values, major=major)


def test_limited_rights_end_at_the_named_namespaces(helm, cluster, namespace):
    values = {**EVERYTHING, "rbac": {"namespaces": ["default"], "rules": []}}
    manifest = helm("template", values, "--show-only", "templates/rbac.yaml")
    cluster.kubectl("apply", "-f", "-", input=manifest)

    def may(verb, resource, where, group=""):
        resource, _, subresource = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": where}
        spec = {"user": f"system:serviceaccount:{namespace}:quarterdeck", "resourceAttributes": asked}
        review = cluster.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    try:
        for need in ("watch secrets", "create pods/exec", "create pods/proxy", "impersonate serviceaccounts"):
            eventually(lambda need=need: may(*need.split(), "default"))
            assert not may(*need.split(), namespace)
        eventually(lambda: may("create", "validatingwebhookconfigurations", "", "admissionregistration.k8s.io"))
        assert may("create", "networkpolicies", "default", "networking.k8s.io")
        assert not may("create", "rolebindings", "default", "rbac.authorization.k8s.io")
    finally:
        cluster.kubectl("delete", "-f", "-", input=manifest)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"publicURL": "https://ops.example.com"}, "publicURL"),
        ({"publicUrl": "ops.example.com"}, "publicUrl"),
        ({"ingress": {"enabled": True}}, "needs publicUrl"),
        ({"redis": {"existingSecret": "valkey"}}, "needs database"),
        ({"rbac": {"namespaces": ["a"]}, "modules": {"namespace": "b"}}, "one of rbac.namespaces"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name"),
        ({"proxy": {"url": "http://me:secret@proxy:3128"}}, "name it in proxy.existingSecret"),
        ({"proxy": {"url": "proxy:3128"}}, "must look like"),
        ({"proxy": {"url": "http://proxy:3128", "existingSecret": "proxy"}}, "not both"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        helm("template", values)
