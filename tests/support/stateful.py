"""Objects that hold data, and a chart that renders whatever objects its values list."""

from tests.support.custom_kinds import CRDS, definition, version
from tests.support.waiting import eventually

KEEP = "helm.sh/resource-policy"
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def listing(values):
    return f"{{{{ range {values} }}}}\n---\n{{{{ toJson . }}}}\n{{{{ end }}}}"


def config_map(name, annotations=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _named(name, annotations), "data": data}


def claim(name="data", annotations=None):
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": _named(name, annotations), "spec": SIZE}


def service(port=80):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "door"}, "spec": {"ports": [{"port": port}]}}


def workload(name="app", replicas=0, *, selects=None, is_ready=True, env=None):
    labels = {"app": selects or name}
    pod = {
        "metadata": {
            "labels": labels,
            "annotations": {"sandbox.quarterdeck.io/start-seconds": "0" if is_ready else "900"},
        },
        "spec": {"containers": [{"name": "main", "image": "main", **({"env": env} if env else {})}]},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def stateful_set(replicas, **policy):
    body = workload("db", replicas)
    body["spec"] |= {
        "podManagementPolicy": "Parallel",
        "persistentVolumeClaimRetentionPolicy": policy,
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": SIZE}],
    }
    return {**body, "kind": "StatefulSet"}


def claims(cluster, namespace):
    found = cluster.api.items(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims")
    return sorted(each["metadata"]["name"] for each in found if "deletionTimestamp" not in each["metadata"])


def lost(plan):
    return [loss["name"] for loss in plan["losses"]]


class Widgets:
    """A kind of the test's own."""

    def __init__(self, cluster, namespace):
        self.api, self.namespace, self.group = cluster.api, namespace, f"{namespace}.example.com"
        self.name = f"widgets.{self.group}"

    def definition(self, *fields, versions=("v1",)):
        spec = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
        served = (version(name, storage=name == versions[-1], spec=spec) for name in versions)
        return definition(self.group, "Widget", *served)

    def resource(self, **spec):
        return {"apiVersion": f"{self.group}/v1", "kind": "Widget", "metadata": {"name": "one"}, "spec": spec}

    def create(self, namespace=None, **spec):
        self.path = f"/apis/{self.group}/v1/namespaces/{namespace or self.namespace}/widgets"
        eventually(lambda: self.api.find(self.path))
        self.api.create(self.path, self.resource(**spec))

    @property
    def spec(self):
        return self.api.get(f"{self.path}/one")["spec"]

    @property
    def fields(self):
        """None without the CRD."""
        if not (live := self.api.find(f"{CRDS}/{self.name}")):
            return None
        return sorted(live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])

    def remove(self):
        """A group that went later would change the cluster's capabilities under another test."""
        if self.fields is not None:
            self.api.delete(f"{CRDS}/{self.name}")
        eventually(lambda: not self.api.find(f"{CRDS}/{self.name}"))


def _named(name, annotations):
    return {"name": name, **({"annotations": annotations} if annotations else {})}
