"""The released code itself, and work that is left waiting with it. All requests here are in that release's terms."""

import io
import json
import subprocess
import sys
import tarfile
from types import SimpleNamespace

from tests.modules_app.support import hook, sets
from tests.releases_app.releases.support import START_SECONDS, archive_of
from tests.support.files import write_files
from tests.support.server import REPOSITORY, Api, Server
from tests.support.waiting import eventually

COMMIT = "dc55d15"
RELEASES = "/clusters/default/releases"

CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }} }
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "values.yaml": "{greeting: hello, replicas: 0, startSeconds: 0, claim: false}",
    "templates/claim.yaml": "{{ if .Values.claim }}" + CLAIM + "{{ end }}",
    "templates/settings.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }} }
        data: {greeting: {{ .Values.greeting }} }
    """,
    "templates/web.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: {{ .Release.Name }} }
        spec:
          replicas: {{ .Values.replicas }}
          selector: {matchLabels: {app: {{ .Release.Name }} }}
          template:
            metadata:
              labels: {app: {{ .Release.Name }} }
              annotations: {sandbox.quarterdeck.io/start-seconds: {{ .Values.startSeconds | quote }} }
            spec: {containers: [{name: web, image: "web:1"}]}
    """,
}
MODULES = {
    "modules/values.yaml": "gatewayEnabled: true",
    "modules/010-gateway/templates/settings.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: gateway}
        data: {values: {{ toJson .Values.gateway | quote }} }
    """,
    "modules/010-gateway/hooks/choose": hook("echo choosing a port\n" + sets("/gateway/port", 8443), onStartup=1),
    "modules/020-archive/templates/claim.yaml": CLAIM,
}


def checkout(folder):
    """The command that runs the released code, with this Python."""
    result = subprocess.run(["git", "archive", COMMIT], cwd=REPOSITORY, capture_output=True)
    assert result.returncode == 0, (
        f"This needs the released commit {COMMIT}, which git cannot find in {REPOSITORY}. "
        f"In a shallow clone, run `git fetch --unshallow`.\n{result.stderr.decode()}"
    )
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return sys.executable, folder / "manage.py"


def module_settings(folder, namespace):
    (folder / "journal").mkdir(exist_ok=True)
    return {"MODULES_DIR": folder / "modules", "ADDON_OPERATOR_NAMESPACE": namespace, "JOURNAL": folder / "journal"}


class Site:
    """A cluster and a data folder, for one version of the code after another."""

    def __init__(self, folder, cluster):
        self.folder, self.cluster = folder, cluster
        self.namespaces = SimpleNamespace(**{key: f"released-{key}" for key in ("open", "frozen", "ruled", "modules")})
        for name in vars(self.namespaces).values():
            cluster.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
        write_files(folder, {**MODULES, "modules/values.yaml": "{gatewayEnabled: true, archiveEnabled: true}"})
        self.environment = {"KUBECONFIG": cluster.kubeconfig, **module_settings(folder, self.namespaces.modules)}
        self.tokens = {}

    def released_server(self):
        return Server(self.folder, environment=self.environment, program=checkout(self.folder / "code"))

    def set_up(self, server):
        self.tokens["admin"] = server.command("token", "admin", "--role", "admin").splitlines()[-1]
        api = self.api = Api(server.url, self.tokens["admin"])
        self.password = api.post("/people", {"name": "bob", "role": "operator"}, 201)["password"]
        self.tokens["bob"] = api.post("/tokens", {"name": "own", "role": "operator", "holder": "bob"}, 201)["secret"]
        uploaded = api.http.post(
            "/charts/uploads", content=archive_of(CHART), headers={"Content-Type": "application/gzip"}
        )
        assert uploaded.is_success, uploaded.text
        config = self.cluster.kubectl("config", "view", "--raw", "--flatten", "--minify")
        api.post("/clusters", {"name": "staging", "kubeconfig": config, "namespaces": [self.namespaces.ruled]}, 201)

    def path(self, name):
        return f"{RELEASES}/{self.namespace_of(name)}/{name}"

    def namespace_of(self, name):
        places = {"frozen": "frozen", "seconded": "ruled", "gateway": "modules", "archive": "modules"}
        return getattr(self.namespaces, places.get(name, "open"))

    def install(self, name, **values):
        where = {"namespace": self.namespace_of(name), "name": name}
        return self.api.post(RELEASES, {**where, "chart": "uploads/shop", "version": "1.0.0", "values": values})

    def upgrade(self, name, **values):
        return self.api.post(f"{self.path(name)}/upgrade", {"values": values})

    def greeting(self, name):
        return (self.cluster.config_map(self.namespace_of(name), name) or {}).get("greeting")

    def has_claim(self, name):
        claim = self.cluster.api.find(f"/api/v1/namespaces/{self.namespace_of(name)}/persistentvolumeclaims/{name}")
        return bool(claim) and "deletionTimestamp" not in claim["metadata"]

    def start_pods(self, name):
        pods = f"/api/v1/namespaces/{self.namespace_of(name)}/pods"
        for pod in eventually(lambda: self.cluster.api.items(pods, {"labelSelector": f"app={name}"})):
            self.cluster.api.patch(
                f"{pods}/{pod['metadata']['name']}", {"metadata": {"annotations": {START_SECONDS: "0"}}}
            )

    def leave_waiting(self):
        """Sets `waiting` to operations' ids and `plans` to previews' ids, each by its release's name."""
        api, slowly = self.api, {"replicas": 1, "startSeconds": 3600, "greeting": "ahoy"}
        installs = [self.install(name, claim=True) for name in ("uninstalled", "shrunk")]
        installs += [self.install(name) for name in ("gated", "seconded", "previewed", "dropped", "neighbour")]
        for name in ("gateway", "archive"):
            api.wait_for(f"/modules/{name}", status="ready")
        write_files(self.folder, {"modules/values.yaml": MODULES["modules/values.yaml"]})
        for operation in installs:
            api.succeeded(operation)

        api.post("/approval-rules", {"scope": f"default/{self.namespaces.ruled}"}, 201)
        # A freeze refuses a new install, so this one is queued first, behind the upgrade of a release that needs it.
        needs = {"dependencies": [{"name": "frozen", "namespace": self.namespaces.frozen, "optional": True}]}
        api.post(f"{self.path('neighbour')}/guard", {"settings": json.dumps(needs)}, 200)
        ahead = self.upgrade("neighbour", **slowly)
        waiting = {
            "frozen": self.install("frozen", greeting="ahoy"),
            "gated": self.upgrade("gated", **slowly),
            "uninstalled": api.post(f"{self.path('uninstalled')}/uninstall", {}),
            "shrunk": self.upgrade("shrunk", greeting="ahoy"),
            "seconded": self.upgrade("seconded", greeting="ahoy"),
        }
        self.freeze = api.post("/freezes", {"reason": "Stocktaking", "scope": f"default/{self.namespaces.frozen}"}, 201)
        self.start_pods("neighbour")
        api.succeeded(ahead)
        self.waiting = {name: operation["id"] for name, operation in waiting.items()}
        self.waiting["archive"] = api.wait_for("/modules/archive", status="needs approval")["operation_id"]

        def operation(name):
            return api.get(f"/operations/{self.waiting[name]}")

        for name in ("uninstalled", "shrunk", "seconded", "archive"):
            api.wait_for(f"/operations/{self.waiting[name]}", needs_approval=True)
        eventually(lambda: "Stocktaking" in operation("frozen")["reason"])
        eventually(
            lambda: ("gate", "waiting") in [(step["name"], step["state"]) for step in operation("gated")["steps"]]
        )
        eventually(lambda: all(each["finished_at"] for each in api.get("/operations", target="modules")["items"]))
        self.plans = {
            "previewed": api.preview(f"{self.path('previewed')}/upgrade", {"values": {"greeting": "ahoy"}})["id"],
            "dropped": api.preview(f"{self.path('dropped')}/uninstall", {})["id"],
            "gateway": api.preview("/modules/gateway/settings", {"values": {"greeting": "ahoy"}})["id"],
        }
