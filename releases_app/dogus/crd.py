"""The Dogu CRD. One that exists is never changed: it may belong to Cloudogu's own charts."""

from project.common.trees import Tree
from project.kube import discovery
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError

GROUP = "k8s.cloudogu.com"
VERSIONS = ("v2", "v1")  # in order of preference

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_COLUMNS = {
    "Wanted": ".spec.version",
    "Installed": ".status.installedVersion",
    "Status": ".status.status",
    "Health": ".status.health",
}


def served(client: KubeClient) -> discovery.Resource | None:
    for version in VERSIONS:
        try:
            return discovery.resolve(client, "Dogu", f"{GROUP}/{version}")
        except discovery.UnknownKind:
            continue
    return None


def install(client: KubeClient) -> None:
    try:
        client.create(resource_path("apiextensions.k8s.io/v1", "customresourcedefinitions"), _definition())
    except ApiError as error:
        if error.http_status != 409:
            raise


def _definition() -> Tree:
    """Both versions have one schema, so that no conversion is needed and neither loses a field of the other."""
    spec = _open(
        name=_TEXT,
        version=_TEXT,
        supportMode=_FLAG,
        stopped=_FLAG,
        pauseReconciliation=_FLAG,
        resources=_open(dataVolumeSize=_TEXT, minDataVolumeSize={"x-kubernetes-int-or-string": True}),
        upgradeConfig=_open(allowNamespaceSwitch=_FLAG, forceUpgrade=_FLAG),
    )
    columns = [{"name": name, "type": "string", "jsonPath": path} for name, path in _COLUMNS.items()]
    shared = {
        "served": True,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": _open()}}},
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            *columns,
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    }
    return {
        "metadata": {"name": f"dogus.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "Dogu", "plural": "dogus", "singular": "dogu"},
            "versions": [{"name": name, "storage": name == VERSIONS[0], **shared} for name in VERSIONS],
        },
    }


def _open(**properties: Tree) -> Tree:
    return {"type": "object", "properties": properties, "x-kubernetes-preserve-unknown-fields": True}
