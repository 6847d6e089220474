import base64

import pytest

from project.common.masking import Masker
from project.kube.client import JSON_PATCH, KubeClient
from project.kube.errors import ApiError
from releases_app.helm import drift, manifests
from tests.support.custom_kinds import RecordingClient
from tests.support.files import write_files
from tests.support.proxy import write_kubeconfig

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "templates/all.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: settings
          creationTimestamp: null
          annotations: {}
          labels: {app.kubernetes.io/managed-by: Tiller}
        data: {greeting: hello, blank: "", size: "1k"}
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        stringData: {password: first-password}
        data: {wrapped: "YWJj\\nZGVm\\n"}
        ---
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {clusterIP: "", externalIPs: [], publishNotReadyAddresses: false, ports: [{port: 80, targetPort: 0}]}
        status: {loadBalancer: {}}
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: reader}
        rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: []}]
        ---
        apiVersion: v1
        kind: ServiceAccount
        metadata: {name: web}
        ---
        apiVersion: v1
        kind: Pod
        metadata: {name: lone}
        spec:
          serviceAccountName: web
          tolerations: [{operator: Exists, effect: NoSchedule}]
          volumes: [{name: scratch, emptyDir: {sizeLimit: 0.5Gi}}]
          containers: [{name: lone, image: lone, volumeMounts: [{name: scratch, mountPath: /tmp, readOnly: false}]}]
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 0
          paused: false
          strategy: {}
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}, annotations: null}
            spec:
              hostNetwork: false
              enableServiceLinks: false
              nodeSelector: {}
              tolerations: []
              containers:
                - name: web
                  image: web:1
                  imagePullPolicy: ""
                  args: [--a, --b]
                  env: [{name: EMPTY, value: ""}, {name: API_TOKEN, value: first-token}, {name: MODE, value: fast}]
                  resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: {cpu: 1, memory: 2e9}}
                  readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 0, timeoutSeconds: 0}
    """,
}
CONTAINER = "/spec/template/spec/containers/0"


class Installed:
    def __init__(self, cluster, namespace, folder, major=4, files=CHART):
        self.api, self.namespace = cluster.api, namespace
        cluster.helm("install", "shop", write_files(folder / "shop", files), "--namespace", namespace, major=major)
        self.objects = manifests.parse(cluster.helm("get", "manifest", "shop", "--namespace", namespace), namespace)
        self.client = RecordingClient(cluster.kubeconfig, read_only=True)

    def path(self, tail, group="api/v1"):
        return f"/{group}/namespaces/{self.namespace}/{tail}"

    def edit_web(self, *steps):
        patch = [dict(zip(("op", "path", "value"), step, strict=False)) for step in steps]
        self.api.patch(self.path("deployments/web", "apis/apps/v1"), patch, JSON_PATCH)

    def find(self, **options):
        return {entry["kind"]: entry for entry in drift.find(self.client, self.objects, Masker(b"key"), **options)}

    def paths(self, **options):
        return {kind: sorted(entry["paths"]) for kind, entry in self.find(**options).items()}


@pytest.fixture
def installed(cluster, namespace, tmp_path):
    return Installed(cluster, namespace, tmp_path)


@pytest.mark.parametrize("major", [3, 4])
def test_an_untouched_release_has_no_drift_even_with_additions(cluster, namespace, tmp_path, major):
    shop = Installed(cluster, namespace, tmp_path, major)
    assert (shop.find(confirm=False), drift.missing(shop.client, shop.objects), shop.client.writes) == ({}, [], [])
    assert shop.find() == {}
    assert not [path for _, path in shop.client.writes if "configmaps" in path or "secrets" in path]

    shop.edit_web(
        ("add", f"{CONTAINER}/env/0", {"name": "INJECTED", "value": "1"}),
        ("add", CONTAINER, {"name": "sidecar", "image": "proxy"}),
        ("add", "/spec/template/metadata/annotations", {"restartedAt": "now"}),
    )
    assert shop.find() == shop.find(confirm=False) == {}


@pytest.mark.parametrize("major", [3, 4])
def test_edits_are_found_and_shown_without_secrets(cluster, namespace, tmp_path, major):
    shop = Installed(cluster, namespace, tmp_path, major)
    shop.api.patch(shop.path("configmaps/settings"), {"data": {"greeting": "ahoy", "blank": None, "size": "1000"}})
    shop.api.patch(shop.path("secrets/login"), {"stringData": {"password": "second-password"}})
    rule = {"op": "add", "path": "/rules/0", "value": {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}}
    shop.api.patch(shop.path("roles/reader", "apis/rbac.authorization.k8s.io/v1"), [rule], JSON_PATCH)
    shop.api.delete(shop.path("services/web"))
    shop.edit_web(
        ("replace", "/spec/replicas", 1),
        ("replace", f"{CONTAINER}/image", "web:2"),
        ("add", f"{CONTAINER}/args/-", "--c"),
        ("replace", f"{CONTAINER}/env/1/value", "second-token"),
        ("remove", f"{CONTAINER}/env/2"),
        ("replace", f"{CONTAINER}/resources/requests/cpu", "501m"),
    )
    in_container = ("args", "env/1/value", "env/2", "image", "resources/requests/cpu")
    expected = {
        "ConfigMap": ["/data/blank", "/data/greeting", "/data/size"],
        "Secret": ["/data/password"],
        "Role": ["/rules/1"],
        "Service": [],
        "Deployment": ["/spec/replicas", *(f"{CONTAINER}/{tail}" for tail in in_container)],
    }

    assert shop.paths() == shop.paths(confirm=False) == expected

    found = shop.find()
    assert [kind for kind, entry in found.items() if entry["state"] == "missing"] == ["Service"]
    assert [item.kind for item in drift.missing(shop.client, shop.objects)] == ["Service"]
    assert {"-  greeting: ahoy", "+  greeting: hello"} <= set(found["ConfigMap"]["diff"].split("\n"))
    assert "-  password: <secret:" in found["Secret"]["diff"]
    assert "terminationMessagePath" not in found["Deployment"]["diff"]
    for secret in ("first-password", "second-password", "first-token", "second-token"):
        assert secret not in str(found) and base64.b64encode(secret.encode()).decode() not in str(found)
    assert cluster.config_map(namespace, "settings")["greeting"] == "ahoy"


def test_the_server_tells_a_dropped_field_from_a_removed_one(installed):
    web = next(item for item in installed.objects if item.kind == "Deployment")
    web.body["spec"]["misplaced"] = "Helm 3 only warns of this"
    assert (installed.paths(), installed.paths(confirm=False)) == ({}, {"Deployment": ["/spec/misplaced"]})

    del web.body["spec"]["misplaced"]
    installed.edit_web(("remove", "/spec/template/spec/enableServiceLinks"))
    assert installed.paths() == {"Deployment": ["/spec/template/spec/enableServiceLinks"]}


def test_replicas_belong_to_the_releases_autoscaler(installed):
    installed.edit_web(("replace", "/spec/replicas", 1))
    autoscaler = """{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
        spec: {scaleTargetRef: {kind: Deployment, name: web}}}"""
    installed.objects += manifests.parse(autoscaler, installed.namespace)
    assert list(installed.find()) == ["HorizontalPodAutoscaler"]


def test_what_counts_as_missing(cluster, namespace):
    documents = [
        "{apiVersion: absent.example.com/v1, kind: Widget, metadata: {name: unknown}}",
        "{apiVersion: batch/v1, kind: Job, metadata: {name: job}}",
        "{apiVersion: batch/v1, kind: Job, metadata: {name: expired}, spec: {ttlSecondsAfterFinished: 0}}",
        "{apiVersion: v1, kind: Pod, metadata: {name: collected}, spec: {restartPolicy: Never}}",
        "{apiVersion: v1, kind: Pod, metadata: {name: hook, annotations: {helm.sh/hook: test}}}",
        "{apiVersion: v1, kind: Namespace, metadata: {name: default}}",
    ]
    objects = manifests.parse("\n---\n".join(documents), namespace)
    assert [item.name for item in drift.missing(cluster.api, objects)] == ["unknown", "job"]
    assert [entry["name"] for entry in drift.find(cluster.api, objects, Masker(b"key"))] == ["unknown", "job"]


def test_a_reader_relies_on_the_comparison_and_a_refused_read_is_no_absence(cluster, installed, tmp_path):
    namespace = installed.namespace
    cluster.kubectl("create", "role", "maps", "--verb=get", "--resource=configmaps", "-n", namespace)
    cluster.kubectl(
        "create", "rolebinding", "maps", "--role=maps", f"--serviceaccount={namespace}:web", "-n", namespace
    )
    user = {"token": cluster.kubectl("create", "token", "web", "-n", namespace).strip()}
    reader = KubeClient(str(write_kubeconfig(tmp_path / "config", cluster, user=user)))
    installed.api.patch(installed.path("configmaps/settings"), {"data": {"greeting": "ahoy"}})

    [entry] = drift.find(reader, [item for item in installed.objects if item.kind == "ConfigMap"], Masker(b"key"))

    assert entry["paths"] == ["/data/greeting"]
    with pytest.raises(ApiError, match="403"):
        drift.missing(reader, installed.objects)
