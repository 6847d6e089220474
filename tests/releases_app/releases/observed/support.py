import json

from project.kube.client import JSON_PATCH, KubeClient
from tests.support.proxy import write_kubeconfig

PASSWORD = "first-password"
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "values.yaml": f"{{greeting: hello, replicas: 1, image: 'web:1', port: 80, password: {PASSWORD}}}",
    "templates/all.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings, labels: {{ .Values.labels | default dict | toJson }} }
        data: {greeting: {{ .Values.greeting }}, fixed: one}
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: scratch, annotations: {helm.toolkit.fluxcd.io/driftDetection: disabled}}
        data: {note: one}
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        stringData: {password: {{ .Values.password }} }
        ---
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {ports: [{name: http, port: {{ .Values.port }} }]}
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: {{ .Values.replicas }}
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              nodeSelector: {{ .Values.nodeSelector | default dict | toJson }}
              containers: [{name: web, image: {{ .Values.image }} , env: [{name: SAY, value: {{ .Values.greeting }} }]}]
    """,
    "templates/hooks.yaml": """
        apiVersion: v1
        kind: Secret
        metadata:
          name: seed
          annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-5"}
        stringData: {seed: seed-for-{{ .Values.greeting }} }
        ---
        apiVersion: v1
        kind: Pod
        metadata: {name: check, annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: hook-succeeded}}
        spec: {restartPolicy: Never, containers: [{name: check, image: check}]}
    """,
}
CONTAINER = "/spec/template/spec/containers/0"


def path(release, tail):
    group = "apis/apps/v1" if tail.startswith("deployments") else "api/v1"
    return f"/{group}/namespaces/{release.namespace}/{tail}"


def live(release, tail):
    return release.cluster.api.get(path(release, tail))


def edit(release, tail, *steps):
    """As `kubectl edit` does: an update under its field manager."""
    body = [dict(zip(("op", "path", "value"), step, strict=False)) for step in steps]
    query = {"fieldManager": "kubectl-edit"}
    response = release.cluster.api.open("PATCH", path(release, tail), query=query, body=body, content_type=JSON_PATCH)
    return json.loads(response.data)


def drifted(release):
    return {
        f"{each['kind']}/{each['name']}": each["state"] for each in release.api.get(f"{release.path}/drift")["items"]
    }


def limited_client(cluster, namespace, folder, verbs, resources):
    """For an account that may do only this."""
    account = {"kind": "ServiceAccount", "name": "limited", "namespace": namespace}
    rbac, named = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}", {"metadata": {"name": "limited"}}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", named)
    cluster.api.create(
        f"{rbac}/roles", {**named, "rules": [{"apiGroups": ["*"], "verbs": verbs, "resources": resources}]}
    )
    role = {"kind": "Role", "name": "limited"}
    cluster.api.create(f"{rbac}/rolebindings", {**named, "subjects": [account], "roleRef": role})
    user = {"token": cluster.kubectl("create", "token", "limited", "-n", namespace).strip()}
    return KubeClient(str(write_kubeconfig(folder / "config", cluster, user=user)))
