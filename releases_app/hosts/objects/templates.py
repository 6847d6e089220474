"""Reads the parts of a template that we add to. All else is for the API server to judge."""

import copy
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree, mappings_at
from releases_app.hosts.manifest.model import Host

MAIN_CONTAINER = "clickhouse"
DEFAULT_IMAGE = "clickhouse/clickhouse-server:latest"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_CONTAINER = {
    "name": str,
    "image": str,
    "command": [str],
    "env": [{"name": str}],
    "ports": [{"name": str}],
    "volumeMounts": [{"name": str, "mountPath": str}],
}
_TERMS: Tree = {REQUIRED: [{}], PREFERRED: [{}]}
_POD_TEMPLATE = {
    "metadata": {"labels": {}, "annotations": {}},
    "zone": {"key": str, "values": [str]},
    "podDistribution": [{"type": str, "scope": str, "topologyKey": str}],
    "spec": {
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "volumes": [{"name": str, "persistentVolumeClaim": {"claimName": str}}],
        "hostAliases": [{}],
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}]}},
            "podAffinity": _TERMS,
            "podAntiAffinity": _TERMS,
        },
    },
}


def path_of(host: Host) -> str:
    return f"spec.templates.podTemplates[{host.pod_template.get('name')}]"


def pod_template(host: Host) -> Tree:
    """A copy that has `spec.containers`, with an image in the main one."""
    template = checked(host.pod_template, _POD_TEMPLATE, path_of(host))
    spec = template.setdefault("spec", {})
    spec["containers"] = spec.get("containers") or [{"name": MAIN_CONTAINER}]
    main = main_container(spec)
    main["image"] = main.get("image") or DEFAULT_IMAGE
    return template


def main_container(pod_spec: Tree) -> Tree:
    """The one named `clickhouse`, else the first; empty if there is none."""
    containers = mappings_at(pod_spec, "containers")
    return next((each for each in containers if each.get("name") == MAIN_CONTAINER), next(iter(containers), {}))


def checked(tree: Tree, shape: Tree, path: str) -> Tree:
    """A copy in which the fields that `shape` names are absent or of its types."""
    result = copy.deepcopy(tree)
    _check(result, shape, path)
    return result


def _check(value: Any, shape: Any, path: str) -> None:
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            raise Invalid(f"{path} must be a mapping.")
        for name in shape:
            if value.get(name) is None:
                value.pop(name, None)
            else:
                _check(value[name], shape[name], f"{path}.{name}")
    elif isinstance(shape, list):
        if not isinstance(value, list):
            raise Invalid(f"{path} must be a list.")
        for index, item in enumerate(value):
            _check(item, shape[0], f"{path}[{index}]")
    elif not isinstance(value, str):
        raise Invalid(f"{path} must be text.")
