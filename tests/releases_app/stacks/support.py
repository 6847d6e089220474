"""A chart that renders whatever its values list, and one stack of it as the API and Helm see it."""

import base64
import json

from releases_app.helm.records import SELECTORS
from tests.releases_app.releases.support import START_SECONDS, archive_of
from tests.support.stateful import config_map, listing, workload
from tests.support.waiting import eventually

APP = {
    "Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
    "values.yaml": "{greeting: hello}",
    "templates/objects.yaml": listing(".Values.objects"),
    "templates/settings.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }} }
        data: {greeting: {{ .Values.greeting | quote }}, version: {{ .Chart.Version | quote }} }
    """,
    "templates/test.yaml": """
        {{- if hasKey .Values "testImage" }}
        apiVersion: v1
        kind: Pod
        metadata: {name: {{ .Release.Name }}-test, annotations: {helm.sh/hook: test} }
        spec: {restartPolicy: Never, containers: [{name: test, image: {{ .Values.testImage | quote }} }]}
        {{- end }}
    """,
}
VERSIONS = ("1.0.0", "1.0.1", "1.1.0")
STAGING, PRODUCTION = {"name": "staging", "clusters": {"env": "staging"}}, {"name": "prod", "clusters": {"env": "prod"}}
SERVING, BROKEN = {"objects": [workload(replicas=1)]}, {"objects": [workload(replicas=1, is_ready=False)]}


def local(files=APP):
    return {"./app": base64.b64encode(archive_of(files, "app/")).decode()}


def holding(name, **data):
    return {"objects": [config_map(name, **data)]}


def actions(plan):
    return [(each["cluster"], each["name"], each["action"]) for each in plan["releases"]]


class Stack:
    """Named as its namespace. `clusters` holds each `Cluster` by the name that the server knows it by."""

    def __init__(self, api, namespace, clusters):
        self.api, self.name, self.clusters = api, namespace, clusters
        self.path = f"/stacks/{namespace}"

    def release(self, name="web", *values, **fields):
        chart = {"chart": "public/app", "version": "1.0.0"}
        return {"name": name, "namespace": self.name, **chart, "values": list(values), **fields}

    def document(self, *releases, **fields):
        return {"name": self.name, "releases": list(releases), **fields}

    def preview(self, *releases, status=200, **fields):
        return self.api.preview("/stacks", self.document(*releases, **fields), status)

    def request(self, *releases, status=202, **fields):
        return self.api.post("/stacks", self.document(*releases, **fields), status)

    def apply(self, *releases, **fields):
        return self.api.succeeded(self.request(*releases, **fields))

    def fail(self, *releases, **fields):
        ended = self.api.finished(self.request(*releases, **fields))
        assert ended["state"] == "failed", ended
        return ended

    def asking(self, operation, type):
        def asked():
            current = self.api.get(f"/operations/{operation['id']}")
            assert (current["question"] or {}).get("type") == type, current
            return current

        return eventually(asked)

    def approve(self, operation, type):
        return self.api.post(f"/operations/{operation['id']}/approve", wait=self.asking(operation, type)["wait_id"])

    def soaking(self, operation):
        return eventually(lambda: self.api.get(f"/rollouts/{operation['id']}")["healthy_since"])

    def states(self, operation):
        return [each["state"] for each in self.api.get(f"/rollouts/{operation['id']}")["releases"]]

    def revisions(self, name="web"):
        """How many there are, in each cluster."""
        selectors = {**SELECTORS, "labelSelector": f"owner=helm,name={name}"}
        return [
            len(each.api.items(f"/api/v1/namespaces/{self.name}/secrets", selectors)) for each in self.clusters.values()
        ]

    def settings(self, key="greeting", name="web"):
        return [(each.config_map(self.name, name) or {}).get(key) for each in self.clusters.values()]

    def helm(self, verb, name, chart, cluster="default", **values):
        arguments = [verb, name, chart, "--namespace", self.name, "--create-namespace", "--values=-"]
        self.clusters[cluster].helm(*arguments, input=json.dumps(values))

    def let_pods_start(self):
        api, pods = self.clusters["default"].api, f"/api/v1/namespaces/{self.name}/pods"
        for pod in eventually(lambda: api.items(pods)):
            api.patch(f"{pods}/{pod['metadata']['name']}", {"metadata": {"annotations": {START_SECONDS: "0"}}})
