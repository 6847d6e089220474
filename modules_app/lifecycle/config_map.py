"""Reading and writing the ConfigMap in the cluster."""

from collections.abc import Callable

from django.conf import settings

from modules_app.lifecycle import places
from modules_app.values.config import ConfigData
from project.clusters import access
from project.common import yaml
from project.common.errors import Unavailable
from project.common.trees import Tree, digest
from project.kube.client import resource_path
from project.kube.errors import ApiError

WRITE_ATTEMPTS = 8


def collection_path() -> str:
    return resource_path("v1", "configmaps", settings.MODULES_NAMESPACE)


def _path() -> str:
    return resource_path("v1", "configmaps", settings.MODULES_NAMESPACE, settings.MODULES_CONFIG_MAP)


def _content(config_map: Tree | None) -> ConfigData:
    name = f"{settings.MODULES_NAMESPACE}/{settings.MODULES_CONFIG_MAP}"
    return ConfigData(name, (config_map or {}).get("data") or {})


def read() -> ConfigData:
    """Empty if there is none."""
    return _content(access.client(places.CLUSTER).find(_path()))


def update_section(key: str, change: Callable[[Tree], Tree]) -> tuple[Tree, Tree]:
    """The section before and after. `change` starts from what is there now, so no concurrent edit is lost."""
    client = access.client(places.CLUSTER)
    for _ in range(WRITE_ATTEMPTS):
        config_map = client.find(_path())
        before = _content(config_map).section(key)
        after = change(before)
        if digest(before) == digest(after):
            return before, after
        data = {key: yaml.dump(after)}
        try:
            if config_map:
                version = config_map["metadata"]["resourceVersion"]
                client.patch(_path(), {"metadata": {"resourceVersion": version}, "data": data})
            else:
                places.ensure_namespace()
                client.create(collection_path(), {"metadata": {"name": settings.MODULES_CONFIG_MAP}, "data": data})
        except ApiError as error:
            if error.http_status != 409:
                raise
        else:
            return before, after
    raise Unavailable(f"The ConfigMap changed {WRITE_ATTEMPTS} times while its key {key} was being saved.")
