"""A namespace of dogus with real pods, under a real `serve`."""

import json
import uuid
from contextlib import contextmanager

from tests.support import dogus
from tests.support.waiting import eventually

V1, V2, V3 = "1.0.0-1", "2.0.0-1", "3.0.0-1"
CRASHING = {"startup.sh": "#!/bin/sh\necho 'the schema is too old'\nexit 1\n"}
KINDS = {
    "deployments": "apis/apps/v1",
    "dogus": "apis/k8s.cloudogu.com/v2",
    "networkpolicies": "apis/networking.k8s.io/v1",
}


def needs(name, version=""):
    return [{"type": "dogu", "name": name, "version": version}]


def noting(phase):
    """A script that leaves a line in the data volume: where it ran, and with which arguments."""
    return f'echo "{phase} in $(cat /www/version): $*" | tee -a /data/trace'


@contextmanager
def opened(cluster, serve, folder):
    namespace = f"dogus-{uuid.uuid4().hex[:8]}"
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    with dogus.DoguRegistry(folder / "registry") as registry:
        server = serve(
            **cluster.environment,
            **registry.environment,
            QUARTERDECK_CONTROLLERS="dogus",
            QUARTERDECK_NAMESPACES=namespace,
            QUARTERDECK_GATE_STABLE_FOR="100ms",
        )
        eventually(lambda: cluster.api.find(f"/apis/k8s.cloudogu.com/v2/namespaces/{namespace}/dogus"))
        estate = Estate(cluster, namespace, server, registry, folder)
        yield estate
        server.stop()
    for each in cluster.api.items(estate.path("dogus")):
        cluster.api.patch(estate.path("dogus", each["metadata"]["name"]), {"metadata": {"finalizers": None}})
    cluster.api.delete(f"/api/v1/namespaces/{namespace}")


class Estate:
    def __init__(self, cluster, namespace, server, registry, folder):
        self.cluster, self.namespace, self.server = cluster, namespace, server
        self.registry, self.folder = registry, folder

    @property
    def api(self):
        return self.server.api

    def path(self, plural, name=""):
        return f"/{KINDS.get(plural, 'api/v1')}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def route(self, name, action=""):
        return f"/dogus/{self.namespace}/{name}/{action}".rstrip("/")

    def find(self, plural, name):
        return self.cluster.api.find(self.path(plural, name))

    def build(self, name, version=V1, **parts):
        return dogus.build(self.cluster, f"official/{name}", version, **parts)

    def publish(self, name, version=V1, **parts):
        return self.registry.publish(self.build(name, version, **parts))

    def provide_volume(self, name):
        dogus.provide_volume(self.cluster, self.namespace, name, self.folder / name)

    def trace(self, name):
        file = self.folder / name / "data" / "trace"
        return file.read_text().splitlines() if file.exists() else []

    def create(self, described, api_version="v2", **spec):
        address = self.path("dogus").replace("/v2/", f"/{api_version}/")
        return self.cluster.api.create(address, dogus.resource(described, self.namespace, api_version, **spec))

    def edit(self, name, annotations=None, **spec):
        annotations = {f"quarterdeck.io/{key}": value for key, value in (annotations or {}).items()}
        self.cluster.api.patch(self.path("dogus", name), {"metadata": {"annotations": annotations}, "spec": spec})

    def develop(self, name, described):
        body = {"metadata": {"name": f"{name}-descriptor"}, "data": {"dogu.json": json.dumps(described)}}
        self.cluster.api.create(self.path("configmaps"), body)

    def reaches(self, name, state, **fields):
        """The mirror's row, once it is so."""
        return self.api.wait_for(self.route(name), 120, state=state, **fields)

    def installed(self, name, version=V1):
        return self.reaches(name, "installed", installed_version=version, target_version=version, health="healthy")

    def operations(self, name):
        """Newest first."""
        return self.api.get("/operations", target=f"dogu:{self.namespace}/{name}")["items"]

    def asking(self, name):
        return eventually(lambda: next((each for each in self.operations(name) if each["needs_approval"]), None), 120)

    def log(self, operation_id):
        return "\n".join(step["log"] for step in self.api.get(f"/operations/{operation_id}/logs")["items"])

    def events(self, name):
        query = {"fieldSelector": f"involvedObject.kind=Dogu,involvedObject.name={name}"}
        return [(each["reason"], each["message"]) for each in self.cluster.api.items(self.path("events"), query)]

    def pods(self, name):
        found = self.cluster.api.items(self.path("pods"), {"labelSelector": f"dogu.name={name}"})
        return {pod["metadata"]["name"]: pod["metadata"]["labels"]["dogu.version"] for pod in found}

    def run(self, name, command):
        return self.cluster.kubectl("exec", "-n", self.namespace, f"deployment/{name}", "--", "sh", "-c", command)

    def settle(self):
        """Returns once the controller has looked at everything that happened before."""
        name = f"marker-{uuid.uuid4().hex[:8]}"
        self.create(dogus.descriptor(f"official/{name}"), pauseReconciliation=True)
        self.reaches(name, "suspended")
