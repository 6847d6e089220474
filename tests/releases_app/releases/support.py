"""A small chart, and one release of it as both the Helm CLI and the API see it."""

import base64
import gzip
import io
import json
import tarfile
from contextlib import suppress
from textwrap import dedent

import pytest

from project.common import yaml
from project.kube.errors import ApiError
from tests.support.files import write_files
from tests.support.stateful import listing
from tests.support.waiting import eventually

RELEASES = "/clusters/default/releases"
BOTH_HELMS = pytest.mark.parametrize("major", [3, 4], ids="helm{}".format)
START_SECONDS = "sandbox.quarterdeck.io/start-seconds"

SHOP = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: '1.10'}",
    "values.yaml": "{greeting: hello, replicas: 0, image: 'web:1', banner: true, probe: {kept: 1, dropped: 2}}",
    "templates/settings.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data:
          greeting: {{ .Values.greeting | quote }}
          probe: {{ .Values.probe | toJson | b64enc }}
        {{- if .Values.refuse }}{{ fail (print "refused: " .Values.refuse) }}{{ end }}
    """,
    "templates/optional.yaml": """
        {{- range $name, $wanted := dict "banner" .Values.banner "extra" .Values.extra }}{{ if $wanted }}
        ---
        {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }} }}
        {{- end }}{{ end }}
    """,
    "templates/web.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: {{ .Values.replicas }}
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: web, image: {{ .Values.image | quote }} }]}
    """,
    "templates/hold.yaml": """
        {{- with .Values.hold }}
        apiVersion: batch/v1
        kind: Job
        metadata: {name: hold, annotations: {helm.sh/hook: {{ . }} }}
        spec:
          template:
            metadata: {labels: {app: hold}, annotations: {sandbox.quarterdeck.io/start-seconds: "600"}}
            spec: {restartPolicy: Never, containers: [{name: hold, image: hold}]}
        {{- end }}
    """,
}
POLICY = """---
# Source: shop/templates/policy.yaml
{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: strict}}
"""
RAW = {**SHOP, "templates/raw.yaml": listing(".Values.raw")}


def archive_of(files, top="shop/"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
            member = tarfile.TarInfo(top + name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def encode(payload):
    return base64.b64encode(base64.b64encode(gzip.compress(json.dumps(payload).encode()))).decode()


def actions(plan):
    return {change["name"]: change["action"] for change in plan["changes"]}


class Release:
    def __init__(self, cluster, api, namespace, folder, name="shop", major=4):
        self.cluster, self.api, self.namespace, self.name, self.major = cluster, api, namespace, name, major
        self.chart = folder / name
        self.path = f"{RELEASES}/{namespace}/{name}"
        self.secrets = f"/api/v1/namespaces/{namespace}/secrets"

    def install(self, values=None, files=SHOP, *flags):
        write_files(self.chart, files)
        self.helm("install", self.chart, "--values=-", *flags, input=json.dumps(values or {}))
        self.api.wait_for(self.path, revision=1, status="deployed")
        return self

    def offer(self, files=SHOP):
        """Uploads the chart, and returns a request to install it."""
        return {"namespace": self.namespace, "name": self.name, **self.offering(files)}

    def offering(self, files):
        """Uploads the chart, and returns what names it."""
        version = yaml.load_mapping(dedent(files["Chart.yaml"]), "Chart.yaml")["version"]
        self.api.http.delete(f"/charts/uploads/shop/{version}")  # another test's
        answer = self.api.http.post(
            "/charts/uploads", content=archive_of(files), headers={"Content-Type": "application/gzip"}
        )
        assert answer.is_success, answer.text
        return {"chart": "uploads/shop", "version": version}

    def helm(self, verb, *arguments, input=None):
        command = [*verb.split(), self.name, *arguments, "--namespace", self.namespace]
        return self.cluster.helm(*command, major=self.major, input=input)

    def upgrade_with_cli(self, **values):
        self.helm("upgrade", self.chart, "--reset-values", "--values=-", input=json.dumps(values))

    def preview(self, verb="upgrade", status=200, **body):
        return self.api.preview(f"{self.path}/{verb}", body, status)

    def request(self, verb="upgrade", status=202, **body):
        return self.api.post(f"{self.path}/{verb}", body, status)

    def apply(self, verb="upgrade", **body):
        return self.api.succeeded(self.request(verb, **body))

    def fail(self, verb="upgrade", **body):
        ended = self.api.finished(self.request(verb, **body))
        assert ended["state"] == "failed", ended
        return ended

    def asking(self, verb="upgrade", **body):
        return self.api.wait_for(f"/operations/{self.request(verb, **body)['id']}", needs_approval=True)

    def approve(self, operation):
        return self.api.succeeded(self.api.post(f"/operations/{operation['id']}/approve", wait=operation["wait_id"]))

    def statuses(self):
        return [status for _, status in self.cluster.history(self.namespace, self.name)]

    def config_map(self, name="settings"):
        return self.cluster.config_map(self.namespace, name)

    @property
    def greeting(self):
        return self.config_map()["greeting"]

    @property
    def probe(self):
        """`.Values.probe` as the templates saw it."""
        return json.loads(base64.b64decode(self.config_map()["probe"]))

    def payload(self, revision):
        secret = self.cluster.api.get(f"{self.secrets}/sh.helm.release.v1.{self.name}.v{revision}")
        return json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))

    def write_record(self, revision, status, payload=None, data=None):
        """What a Helm elsewhere would have left behind."""
        payload = payload or {"chart": {"metadata": {"name": "shop", "version": "1.0.0"}}, "info": {}}
        identity = {"name": self.name, "namespace": self.namespace, "version": revision}
        payload = {**payload, **identity, "info": {**payload["info"], "status": status}}
        labels = {"owner": "helm", "name": self.name, "status": status, "version": str(revision)}
        metadata = {"name": f"sh.helm.release.v1.{self.name}.v{revision}", "labels": labels}
        data = {"release": encode(payload)} if data is None else data
        self.cluster.api.create(self.secrets, {"metadata": metadata, "type": "helm.sh/release.v1", "data": data})

    def outdate(self, revision, documents, hook=None):
        """Adds to a record what a cluster of long ago would have accepted."""
        payload, path = self.payload(revision), f"{self.secrets}/sh.helm.release.v1.{self.name}.v{revision}"
        payload["manifest"] += documents
        payload["hooks"] = [*payload.get("hooks", []), *filter(None, [hook])]
        self.cluster.api.patch(path, {"data": {"release": encode(payload)}})

    def held_pods(self):
        pods = self.cluster.api.items(f"/api/v1/namespaces/{self.namespace}/pods", {"labelSelector": "app=hold"})
        return [pod["metadata"]["name"] for pod in pods if pod["metadata"]["annotations"][START_SECONDS] != "0"]

    def let_finish(self, operation):
        """Completes every hook Job, also those of later attempts, until the operation has ended."""

        def ended():
            for name in self.held_pods():
                path = f"/api/v1/namespaces/{self.namespace}/pods/{name}"
                with suppress(ApiError):  # Helm has just replaced the Job
                    self.cluster.api.patch(path, {"metadata": {"annotations": {START_SECONDS: "0"}}})
            current = self.api.get(f"/operations/{operation['id']}")
            assert current["finished_at"], current
            return current

        return eventually(ended, 120)
