"""Whether Helm's OpenAPI check would find anything to check in a manifest.

For each object, Helm downloads and parses the OpenAPI document of its group, which is most of its CPU time. It looks
there only for whether the server validates fields itself, and if so it asks for no more than a `kind` and an
`apiVersion`. That holds for every built-in and custom kind since Kubernetes 1.27. It does not for lists, and need not
for the kinds of aggregated APIs.
"""

import re

from project.common.errors import Problem
from project.common.trees import at
from project.kube.client import KubeClient, resource_path
from releases_app.helm import manifests
from releases_app.helm.charts import Chart

SKIP = "--disable-openapi-validation"
FIELD_VALIDATION_SINCE = (1, 27)

_API_SERVICES = resource_path("apiregistration.k8s.io/v1", "apiservices")
_AGGREGATED = {"labelSelector": "!kube-aggregator.kubernetes.io/automanaged"}
_LIST = re.compile(r"\bkind\W+\w*List\b")  # in the text, since parsing takes lists apart

_SEPARATOR = re.compile(r"^---[ \t]*\n", re.MULTILINE)
# Comments or conditions, but not both: `-}}` would pull the next line into the comment.
_PLAIN_START = re.compile(
    r"(?:(?:#[^\n{]*\n|\n)*|(?:\{\{-? *(?:if|range|with) [^{}]*\}\}\n)*)(apiVersion: [\w./-]+\nkind: \w+\n)"
)
_MAY_START_ANOTHER = re.compile(
    r"---|^(?:\W?kind\b|apiVersion\b|\{\{(?!-? *(?:if|else|end|range|with)\b))", re.MULTILINE
)


def aggregated_groups(client: KubeClient) -> set[str] | None:
    """None if any kind may depend on Helm's check, as far as these credentials can tell."""
    try:
        if tuple(map(int, re.findall("[0-9]+", client.version())[:2])) < FIELD_VALIDATION_SINCE:
            return None
        return {at(service, "spec", "group") for service in client.items(_API_SERVICES, _AGGREGATED)}
    except Problem:
        return None


def outline(chart: Chart) -> str | None:
    """A manifest of only the kinds that the chart can render, if its templates spell them all out."""
    heads = []
    for name, content in chart.all_files:
        *folders, file = name.split("/")
        if "templates" in folders and file.startswith("_") and b"---" in content:
            return None
        if "templates" in folders and not file.startswith("_") and file != "NOTES.txt":
            for document in filter(str.strip, _SEPARATOR.split(content.decode(errors="replace"))):
                if not (start := _PLAIN_START.match(document)) or _MAY_START_ANOTHER.search(document, start.end()):
                    return None
                heads.append(start[1])
    return "---\n".join(heads)


def is_needless(manifest: str, aggregated: set[str]) -> bool:
    try:
        objects = manifests.parse(manifest, "")
    except Problem:
        return False
    return not _LIST.search(manifest) and all(
        item.kind and item.api_version and item.api_version.rpartition("/")[0] not in aggregated for item in objects
    )
