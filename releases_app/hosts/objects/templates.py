"""A host's pod template as the manifest gives it."""

import copy

from project.common.trees import Tree, mappings_at
from releases_app.hosts.manifest.model import Host

MAIN_CONTAINER = "clickhouse"
DEFAULT_IMAGE = "clickhouse/clickhouse-server:latest"


def pod_template(host: Host) -> Tree:
    """A copy that has `spec.containers`, with an image in the main one."""
    template = copy.deepcopy(host.pod_template)
    spec = template.setdefault("spec", {})
    spec["containers"] = spec.get("containers") or [{"name": MAIN_CONTAINER}]
    main_container(spec)["image"] = image(host)
    return template


def image(host: Host) -> str:
    return main_container(host.pod_template.get("spec", {})).get("image") or DEFAULT_IMAGE


def main_container(pod_spec: Tree) -> Tree:
    """The one named `clickhouse`, else the first; empty if there is none."""
    containers = mappings_at(pod_spec, "containers")
    return next((each for each in containers if each.get("name") == MAIN_CONTAINER), next(iter(containers), {}))
