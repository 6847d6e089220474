"""A dogu's configuration, which `doguctl` reads: one YAML file in a Secret, and one in a ConfigMap."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, replace

import yaml as plain_yaml

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at, merge
from project.kube import writes
from project.kube.client import KubeClient, resource_path
from releases_app.dogus.desired import ecosystem, objects, support

FILE = "config.yaml"

_MAX_DEPTH = 50
_TYPE_LABEL = "k8s.cloudogu.com/type"
_STARTED = "account-started.quarterdeck.io/"


@dataclass
class Config:
    entries: Tree
    started: dict[str, str]  # by producer: a command was begun at this time, and its outcome is not recorded


class Store:
    """Like the data volume, it has no owner and outlives the Dogu."""

    def __init__(self, client: KubeClient, resource: Tree) -> None:
        self._client, self._resource = client, resource
        self._namespace = resource["metadata"]["namespace"]
        self.name = f"{resource['metadata']['name']}-config"

    def create_if_absent(self) -> None:
        """With the ConfigMap for the other settings, because `doguctl` fails without either file."""
        for plural, field, kind in (
            ("secrets", "stringData", "sensitive-config"),
            ("configmaps", "data", "dogu-config"),
        ):
            if not self._client.find(self._path(plural)):
                metadata = {"name": self.name, "labels": {**objects.labels(self._resource), _TYPE_LABEL: kind}}
                body = {"metadata": metadata, field: {FILE: "{}\n"}}
                self._client.create(resource_path("v1", plural, self._namespace), body)

    def settings(self) -> Tree:
        """Those that are not sensitive."""
        text = at(self._client.find(self._path("configmaps")), "data", FILE) or ""
        return entries_of(text, f"the ConfigMap {self.name}")

    def read(self) -> Config:
        return self._config(self._client.find(self._path()))

    @writes.despite_conflicts
    def change(self, edit: Callable[[Config], object]) -> None:
        """Entries and records change in one write, which fails rather than undo someone else's."""
        secret = self._client.get(self._path())
        config, before = self._config(secret), self._config(secret)
        edit(config)
        records = {_STARTED + name: config.started.get(name) for name in {*before.started, *config.started}}
        patch: Tree = {"metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]}}
        if records:
            patch["metadata"]["annotations"] = records
        if config.entries != before.entries:
            patch["stringData"] = {FILE: yaml.dump(config.entries)}
        self._client.patch(self._path(), patch)

    def _path(self, plural: str = "secrets") -> str:
        return resource_path("v1", plural, self._namespace, self.name)

    def _config(self, secret: Tree | None) -> Config:
        annotations = mapping_at(secret, "metadata", "annotations")
        started = {key.removeprefix(_STARTED): when for key, when in annotations.items() if key.startswith(_STARTED)}
        return Config(entries_of(base64.b64decode(at(secret, "data", FILE) or ""), f"the Secret {self.name}"), started)


def platform(client: KubeClient, namespace: str, deployment: Tree | None) -> ecosystem.Ecosystem:
    """A dogu keeps the time zone of its Deployment if the operator's ConfigMap names none, or is gone."""
    shared, manager = (
        client.find(resource_path("v1", "configmaps", namespace, name))
        for name in (ecosystem.GLOBAL_CONFIG, ecosystem.MANAGER_CONFIG)
    )
    text = at(shared, "data", FILE)
    entries = None if text is None else entries_of(text, f"the ConfigMap {ecosystem.GLOBAL_CONFIG}")
    found = ecosystem.of(entries, mapping_at(manager, "data"))
    variables = (each for container in support.containers(deployment)[:1] for each in mappings_at(container, "env"))
    present = next((each.get("value", "") for each in variables if each["name"] == "TZ"), "")
    return replace(found, time_zone=found.time_zone or present)


def entries_of(text: str | bytes, holder: str) -> Tree:
    source = f"{FILE} in {holder}"
    yaml.load_mapping(text, source)  # for its limits, and for messages that quote nothing
    try:
        # Every value is text to `doguctl`, so a password such as 0123 or `on` has to stay what it is.
        entries = plain_yaml.load(text, plain_yaml.CBaseLoader)
    except plain_yaml.YAMLError:
        raise Invalid(f"{source} must be one YAML document.") from None
    return _nested(entries) if isinstance(entries, dict) else {}


def _nested(entries: Tree, depth: int = 0) -> Tree:
    """To Cloudogu's programs `a/b: c` is the same as `a: {b: c}`. It stays as written if `a` has a value of its own."""
    if depth > _MAX_DEPTH:
        return entries
    found: Tree = {}
    for key in sorted(entries, key=lambda each: "/" in each):
        first, _, rest = key.partition("/")
        if first and rest and isinstance(present := found.get(first, {}), dict):
            found[first] = merge(present, {rest: entries[key]})
        else:
            found[key] = entries[key]
    return {key: _nested(value, depth + 1) if isinstance(value, dict) else value for key, value in found.items()}
