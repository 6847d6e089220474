"""The CRDs of installations and their templates. One that exists is never changed: it may be Altinity's own."""

from project.common.trees import Tree
from project.kube import discovery
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError
from releases_app.hosts.manifest.model import API_VERSION, GROUP, KIND, TEMPLATE_KIND

_SHORT_NAMES = {KIND: "chi", TEMPLATE_KIND: "chit"}
_COLUMNS = {
    KIND: [
        ("Status", "string", ".status.status"),
        ("Clusters", "integer", ".status.clusters"),
        ("Shards", "integer", ".status.shards"),
        ("Hosts", "integer", ".status.hosts"),
        ("Hosts-Completed", "integer", ".status.hostsCompleted"),
    ],
    TEMPLATE_KIND: [("Policy", "string", ".spec.templating.policy")],
}
# Open, so that a misspelt field reaches the controller and gets a warning, where a closed schema would drop it.
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def path(namespace: str = "", name: str = "", kind: str = KIND) -> str:
    return resource_path(API_VERSION, _plural(kind), namespace, name)


def is_served(client: KubeClient) -> bool:
    """Whether both kinds are."""
    try:
        for kind in _SHORT_NAMES:
            discovery.resolve(client, kind, API_VERSION)
    except discovery.UnknownKind:
        return False
    return True


def install(client: KubeClient) -> None:
    """Asks first, so that no right to create CRDs is needed where they exist."""
    for kind in _SHORT_NAMES:
        try:
            discovery.resolve(client, kind, API_VERSION)
        except discovery.UnknownKind:
            _create(client, kind)


def _create(client: KubeClient, kind: str) -> None:
    try:
        client.create(resource_path("apiextensions.k8s.io/v1", "customresourcedefinitions"), _definition(kind))
    except ApiError as error:
        if error.http_status != 409:
            raise


def _plural(kind: str) -> str:
    return f"{kind.lower()}s"


def _definition(kind: str) -> Tree:
    columns = [*_COLUMNS[kind], ("Age", "date", ".metadata.creationTimestamp")]
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": _OPEN, "status": _OPEN}}},
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": name, "type": type_, "jsonPath": at} for name, type_, at in columns],
    }
    names = {"kind": kind, "plural": _plural(kind), "singular": kind.lower(), "shortNames": [_SHORT_NAMES[kind]]}
    return {
        "metadata": {"name": f"{_plural(kind)}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }
