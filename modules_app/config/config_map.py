"""Reading and writing the ConfigMap in the cluster."""

from collections.abc import Callable, Mapping

from django.conf import settings

from modules_app.config import journal, places
from modules_app.values.config import ConfigData
from project.clusters import access
from project.common import yaml
from project.common.errors import Unavailable
from project.common.trees import Tree, digest
from project.common.yaml_edit import rewritten
from project.kube import writes
from project.kube.client import resource_path
from project.kube.errors import ApiError, ignoring

# The version that Quarterdeck's last write was made against. By it the watch knows the echo of that write.
_WRITTEN_OVER = "quarterdeck.io/written-over"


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


def record(config_map: Tree | None) -> None:
    journal.record(_content(config_map).name, config_map)


def read_and_record() -> ConfigData:
    """For a new controller, so that what its first hooks write counts as a change."""
    record(config_map := access.client(places.CLUSTER).find(_path()))
    return _content(config_map)


def is_echo(before: Tree, after: Tree) -> bool:
    written_over = (after["metadata"].get("annotations") or {}).get(_WRITTEN_OVER)
    return bool(written_over == before["metadata"]["resourceVersion"])


def update(change: Callable[[ConfigData], Mapping[str, str | None]], author: journal.Author | None = None) -> None:
    """`change` gets what is there now, and is asked again if that is edited meanwhile. None removes a key."""
    with ignoring(409):
        return _write(change, author)
    raise Unavailable(f"The ConfigMap changed {writes.ATTEMPTS} times while it was being saved.")


@writes.despite_conflicts
def _write(change: Callable[[ConfigData], Mapping[str, str | None]], author: journal.Author | None) -> None:
    client = access.client(places.CLUSTER)
    config_map = client.find(_path())
    if not (data := change(_content(config_map))):
        return
    intended = journal.intend(author, data) if author else []
    try:
        if not config_map:
            places.ensure_namespace()
            config_map = client.create(collection_path(), {"metadata": {"name": settings.MODULES_CONFIG_MAP}})
        version = config_map["metadata"]["resourceVersion"]
        metadata = {"resourceVersion": version, "annotations": {_WRITTEN_OVER: version}}
        client.patch(_path(), {"metadata": metadata, "data": dict(data)})
    except ApiError as error:
        if error.http_status < 500:  # otherwise it may have been written
            journal.retract(intended)
        raise


def update_section(key: str, change: Callable[[Tree], Tree], author: journal.Author | None = None) -> tuple[Tree, Tree]:
    """The section before and after."""
    sections: list[tuple[Tree, Tree]] = []

    def rewrite(config: ConfigData) -> dict[str, str]:
        before = config.section(key)
        sections.append((before, after := change(before)))
        return (
            {}
            if digest(before) == digest(after)
            else {key: rewritten(config.data.get(key, ""), after) if after else yaml.dump(after)}
        )

    update(rewrite, author)
    return sections[-1]
