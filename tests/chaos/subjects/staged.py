"""Stacks that go through three clusters, each in a namespace of its own, and all that can be seen of how they end."""

import base64
import gzip
import json

from project.sandbox.simulated_pods import START_SECONDS
from tests.chaos.moments import Boundary

STAGES = {"one": "default", "two": "second", "three": "third"}  # with the cluster of each
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
    "values.yaml": "{edition: 1, startSeconds: 0}",
    "templates/app.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }} }
        data: {edition: {{ .Values.edition | quote }} }
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }}-test, annotations: {helm.sh/hook: test}}
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: {{ .Release.Name }} }
        spec:
          selector: {matchLabels: {app: {{ .Release.Name }} }}
          template:
            metadata:
              labels: {app: {{ .Release.Name }} }
              annotations:
                edition: {{ .Values.edition | quote }}
                sandbox.quarterdeck.io/start-seconds: {{ .Values.startSeconds | quote }}
            spec:
              containers: [{name: main, image: app}]
        """,
}
_NEVER_READY = {"startSeconds": 3600}
_OLD, _NEW = {"edition": 1}, {"edition": 2}


def _around(steps, stage=""):
    return [Boundary("stack.rollout", step, edge, stage) for step in steps.split() for edge in ("before", "after")]


class Passing:
    """It upgrades its release in the first and the last stage, and installs it in between."""

    boundaries = (
        *_around("begin"),
        *(each for stage in STAGES for each in _around("approve check deploy test soak finish", stage)),
    )
    expected = {
        "state": "succeeded",
        "revisions in one": [("app", 1, "superseded", _OLD), ("app", 2, "deployed", _NEW)],
        "revisions in two": [("app", 1, "deployed", _NEW)],
        "revisions in three": [("app", 1, "superseded", _OLD), ("app", 2, "deployed", _NEW)],
    }

    def __init__(self, name, clusters):
        self.name, self.clusters, self.targets = name, clusters, {f"stack:{name}"}
        self.operation = None

    def prepare(self, chart):
        for stage, cluster in self.clusters.items():
            cluster.api.create("/api/v1/namespaces", {"metadata": {"name": self.name}})
            if stage != "two":
                cluster.helm("install", "app", chart, "--namespace", self.name, "--set", "edition=1")

    def file(self):
        checks = {"approval": True, "tests": True, "soak": "1s"}
        return {"name": self.name, "stages": self._stages(**checks), "releases": [self._release("app", _NEW)]}

    def attend(self, api):
        """Does a person's part. True once the rollout has ended."""
        now = self.operation = api.get(f"/operations/{self.operation['id']}")
        if now["needs_approval"] and now["question"]["type"] == "stage":
            api.post(f"/operations/{now['id']}/approve", wait=now["wait_id"])
        return bool(now["finished_at"])

    def ending(self, api):
        rolled = api.get(f"/rollouts/{self.operation['id']}", plans=False)["releases"]
        found = {
            "state": self.operation["state"],
            "steps": [(step["title"], step["state"]) for step in self.operation["steps"]],
            "releases": [(each["stage"], each["name"], each["action"], each["state"]) for each in rolled],
            "sync": [
                (each["stage"], each["name"], each["state"]) for each in api.get(f"/stacks/{self.name}")["releases"]
            ],
        }
        for stage, cluster in self.clusters.items():
            records = cluster.api.items(self._path("secrets"), {"labelSelector": "owner=helm"})
            found[f"revisions in {stage}"] = sorted(map(_revision, records))
            found[f"settings in {stage}"] = [cluster.config_map(self.name, name) for name in ("app", "broken")]
        return found

    def _stages(self, **checks):
        return [{"name": stage, "clusters": {"name": cluster}, **checks} for stage, cluster in STAGES.items()]

    def _release(self, name, values, **fields):
        return {"name": name, "namespace": self.name, "chart": "./app", "values": [values], **fields}

    def _path(self, plural):
        return f"/api/v1/namespaces/{self.name}/{plural}"


class Failing(Passing):
    """A release fails in the second stage while another is still starting. All is undone, and the third is spared."""

    boundaries = (
        *_around("begin"),
        *_around("check deploy finish", "one"),
        *_around("check deploy", "two")[:-1],  # a step that fails has no `after`
        *_around("children undo"),
    )
    expected = {
        "state": "failed",
        "revisions in one": [
            ("app", 1, "superseded", _OLD),
            ("app", 2, "superseded", _NEW),
            ("app", 3, "deployed", _OLD),
        ],
        "revisions in two": [],
        "revisions in three": [("app", 1, "deployed", _OLD)],
    }

    def file(self):
        slow = self._release("app", _NEW, perCluster=[{"clusters": {"name": STAGES["two"]}, "values": [_NEVER_READY]}])
        broken = self._release("broken", _NEVER_READY, stages=["two"], timeout="2s")
        return {"name": self.name, "stages": self._stages(), "onFailure": "rollback", "releases": [slow, broken]}

    def attend(self, api):
        has_ended, kube = super().attend(api), self.clusters["two"].api
        if (last := self.operation["steps"][-1])["name"] == "children" and last["state"] == "waiting":
            for pod in kube.items(self._path("pods"), {"labelSelector": "app=app"}):
                ready = {"metadata": {"annotations": {START_SECONDS: "0"}}}
                kube.patch(f"{self._path('pods')}/{pod['metadata']['name']}", ready)
        return has_ended


def _revision(secret):
    record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    return record["name"], record["version"], record["info"]["status"], record.get("config")
