"""CustomResourceDefinitions for tests, and a client that records its writes."""

from project.kube.client import KubeClient

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def version(name="v1", *, storage=True, **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "served": True, "storage": storage, "schema": {"openAPIV3Schema": schema}}


def definition(group, kind="Widget", *versions, **names):
    plural = names.setdefault("plural", f"{kind.lower()}s")
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, **names}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {**spec, "versions": list(versions) or [version()]},
    }


class RecordingClient(KubeClient):
    """`before_write` runs ahead of each request other than a GET."""

    def __init__(self, kubeconfig, **options):
        super().__init__(str(kubeconfig), **options)
        self.reads, self.writes = [], []
        self.before_write = lambda: None

    def open(self, method, path, **options):
        if method == "GET":
            self.reads.append(path)
        else:
            self.writes.append((method, path))
            self.before_write()
        return super().open(method, path, **options)
