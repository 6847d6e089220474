"""Whether Helm's OpenAPI check would find anything to check in a manifest.

For each object, Helm downloads and parses the OpenAPI document of its group, which is most of its CPU time. It looks
there only for whether the server validates fields itself, and if so it asks for no more than a `kind` and an
`apiVersion`. That holds for every built-in and custom kind since Kubernetes 1.27. It does not for lists, and need not
for the kinds of aggregated APIs.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from project.common.errors import Problem
from project.common.trees import at
from project.kube.client import KubeClient, resource_path
from releases_app.helm import manifests, patches

SKIP = "--disable-openapi-validation"
FIELD_VALIDATION_SINCE = (1, 27)

_API_SERVICES = resource_path("apiregistration.k8s.io/v1", "apiservices")
_AGGREGATED = {"labelSelector": "!kube-aggregator.kubernetes.io/automanaged"}
_LIST = re.compile(r"\bkind\W+\w*List\b")  # in the text, since parsing takes lists apart
_validating: WeakSet[KubeClient] = WeakSet()  # a client lasts a minute


def validates_fields(client: KubeClient) -> bool:
    """Whether the server does, as far as these credentials can tell."""
    if client in _validating:
        return True
    with suppress(Problem):
        if tuple(map(int, re.findall("[0-9]+", client.version())[:2])) >= FIELD_VALIDATION_SINCE:
            _validating.add(client)
    return client in _validating


def aggregated_groups(client: KubeClient) -> set[str]:
    return {at(service, "spec", "group") for service in client.items(_API_SERVICES, _AGGREGATED)}


def _has_empty_object(manifest: str) -> bool:
    """Parsing leaves it out, but Helm fails on it."""
    return any("".join(re.sub("#.*", "", text).split()) == "{}" for text in manifests.documents(manifest))


def is_needless(manifest: str, aggregated: Callable[[], set[str]]) -> bool:
    """On a server that validates fields."""
    with suppress(Problem):
        objects = manifests.parse(manifest, "")
        is_odd = _LIST.search(manifest) or _has_empty_object(manifest)
        if not is_odd and all(item.kind and item.api_version for item in objects):
            groups = {item.group for item in objects} - patches.BUILT_IN_GROUPS
            return not groups or groups.isdisjoint(aggregated())
    return False
